"""Everything that is wrong with a corpus, and what it holds. Every photo is decoded in full."""

import os
from dataclasses import asdict
from typing import Any

from stepweave.corpus.leaks import Leaks, leak_warnings
from stepweave.corpus.leaks.similar_texts import SimilarTexts
from stepweave.corpus.photo_checks import PhotoChecks
from stepweave.corpus.problems import Problem, empty_split_problems
from stepweave.corpus.reader import scan
from stepweave.corpus.statistics import Statistics
from stepweave.storage import Location, parse_location


def check(corpus: str | os.PathLike[str]) -> dict[str, Any]:
    """Counts, `problems` (which stop a job) and `warnings` (which do not), each with its line or None.

    The counts cover every line that can be read, faulty or not. Only a path that is no corpus raises.
    """
    return check_into(Statistics(), parse_location(corpus))


def check_into(statistics: Statistics, folder: Location) -> dict[str, Any]:
    """The same, for a caller who also wants the distributions behind the figures."""
    copies, texts = Leaks(), SimilarTexts()
    files = PhotoChecks(folder, copies)
    problems: list[Problem] = []
    for procedure, found in scan(folder):
        problems += found
        if procedure is not None:
            statistics.add(procedure)
            copies.add_procedure(procedure)
            texts.add(procedure)
            files.add(procedure)
    width, faults = files.finish()
    problems += faults
    with_a_copy = {leak.line for leak in copies.found() if leak.kind == "photo"}
    leaks = copies.found([*texts.leaks(), *files.similar.leaks(settled=with_a_copy)])

    summary = statistics.summary()
    if summary["procedures"]:
        problems += empty_split_problems(summary["splits"])
    return {
        "corpus": str(folder),
        **summary,
        "feature_width": width,
        "leaks": [leak._asdict() for leak in leaks],
        "problems": _by_line(problems),
        "warnings": _by_line([*statistics.warnings(), *leak_warnings(leaks)]),
    }


def _by_line(problems: list[Problem]) -> list[dict[str, Any]]:
    """Those of the corpus as a whole come last."""
    return [asdict(problem) for problem in sorted(problems, key=lambda p: (p.line is None, p.line))]
