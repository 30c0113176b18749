"""Statistics of choices between two texts. One pair's votes are linked, and so are the pairs of one group."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, sqrt
from statistics import NormalDist, fmean

import numpy as np
from scipy.special import stdtrit

from stepweave.evaluation.formulas import Array

OUTCOMES = ("first", "second", "tie")

Votes = Sequence[str]  # on one pair and one criterion: each judge's outcome

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Percentage:
    """In percent, with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Preference:
    pairs: int
    groups: int  # that count as independent
    shares: dict[str, Percentage]  # by outcome
    won: int  # pairs on which more judges chose the first than the second
    lost: int
    p: float  # of the exact two-sided sign test on those, in which a group's signs flip together


@dataclass(frozen=True)
class Agreement:
    pairs: int  # those with two or more judges
    observed: float  # how often two judges of a pair chose alike, in percent
    alpha: float | None  # Krippendorff's, nominal; None if all votes are the same


def preference(pairs: Sequence[Votes], groups: Sequence[Hashable] = ()) -> Preference:
    """Each pair weighs the same, however many judged it. Without `groups`, each is a group of its own."""
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    group_P = np.array([numbers[each] for each in groups] if groups else range(len(pairs)))
    shares = {}
    for outcome in OUTCOMES:
        shares_P = np.array([votes.count(outcome) / len(votes) for votes in pairs])
        shares[outcome] = _wilson(fmean(shares_P), _effective_pairs(shares_P, group_P))
    winners = list(map(winner, pairs))
    leads_G = np.bincount(group_P, [(each == "first") - (each == "second") for each in winners]).astype(int)
    won, lost = winners.count("first"), winners.count("second")
    return Preference(len(pairs), len(leads_G), shares, won, lost, _sign_test(leads_G.tolist()))


def winner(votes: Votes) -> str:
    lead = votes.count("first") - votes.count("second")
    return "first" if lead > 0 else "second" if lead else "tie"


def agreement(pairs: Sequence[Votes]) -> Agreement | None:
    """α = 1 − D_o / D_e, where D is the chance that two votes differ: on one pair, and on any."""
    if not (shared := [votes for votes in pairs if len(votes) > 1]):
        return None
    alike = fmean(list(map(_chance_alike, shared)), list(map(len, shared)))
    by_chance = _chance_alike([vote for votes in shared for vote in votes])
    return Agreement(len(shared), 100 * alike, 1 - (1 - alike) / (1 - by_chance) if by_chance < 1 else None)


def longest_quarter(lengths: Mapping[str, tuple[int, int]]) -> list[str]:
    """By steps, then by words (Nishimura's footnote 8). The id settles what is left."""
    return sorted(lengths, key=lambda id_: (lengths[id_], id_), reverse=True)[: ceil(len(lengths) / 4)]


def _chance_alike(votes: Votes) -> float:
    return sum(n * (n - 1) for n in Counter(votes).values()) / (len(votes) * (len(votes) - 1))


def _sign_test(leads: Sequence[int]) -> float:
    """The chance of so large a total lead, if each group's own were as likely to go the other way."""
    chances = np.ones(1)  # of each total, from the lowest
    for size in map(abs, leads):
        chances = (np.pad(chances, (0, 2 * size)) + np.pad(chances, (2 * size, 0))) / 2
    totals = np.arange(len(chances)) - len(chances) // 2
    return min(1.0, float(chances[abs(totals) >= abs(sum(leads))].sum()))


def _effective_pairs(shares_P: Array, group_P: Array) -> float:
    """How many independent pairs would say as much: p(1 − p) over the share's variance (Korn and Graubard).

    As for scores, that comes from leaving out each group, and is stretched by t for the effective groups.
    """
    sizes_G, pairs, share = np.bincount(group_P), len(shares_P), fmean(shares_P)
    if len(sizes_G) in (1, pairs):
        return len(sizes_G)
    if_alike = pairs**2 / float((sizes_G**2).sum())  # if a group's pairs always go the same way
    without_G = (shares_P.sum() - np.bincount(group_P, shares_P)) / (pairs - sizes_G)
    variance = (len(sizes_G) - 1) * without_G.var() * (stdtrit(max(1, if_alike - 1), 0.975) / _Z) ** 2
    return float(min(pairs, share * (1 - share) / variance)) if variance > 1e-12 else if_alike


def _wilson(share: float, pairs: float) -> Percentage:
    """A pair's share lies in [0, 1], so its variance is at most p(1 − p): with more judges this errs wide."""
    centre = (share * pairs + _Z**2 / 2) / (pairs + _Z**2)
    half = _Z * sqrt(share * (1 - share) * pairs + _Z**2 / 4) / (pairs + _Z**2)
    return Percentage(100 * share, 100 * max(0, centre - half), 100 * min(1, centre + half))
