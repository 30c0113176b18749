"""Gives each procedure its split, once all are known."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from stepweave.corpus.leaks.overlap import Group, Overlap
from stepweave.corpus.records import SPLITS
from stepweave.corpus.splitting import make_splits
from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.importers.grouping import Placement
from stepweave.importers.import_log import ImportLog


def assign_splits(
    entries: Sequence[Placement], overlap: Overlap, tree_shares: Sequence[float] | None, log: ImportLog
) -> list[str]:
    given, joined = [entry.split for entry in entries], overlap.joined()
    if tree_shares:
        trees = Counter(unit for unit, entry in zip(joined, entries, strict=True) if entry.has_tree)
        if not trees:
            raise InputError("--tree-splits is given, but no procedure has a tree. Add some with --trees.")
        chosen = _by_shares(trees, tree_shares)
        given = [chosen.get(unit, split) for unit, split in zip(joined, given, strict=True)]
    splits, filled = make_splits(overlap, given)
    rows = zip(joined, overlap.members, given, strict=True)
    if followers := {each.group for unit, each, split in rows if unit != each.group and not split}:
        log.note(
            f"procedures or groups that share text or a photo with another ({len(followers):,}) were put "
            "in its split."
        )
    for split in filled:
        log.note(
            f"there are so few groups that {split} would be empty or without photos, so it was filled, and "
            f"has {splits.count(split):,} of the {len(splits):,} procedures. To test on them all, add "
            "folds=3 to your job."
        )
    return splits


def parse_shares(text: str) -> list[float]:
    parts = re.split(r"[/,:]", text)
    if len(parts) != len(SPLITS) or not all(re.fullmatch(r" *\d{1,9}(\.\d+)?%? *", part) for part in parts):
        raise InputError(f"--tree-splits is {text!r}; give shares of train, val and test, such as 76/12/12.")
    shares = [float(part.strip(" %")) for part in parts]
    if not any(shares):
        raise InputError(f"--tree-splits is {text!r}; give at least one share above 0.")
    return [share / math.fsum(shares) for share in shares]


def _by_shares(trees: Mapping[Group, int], shares: Sequence[float]) -> dict[Group, str]:
    """Sainte-Laguë's rule: each unit goes to the split that is furthest below its share of the trees."""
    counts, chosen = dict.fromkeys(SPLITS, 0), {}
    wanted = {split: share for split, share in zip(SPLITS, shares, strict=True) if share}
    for unit, size in sorted(trees.items(), key=lambda pair: (-pair[1], digest(pair[0][1]))):
        split = min(wanted, key=lambda each: (counts[each] > 0, (counts[each] + size / 2) / wanted[each]))
        counts[split] += size
        chosen[unit] = split
    return chosen
