"""Gives each procedure its group and its split, once all are known."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from stepweave.corpus.importers.report import Report
from stepweave.corpus.records import SPLITS
from stepweave.corpus.splits import hashed_split
from stepweave.digests import digest
from stepweave.errors import InputError


@dataclass(slots=True)
class Card:
    """What is remembered of a procedure."""

    id: str
    group: str | None
    split: str | None  # None until dealt, unless the source gives it
    has_tree: bool


class Deck:
    def __init__(self) -> None:
        self.cards: list[Card] = []
        self._first_with: dict[str, int] = {}  # by part
        self._parents: list[int] = []  # a union-find forest over the cards

    def add(self, card: Card, parts: Sequence[str]) -> None:
        self._parents.append(index := len(self.cards))
        self.cards.append(card)
        for part in parts:
            first, second = sorted(map(self._root, (index, self._first_with.setdefault(part, index))))
            self._parents[second] = first

    def deal(self, tree_shares: Sequence[float] | None, report: Report) -> None:
        self._name_groups()
        units = defaultdict(list)  # what must stay on one side
        for card in self.cards:
            units[card.group or card.id].append(card)
        free = {}
        for name, cards in units.items():
            given = next((card.split for card in cards if card.split), None)
            for card in cards:
                card.split = card.split or given or hashed_split(name)
            if given is None:
                free[name] = cards
        if tree_shares:
            labeled = {name: cards for name, cards in units.items() if any(card.has_tree for card in cards)}
            if not labeled:
                raise InputError(
                    "--tree-splits is given, but no procedure has a tree. Add some with --trees."
                )
            _deal_by_shares([labeled[name] for name in sorted(labeled, key=digest)], tree_shares)
            free = {name: cards for name, cards in free.items() if name not in labeled}
        self._fill_empty_splits(free, report)

    def _root(self, index: int) -> int:
        while (parent := self._parents[index]) != index:
            self._parents[index] = self._parents[parent]
            index = parent
        return index

    def _name_groups(self) -> None:
        """By the least id, so that the order of the files moves nothing."""
        linked = defaultdict(list)
        for index, card in enumerate(self.cards):
            if (root := self._root(index)) != index:
                linked[root].append(card)
        for root, cards in linked.items():
            cards.append(self.cards[root])
            name = min(card.id for card in cards)
            for card in cards:
                card.group = name

    def _fill_empty_splits(self, free: dict[str, list[Card]], report: Report) -> None:
        counts = Counter(card.split for card in self.cards)
        for split in (split for split in SPLITS if not counts[split]):
            spare = [name for name, cards in free.items() if counts[cards[0].split] > len(cards)]
            if spare:
                cards = free.pop(min(spare, key=lambda name: (len(free[name]), digest(name))))
                counts[cards[0].split] -= len(cards)
                counts[split] = len(cards)
                _move(cards, split)
                report.note(
                    f"the hash left {split} empty, so it was given {len(cards):,} of the {len(self.cards):,} "
                    "procedures. So few can show that a job runs, and no more."
                )


def parse_shares(text: str) -> list[float]:
    parts = re.split(r"[/,:]", text)
    if len(parts) != len(SPLITS) or not all(re.fullmatch(r" *\d{1,9}(\.\d+)?%? *", part) for part in parts):
        raise InputError(f"--tree-splits is {text!r}; give shares of train, val and test, such as 76/12/12.")
    shares = [float(part.strip(" %")) for part in parts]
    if not any(shares):
        raise InputError(f"--tree-splits is {text!r}; give at least one share above 0.")
    return [share / math.fsum(shares) for share in shares]


def _deal_by_shares(units: list[list[Card]], shares: Sequence[float]) -> None:
    """Sainte-Laguë's rule: each unit goes to the split that is furthest below its share of the trees."""
    counts = dict.fromkeys(SPLITS, 0)
    wanted = {split: share for split, share in zip(SPLITS, shares, strict=True) if share}
    sized = [(sum(card.has_tree for card in cards), cards) for cards in units]
    for trees, cards in sorted(sized, key=lambda pair: -pair[0]):
        split = min(wanted, key=lambda each: (counts[each] > 0, (counts[each] + trees / 2) / wanted[each]))
        counts[split] += trees
        _move(cards, split)


def _move(cards: list[Card], split: str) -> None:
    for card in cards:
        card.split = split
