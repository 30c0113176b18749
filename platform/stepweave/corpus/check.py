"""Everything that is wrong with a corpus, and what it holds. Every photo is decoded."""

import os
from dataclasses import asdict, replace
from typing import Any

from stepweave.corpus.leaks.finder import OverlapFinder
from stepweave.corpus.leaks.kinds import leak_warnings
from stepweave.corpus.photo_checks import PhotoChecks
from stepweave.corpus.problems import Problem, empty_split_problems
from stepweave.corpus.reader import scan
from stepweave.corpus.splitting import WAYS_OUT, leave_out_leaks, own_splits
from stepweave.corpus.statistics import Statistics
from stepweave.storage import Location, parse_location


def check(corpus: str | os.PathLike[str]) -> dict[str, Any]:
    """Counts, `problems` (which stop a job) and `warnings` (which do not), each with its line or None.

    The counts cover every line that can be read, faulty or not. Only a path that is no corpus raises.
    """
    return Survey(parse_location(corpus)).result()


class Survey:
    """One reading of a corpus and its photos."""

    def __init__(self, folder: Location) -> None:
        self._folder, self.statistics = folder, Statistics()
        self.faults: list[Problem] = []  # of its lines and files
        files, are_hashed = PhotoChecks(folder, finder := OverlapFinder()), True
        for procedure, found in scan(folder):
            self.faults += found
            if procedure is not None:
                are_hashed &= not procedure.has_split
                self.statistics.add(procedure)
                files.add(procedure)
        self._width, faults = files.finish()
        self.faults += faults
        self.overlap = finder.found()
        self.splits = self.overlap.splits
        splits, self._notes = own_splits(self.overlap, are_hashed)
        self.divide(splits)

    def divide(self, splits: list[str]) -> None:
        """Gives the procedures these splits. Their text is counted again, but no photo is read."""
        if splits != self.splits:
            self.splits, self.statistics = splits, Statistics()
            procedures = (procedure for procedure, _ in scan(self._folder) if procedure)
            for procedure, split in zip(procedures, splits, strict=False):
                self.statistics.add(replace(procedure, split=split))

    def result(self) -> dict[str, Any]:
        summary, leaks = self.statistics.summary(), self.overlap.leaks(self.splits)
        fair = leave_out_leaks(self.overlap, self.splits, WAYS_OUT)
        empty = empty_split_problems(summary["splits"]) if summary["procedures"] else []
        notes = [Problem(None, note) for note in self._notes + fair.notes]
        warnings = [*self.statistics.warnings(), *leak_warnings(leaks), *self.overlap.warnings(), *notes]
        left_out = [
            each.line for each, split in zip(self.overlap.members, fair.splits, strict=True) if not split
        ]
        return {
            "corpus": str(self._folder),
            **summary,
            "feature_width": self._width,
            "leaks": [leak._asdict() for leak in leaks],
            **({"left_out": left_out} if leaks else {}),
            # Whether the splits are fair can be judged only once all lines are sound.
            "problems": _by_line([*self.faults, *empty] or fair.problems),
            "warnings": _by_line(warnings),
        }


def _by_line(problems: list[Problem]) -> list[dict[str, Any]]:
    """Those of the corpus as a whole come last."""
    return [asdict(problem) for problem in sorted(problems, key=lambda p: (p.line is None, p.line))]
