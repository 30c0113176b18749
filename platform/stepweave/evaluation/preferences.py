"""Statistics of people's choices between two texts. They count pairs, as one pair's votes are linked."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, sqrt
from statistics import NormalDist, fmean

from scipy.stats import binomtest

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
    shares: dict[str, Percentage]  # by outcome
    won: int  # pairs on which more judges chose the first than the second
    lost: int
    p: float  # of the exact two-sided sign test on those


@dataclass(frozen=True)
class Agreement:
    pairs: int  # those with two or more judges
    observed: float  # how often two judges of a pair chose alike, in percent
    alpha: float | None  # Krippendorff's, nominal; None if all votes are the same


def preference(pairs: Sequence[Votes]) -> Preference:
    """Each pair weighs the same, however many judged it."""
    shares = {
        outcome: _wilson(fmean(votes.count(outcome) / len(votes) for votes in pairs), len(pairs))
        for outcome in OUTCOMES
    }
    leads = [votes.count("first") - votes.count("second") for votes in pairs]
    won, lost = sum(lead > 0 for lead in leads), sum(lead < 0 for lead in leads)
    p = float(binomtest(won, won + lost).pvalue) if won + lost else 1.0
    return Preference(len(pairs), shares, won, lost, p)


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


def _wilson(share: float, pairs: int) -> Percentage:
    """A pair's share lies in [0, 1], so its variance is at most p(1 − p): with more judges this errs wide."""
    centre = (share * pairs + _Z**2 / 2) / (pairs + _Z**2)
    half = _Z * sqrt(share * (1 - share) * pairs + _Z**2 / 4) / (pairs + _Z**2)
    return Percentage(100 * share, 100 * max(0, centre - half), 100 * min(1, centre + half))
