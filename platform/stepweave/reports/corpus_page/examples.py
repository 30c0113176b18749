"""The procedures that the page shows: a few samples, and both sides of the leaks."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from typing import Any

from markupsafe import Markup

from stepweave.corpus.derivation import derive_tree
from stepweave.corpus.leaks.kinds import KINDS, Leak
from stepweave.corpus.photos import BadFile, decode_photo, read_file
from stepweave.corpus.reader import scan
from stepweave.corpus.records import Procedure, Step
from stepweave.digests import digest
from stepweave.reports.labels import shorten
from stepweave.reports.thumbnails import inline_jpeg
from stepweave.reports.tree_drawing import draw_tree
from stepweave.storage import Location

_DRAWN = 2000
_SAMPLES = 6
_STEPS_SHOWN = 12
_LEAKS_SHOWN = 3  # of each kind, with their texts and photos
_LEAKS_LISTED = 5000  # of each kind
_CHARACTERS_SHOWN = 400
_THUMBNAIL = 240  # pixels


@dataclass(frozen=True)
class Shown:
    procedure: Procedure
    steps: list[tuple[Step, str | None]]  # the first few, each with its thumbnail
    tree: Markup


@dataclass(frozen=True)
class Side:
    procedure: Procedure
    step: int | None
    text: str
    photo: str | None


@dataclass(frozen=True)
class LeaksOfKind:
    wording: str
    share: str
    pairs: list[tuple[Side, Side]]  # a few, each beside its source
    listed: list[tuple[Leak, Procedure, Procedure]]
    number: int

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Of the listed procedures, the largest first."""
        return Counter(own.group for _, own, _ in self.listed if own.group).most_common()


class PageExamples:
    def __init__(self, corpus: Location, leaks: Sequence[Mapping[str, Any]], splits: Sequence[str]) -> None:
        self._corpus, self._splits = corpus, splits
        self._leaks: defaultdict[str, list[Leak]] = defaultdict(list)
        for leak in leaks:
            self._leaks[leak["kind"]].append(Leak(**leak))
        self._shown = {  # each from another source, for variety
            kind: list({leak.source_line: leak for leak in found}.values())[:_LEAKS_SHOWN]
            for kind, found in self._leaks.items()
            if kind != "group"  # its list says all
        }
        self._by_line: dict[int, Procedure] = {}
        self._split_of: dict[int, str] = {}
        # By a hash of the id: the same every time, and never for how good they look.
        self.drawn = heapq.nsmallest(_DRAWN, self._sound_procedures(), key=lambda each: digest(each.id))

    def _sound_procedures(self) -> Iterator[Procedure]:
        """On the way, it keeps those of the leaks, with their steps if they are shown."""
        shown = _lines(chain.from_iterable(self._shown.values()))
        listed = _lines(leak for found in self._leaks.values() for leak in found[:_LEAKS_LISTED])
        readable = ((procedure, problems) for procedure, problems in scan(self._corpus) if procedure)
        for (read, problems), split in zip(readable, self._splits, strict=False):
            procedure = replace(read, split=split)
            if procedure.line in shown:
                self._by_line[procedure.line] = procedure
            elif procedure.line in listed:
                self._by_line[procedure.line] = replace(procedure, steps=())
            self._split_of[procedure.line] = split
            if not problems:
                yield procedure

    def samples(self) -> list[Shown]:
        """The domains take turns. A procedure without a tree gets the one that jobs would derive."""
        by_domain = defaultdict(list)
        for procedure in self.drawn:
            by_domain[procedure.domain].append(procedure)
        in_turn = filter(None, chain.from_iterable(zip_longest(*by_domain.values())))
        return [self._sample(procedure) for procedure in islice(in_turn, _SAMPLES)]

    def _sample(self, procedure: Procedure) -> Shown:
        tree = procedure.tree or derive_tree(procedure)
        steps = [(step, self._thumbnail(step)) for step in procedure.steps[:_STEPS_SHOWN]]
        return Shown(procedure, steps, draw_tree(procedure.materials, tree.materials, tree.steps))

    def share(self, leaks: Iterable[Leak]) -> str:
        """Of each split. A procedure counts once."""
        leaking = Counter(self._split_of[line] for line in {leak.line for leak in leaks})
        return " and ".join(
            f"{leaking[split]:,} of the {size:,} {split} procedures ({leaking[split] / size:.1%})"
            for split, size in sorted(Counter(self._splits).items())
            if leaking[split]
        )

    @property
    def whole_share(self) -> str:
        return self.share(chain.from_iterable(self._leaks.values()))

    def leaks(self) -> Iterator[LeaksOfKind]:
        for kind in filter(self._leaks.__contains__, KINDS):
            leaks = self._leaks[kind]
            sources = " or ".join(sorted({leak.source_split for leak in leaks}))
            pairs = [
                (self._side(leak.line, leak.step), self._side(leak.source_line, leak.source_step))
                for leak in self._shown.get(kind, ())
            ]
            listed = [
                (leak, self._by_line[leak.line], self._by_line[leak.source_line])
                for leak in leaks[:_LEAKS_LISTED]
            ]
            yield LeaksOfKind(
                KINDS[kind].wording.format(sources), self.share(leaks), pairs, listed, len(leaks)
            )

    def _side(self, line: int, step: int | None) -> Side:
        procedure = self._by_line[line]
        steps = procedure.steps if step is None else procedure.steps[step : step + 1]
        text = " ".join(each.text for each in steps)
        photo = None if step is None else self._thumbnail(steps[0])
        return Side(procedure, step, shorten(text, _CHARACTERS_SHOWN), photo)

    def _thumbnail(self, step: Step) -> str | None:
        if step.image is None:
            return None
        try:
            return inline_jpeg(decode_photo(read_file(self._corpus, step.image)), _THUMBNAIL)
        except BadFile:  # It is listed as a problem.
            return None


def _lines(leaks: Iterable[Leak]) -> set[int]:
    return {line for leak in leaks for line in (leak.line, leak.source_line)}
