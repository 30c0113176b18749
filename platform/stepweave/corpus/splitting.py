"""The splits that a job uses. `check`, `import` and every job get them here, so that they agree."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from stepweave.corpus.leaks.kinds import what_is_shared
from stepweave.corpus.leaks.overlap import Group, Overlap, Splits
from stepweave.corpus.problems import Problem
from stepweave.corpus.records import SPLITS, hashed_split
from stepweave.digests import digest

WAYS_OUT = (
    "Cross-validate with folds=5, which makes its own splits, or give allow_leaks=true to use these as they "
    "are."
)
_LEAST_SHARE = 0.05  # for val and for test. With few groups, the hash may give them next to nothing.
_EARLIER = {"test": "train or val", "val": "train"}
_LATER = {"train": "val or test", "val": "test"}


@dataclass
class FairSplits:
    splits: list[str | None]
    notes: list[str] = field(default_factory=list)  # how they differ from the corpus's own
    problems: list[Problem] = field(default_factory=list)  # why they cannot be used


def own_splits(overlap: Overlap, are_hashed: bool) -> tuple[list[str], list[str]]:
    """The corpus's splits, and a note if they differ from the hash's, which stay wherever they are sound."""
    hashed = overlap.splits
    is_thin = any(hashed.count(split) < max(1, int(_LEAST_SHARE * len(hashed))) for split in SPLITS)
    if not (are_hashed and (is_thin or overlap.leaks(hashed) or any(blind_splits(overlap, hashed)))):
        return hashed, []
    splits = make_splits(overlap, [None] * len(hashed))[0]
    moved = sum(old != new for old, new in zip(hashed, splits, strict=True))
    note = (
        f"{moved:,} of the {len(splits):,} procedures are not in the split of their hash, so that those that "
        "share text or a photo stay together, and every split has photos and enough procedures."
    )
    return splits, [note] if moved else []


def leave_out_leaks(overlap: Overlap, given: Splits, ways_out: str) -> FairSplits:
    kept = overlap.without_leaks(given)
    before, after = Counter(given), Counter(kept)
    if before == after:
        return FairSplits(kept, problems=list(blind_splits(overlap, kept)))
    what = what_is_shared(overlap.leaks(given))
    fact = ", and ".join(
        f"{lost:,} of the {before[split]:,} {split} procedures share {what} with {later}"
        for split, later in _LATER.items()
        if (lost := before[split] - after[split])
    )
    is_too_little = 2 * after["train"] < before["train"] or (before["val"] and not after["val"])
    if is_too_little or (any(blind_splits(overlap, kept)) and not any(blind_splits(overlap, given))):
        message = f"the splits leak: {fact}. Too little is left without them. {ways_out}"
        return FairSplits(kept, problems=[Problem(None, message)])
    note = f"{fact}. Jobs leave them out, and keep the test split whole."
    return FairSplits(kept, [note], list(blind_splits(overlap, kept)))


def blind_splits(overlap: Overlap, splits: Splits) -> Iterator[Problem]:
    """A corpus of text alone has none: there all splits are alike."""
    seeing = {split for split, member in zip(splits, overlap.members, strict=True) if member.has_photo}
    if seeing and (blind := [split for split in SPLITS if split not in seeing and split in splits]):
        yield Problem(
            None,
            f"no step in {' or '.join(blind)} has a photo, though others have, so scores would not show what "
            'a model makes of photos. Give those steps an "image" or "features", or move procedures with '
            "photos there.",
        )


def describe_leaks(overlap: Overlap, *divisions: Splits) -> str | None:
    """The sentence for the captions of a job that uses these splits as they are. Folds have one each."""
    leaks, leaking, sizes = [], Counter[str | None](), Counter[str | None]()
    for splits in divisions:
        leaks += (own := overlap.leaks(splits))
        lines = {leak.line for leak in own}
        leaking.update(
            split for split, each in zip(splits, overlap.members, strict=True) if each.line in lines
        )
        sizes.update(splits)
    if not leaks:
        return None
    split = "test" if leaking["test"] else "val"
    return (
        f"The splits leak, which can raise scores: {leaking[split]:,} of the {sizes[split]:,} {split} "
        f"procedures share {what_is_shared(leaks)} with {_EARLIER[split]}."
    )


def make_splits(overlap: Overlap, given: Splits) -> tuple[list[str], list[str]]:
    """A split for each row that is given none, and the splits that the hash alone left unusable."""
    units = defaultdict(list)  # the rows that must stay on one side
    for row, group in enumerate(joined := overlap.joined()):
        units[group].append(row)
    of_group: dict[Group, str] = {}
    of_unit: dict[Group, str] = {}
    for split, member, unit in zip(given, overlap.members, joined, strict=True):
        if split:
            of_group.setdefault(member.group, split)
            of_unit.setdefault(unit, split)
    splits = [
        split or of_group.get(member.group) or of_unit.get(unit) or hashed_split(unit[1])
        for split, member, unit in zip(given, overlap.members, joined, strict=True)
    ]
    free = sorted(units.keys() - of_unit.keys(), key=lambda unit: (len(units[unit]), digest(unit[1]), unit))
    return splits, _make_usable(splits, [units[unit] for unit in free], overlap)


def _make_usable(splits: list[str], free: Sequence[list[int]], overlap: Overlap) -> list[str]:
    """Moves the `free` units, which come smallest first. Returns the splits that it had to fill."""
    sizes = Counter(splits)
    seeing = Counter(split for split, each in zip(splits, overlap.members, strict=True) if each.has_photo)

    def with_photos(rows: list[int]) -> int:
        return sum(overlap.members[row].has_photo for row in rows)

    def can_go(rows: list[int]) -> bool:
        split, photos = splits[rows[0]], with_photos(rows)
        return sizes[split] > len(rows) and (not photos or seeing[split] > photos)

    def move(rows: list[int], split: str) -> None:
        for counts, amount in ((sizes, len(rows)), (seeing, with_photos(rows))):
            counts[splits[rows[0]]] -= amount
            counts[split] += amount
        for row in rows:
            splits[row] = split

    filled = []
    for split in SPLITS:
        spare = [rows for rows in free if splits[rows[0]] != split and can_go(rows)]
        wanted = [] if seeing[split] else list(filter(with_photos, spare))
        if offered := wanted or ([] if sizes[split] else spare):
            move(offered[0], split)
            filled.append(split)
    for split in SPLITS[1:] if sum(map(len, free)) == len(splits) else ():
        for rows in free:
            has_room = sizes[split] < int(_LEAST_SHARE * len(splits))
            if has_room and splits[rows[0]] == "train" and 4 * len(rows) < len(splits) and can_go(rows):
                move(rows, split)
    for rows in reversed(free):  # With few groups, the hash may hold out most of the corpus.
        if 2 * sizes["train"] < len(splits) and splits[rows[0]] != "train" and can_go(rows):
            move(rows, "train")
    return filled
