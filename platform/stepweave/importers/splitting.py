"""Gives each procedure its group and its split, once all are known."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from stepweave.corpus.records import SPLITS, hashed_split
from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.importers.import_log import ImportLog


@dataclass(slots=True)
class Placement:
    """What is remembered of a procedure until its split is known."""

    id: str
    group: str | None
    split: str | None  # None until assigned, unless the source gives it
    has_tree: bool


class Splitter:
    def __init__(self) -> None:
        self.entries: list[Placement] = []
        self._first_with: dict[str, int] = {}  # by part
        self._parents: list[int] = []  # a union-find forest over the entries

    def add(self, entry: Placement, parts: Sequence[str]) -> None:
        self._parents.append(index := len(self.entries))
        self.entries.append(entry)
        for part in parts:
            first, second = sorted(map(self._root, (index, self._first_with.setdefault(part, index))))
            self._parents[second] = first

    def assign(self, tree_shares: Sequence[float] | None, log: ImportLog) -> None:
        self._name_groups()
        units = defaultdict(list)  # what must stay on one side
        for entry in self.entries:
            units[entry.group or entry.id].append(entry)
        free = {}
        for name, entries in units.items():
            given = next((entry.split for entry in entries if entry.split), None)
            for entry in entries:
                entry.split = entry.split or given or hashed_split(name)
            if given is None:
                free[name] = entries
        if tree_shares:
            labeled = {name: unit for name, unit in units.items() if any(each.has_tree for each in unit)}
            if not labeled:
                raise InputError(
                    "--tree-splits is given, but no procedure has a tree. Add some with --trees."
                )
            _assign_by_shares([labeled[name] for name in sorted(labeled, key=digest)], tree_shares)
            free = {name: entries for name, entries in free.items() if name not in labeled}
        self._fill_empty_splits(free, log)

    def _root(self, index: int) -> int:
        while (parent := self._parents[index]) != index:
            self._parents[index] = self._parents[parent]
            index = parent
        return index

    def _name_groups(self) -> None:
        """By the least id, so that the order of the files moves nothing."""
        linked = defaultdict(list)
        for index, entry in enumerate(self.entries):
            linked[self._root(index)].append(entry)
        for entries in (entries for entries in linked.values() if entries[1:]):
            name = min(entry.id for entry in entries)
            for entry in entries:
                entry.group = name

    def _fill_empty_splits(self, free: dict[str, list[Placement]], log: ImportLog) -> None:
        counts = Counter(entry.split for entry in self.entries)
        for split in (split for split in SPLITS if not counts[split]):
            spare = [name for name, entries in free.items() if counts[entries[0].split] > len(entries)]
            if spare:
                entries = free.pop(min(spare, key=lambda name: (len(free[name]), digest(name))))
                counts[entries[0].split] -= len(entries)
                counts[split] = len(entries)
                _move(entries, split)
                log.note(
                    f"the hash left {split} empty, so it was given {len(entries):,} of the "
                    f"{len(self.entries):,} procedures. So few can show that a job runs, and no more."
                )


def parse_shares(text: str) -> list[float]:
    parts = re.split(r"[/,:]", text)
    if len(parts) != len(SPLITS) or not all(re.fullmatch(r" *\d{1,9}(\.\d+)?%? *", part) for part in parts):
        raise InputError(f"--tree-splits is {text!r}; give shares of train, val and test, such as 76/12/12.")
    shares = [float(part.strip(" %")) for part in parts]
    if not any(shares):
        raise InputError(f"--tree-splits is {text!r}; give at least one share above 0.")
    return [share / math.fsum(shares) for share in shares]


def _assign_by_shares(units: list[list[Placement]], shares: Sequence[float]) -> None:
    """Sainte-Laguë's rule: each unit goes to the split that is furthest below its share of the trees."""
    counts = dict.fromkeys(SPLITS, 0)
    wanted = {split: share for split, share in zip(SPLITS, shares, strict=True) if share}
    sized = [(sum(entry.has_tree for entry in entries), entries) for entries in units]
    for trees, entries in sorted(sized, key=lambda pair: -pair[0]):
        split = min(wanted, key=lambda each: (counts[each] > 0, (counts[each] + trees / 2) / wanted[each]))
        counts[split] += trees
        _move(entries, split)


def _move(entries: list[Placement], split: str) -> None:
    for entry in entries:
        entry.split = split
