"""The kinds of leak, and how a user is told of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from stepweave.corpus.problems import Problem


class Leak(NamedTuple):
    kind: str
    line: int
    step: int | None  # None where the procedure as a whole is shared
    source_split: str  # train, or val for a test procedure
    source_line: int
    source_step: int | None


class _Kind(NamedTuple):
    about: str
    wording: str
    way_out: str


_ONE_SPLIT = 'To test on unseen groups, give each one a single "split".'
_COPIES = 'Remove the copies, or give them one "group".'
_ONE_GROUP = 'Give those that share them one "group".'
# Of the kinds that are about the same thing, the surest comes first.
KINDS = {
    "group": _Kind("group", "share a group with {}", _ONE_SPLIT),
    "text": _Kind("text", "have the whole text of one in {}", _COPIES),
    "similar_text": _Kind("text", "have nearly the text of one in {}", _COPIES),
    "step": _Kind("text", "have a long step that {} has word for word", _ONE_GROUP),
    "photo": _Kind("photo", "have a photo file that {} has too", _ONE_GROUP),
    "similar_photo": _Kind("photo", "have a resized or re-encoded copy of a photo in {}", _ONE_GROUP),
}


def surest(leaks: Iterable[Leak]) -> list[Leak]:
    """For each procedure at most one leak of its group, one of its text and one of its photos, by line."""
    ranks = {kind: rank for rank, kind in enumerate(KINDS)}
    kept: dict[tuple[int, str], Leak] = {}
    for leak in sorted(leaks, key=lambda leak: (leak.line, leak.source_split != "train", ranks[leak.kind])):
        kept.setdefault((leak.line, KINDS[leak.kind].about), leak)
    return list(kept.values())


def leak_warnings(leaks: Iterable[Leak]) -> Iterator[Problem]:
    """One for each kind of leak and source split, at the first line that has it."""
    alike = defaultdict(list)
    for leak in leaks:
        alike[leak.kind, leak.source_split].append(leak)
    for (name, split), found in alike.items():
        kind, first = KINDS[name], found[0]
        yield Problem(
            first.line,
            f"{'val or test' if split == 'train' else 'test'} procedures {kind.wording.format(split)}, "
            f"which can raise scores. This one does so with line {first.source_line}"
            f"{f', and is the first of {len(found):,}' if found[1:] else ''}. {kind.way_out}",
        )
