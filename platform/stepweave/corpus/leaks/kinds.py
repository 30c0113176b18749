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


# Of the kinds that are about the same thing, the surest comes first.
KINDS = {
    "group": _Kind("a group", "share a group with {}"),
    "text": _Kind("text", "have the whole text of one in {}"),
    "step": _Kind("text", "have a long step that {} has word for word"),
    "similar_text": _Kind("text", "have much of the text of one in {}"),
    "photo": _Kind("a photo", "have a photo file that {} has too"),
    "similar_photo": _Kind("a photo", "have a resized or re-encoded copy of a photo in {}"),
}


def surest(leaks: Iterable[Leak]) -> list[Leak]:
    """For each procedure at most one leak of its group, one of its text and one of its photos, by line."""
    ranks = {kind: rank for rank, kind in enumerate(KINDS)}
    kept: dict[tuple[int, str], Leak] = {}
    for leak in sorted(leaks, key=lambda leak: (leak.line, leak.source_split != "train", ranks[leak.kind])):
        kept.setdefault((leak.line, KINDS[leak.kind].about), leak)
    return list(kept.values())


def what_is_shared(leaks: Iterable[Leak]) -> str:
    """Such as "a group, text or a photo"."""
    found = {leak.kind for leak in leaks}
    *others, last = dict.fromkeys(kind.about for name, kind in KINDS.items() if name in found)
    return f"{', '.join(others)} or {last}" if others else last


def leak_warnings(leaks: Iterable[Leak]) -> Iterator[Problem]:
    """One for each kind of leak and source split, at the first line that has it."""
    alike = defaultdict(list)
    for leak in leaks:
        alike[leak.kind, leak.source_split].append(leak)
    for (name, split), found in alike.items():
        yield Problem(
            found[0].line,
            f"{'val or test' if split == 'train' else 'test'} procedures "
            f"{KINDS[name].wording.format(split)}, as this one does with line {found[0].source_line}."
            f"{f' It is the first of {len(found):,}.' if found[1:] else ''}",
        )
