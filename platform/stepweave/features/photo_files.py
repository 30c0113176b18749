"""Names each of a corpus's photo files by its content, and notes what is wrong with it."""

import warnings
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from stepweave.corpus.paths import path_inside_corpus
from stepweave.corpus.photos import BadFile, decode_features, probe_photo, read_file
from stepweave.corpus.problems import Problem, quote
from stepweave.corpus.records import Procedure, Step
from stepweave.digests import digest_bytes
from stepweave.keys import photo_check_key
from stepweave.storage import Location
from stepweave.storage.integrity import is_whole, read_checked_json, write_checked_json
from stepweave.workspace import Workspace


class _Finding(NamedTuple):
    name: str | None = None
    width: int | None = None  # of a ready vector
    fault: str | None = None


class PhotoFiles:
    def __init__(self, corpus: Location, workspace: Workspace) -> None:
        self.images: set[str] = set()
        self._problems: list[Problem] = []
        self._vectors: dict[int, array[int]] = {}  # their lines, by width
        self._corpus, self._workspace = corpus, workspace
        self._stamp = corpus.stamps()

    @property
    def feature_width(self) -> int | None:
        """That of most vectors, so that the odd one is blamed even if it comes first."""
        return max(self._vectors, key=lambda width: len(self._vectors[width]), default=None)

    @property
    def problems(self) -> list[Problem]:
        usual = self.feature_width
        return self._problems + [
            Problem(
                line,
                f"a vector has {width} numbers, and others have {usual}. Make them all with one encoder.",
            )
            for width, lines in self._vectors.items()
            for line in lines
            if width != usual
        ]

    def names(self, procedures: Sequence[Procedure]) -> list[list[str | None]]:
        """For each step of each procedure. None where there is no file, or a bad one."""
        findings = iter(self._findings([step for each in procedures for step in each.steps if file_of(step)]))
        return [
            [self._accept(step, each.line, next(findings)) if file_of(step) else None for step in each.steps]
            for each in procedures
        ]

    def _findings(self, steps: Sequence[Step]) -> list[_Finding]:
        """Files that have not changed are not read again: a large corpus would cost hours at every start."""
        stamps = [self._stamp(path_inside_corpus(file_of(step))) for step in steps]
        paths = [(step.image, step.features) for step in steps]
        known = self._workspace.findings(photo_check_key(paths, stamps))
        if is_whole(known):
            return [_Finding(*each) for each in read_checked_json(known)]
        # Probing changes the warning filters, which threads share. This block puts them back.
        with warnings.catch_warnings(action="ignore"):
            findings = self._corpus.map(self._inspect, steps)
        if all(stamps) and not any(finding.fault for finding in findings):
            write_checked_json(known, findings)
        return findings

    def _inspect(self, step: Step) -> _Finding:
        try:
            data = read_file(self._corpus, file_of(step))
            if step.features:
                return _Finding(digest_bytes(data), len(decode_features(data)))
            probe_photo(data)
        except BadFile as reason:
            return _Finding(fault=str(reason))
        return _Finding(digest_bytes(data))

    def _accept(self, step: Step, line: int, finding: _Finding) -> str | None:
        if finding.width:
            self._vectors.setdefault(finding.width, array("q")).append(line)
        fault = finding.fault
        if fault:
            self._problems.append(Problem(line, f"{quote(file_of(step))}: {fault}"))
        elif finding.name and not step.features:
            self.images.add(finding.name)
        return None if fault else finding.name


def file_of(step: Step) -> str:
    return step.features or step.image or ""
