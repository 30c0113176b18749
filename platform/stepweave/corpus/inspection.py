"""What a step's photo or ready vector is, and what is wrong with it, for `check` and for every job."""

from array import array
from collections.abc import Callable
from typing import NamedTuple

from stepweave.corpus import limits
from stepweave.corpus.photos import BadFile, decode_features, read_file
from stepweave.corpus.problems import Problem, quote
from stepweave.corpus.records import Step
from stepweave.digests import digest_bytes
from stepweave.storage import Location


class Inspection(NamedTuple):
    name: str | None = None  # the digest of its content
    width: int | None = None  # of a vector
    fault: str | None = None
    sketch: bytes | None = None  # of a photo


def file_of(step: Step) -> str:
    return step.features or step.image or ""


def inspect_file(
    corpus: Location, path: str, is_vector: bool, look: Callable[[bytes], bytes | None]
) -> Inspection:
    """`look` opens a photo as far as the caller can afford, and may give a sketch of it."""
    try:
        data = read_file(corpus, path)
        if is_vector:
            return Inspection(digest_bytes(data), width=len(decode_features(data)))
        return Inspection(digest_bytes(data), sketch=look(data))
    except BadFile as reason:
        return Inspection(fault=str(reason))


class FileProblems:
    def __init__(self) -> None:
        self._faults: list[Problem] = []
        self._vectors: dict[int, array[int]] = {}  # their places, by width

    def add(self, inspection: Inspection, step: Step, line: int, index: int) -> None:
        if inspection.fault:
            place = f"steps[{index}].{'features' if step.features else 'image'} {quote(file_of(step))}"
            self._faults.append(Problem(line, f"{place}: {inspection.fault}"))
        elif inspection.width:
            self._vectors.setdefault(inspection.width, array("q")).append(line * limits.STEPS + index)

    @property
    def feature_width(self) -> int | None:
        """That of most vectors, so that the odd one is blamed even if it comes first."""
        return max(self._vectors, key=lambda width: len(self._vectors[width]), default=None)

    def found(self) -> list[Problem]:
        problems, usual = list(self._faults), self.feature_width
        for width in self._vectors.keys() - {usual}:
            reason = f"the vector has {width} numbers, and others have {usual}."
            for line, index in (divmod(place, limits.STEPS) for place in self._vectors[width]):
                message = f"steps[{index}].features: {reason} Make them all with one encoder."
                problems.append(Problem(line, message))
        return problems
