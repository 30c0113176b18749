"""The judgments of one round, and the figures that follow from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from stepweave.evaluation import preferences
from stepweave.evaluation.preferences import Agreement, Preference, Votes
from stepweave.evaluation.significance import holm


class Criterion(NamedTuple):
    name: str
    question: str


CRITERIA = {
    "fluency": Criterion("Fluency", "Which text reads more naturally?"),
    "ingredient_use": Criterion("Ingredient use", "Which uses the ingredients or materials more correctly?"),
    "image_fitting": Criterion("Image fitting", "Which fits the photos better?"),
    "overall": Criterion("Overall", "Which text do you prefer for these photos?"),
}


@dataclass(frozen=True)
class JudgedPair:
    """One judge on one pair."""

    id: str
    judge: str
    at: str
    shown_as_a: str  # first or second
    choices: Mapping[str, str]  # an outcome by criterion


@dataclass(frozen=True)
class JudgedRound:
    names: tuple[str, str]  # of the first run and the second
    corpus: str
    synthetic: bool
    criteria: Sequence[str]
    verdicts: Sequence[JudgedPair]
    lengths: Mapping[str, tuple[int, int]]  # steps and words of each judged procedure
    leaks: Sequence[str] = ()  # what the runs' splits share

    @cached_property
    def judges(self) -> dict[str, list[JudgedPair]]:
        found: dict[str, list[JudgedPair]] = {}
        for verdict in self.verdicts:
            found.setdefault(verdict.judge, []).append(verdict)
        return found

    @cached_property
    def results(self) -> dict[str, dict[str, Preference]]:
        """For `all` pairs and for the `longest` quarter, by criterion."""
        subsets = {"all": list(self.lengths), "longest": preferences.longest_quarter(self.lengths)}
        return {
            subset: {each: preferences.preference(self._votes(each, ids)) for each in self.criteria}
            for subset, ids in subsets.items()
        }

    @cached_property
    def agreements(self) -> dict[str, Agreement]:
        found = {each: preferences.agreement(self._votes(each, list(self.lengths))) for each in self.criteria}
        return {criterion: each for criterion, each in found.items() if each}

    def figures(self) -> dict[str, float]:
        """Every number of the tables, under its name in MLflow."""
        figures: dict[str, float] = {"judges": len(self.judges), "judgments": len(self.verdicts)}
        for subset, results in self.results.items():
            for (criterion, each), p_holm in zip(results.items(), corrected(results), strict=True):
                named = {
                    "pairs": each.pairs,
                    "won": each.won,
                    "lost": each.lost,
                    "p": each.p,
                    "p_holm": p_holm,
                }
                for outcome, share in each.shares.items():
                    named |= {
                        outcome: share.value,
                        f"{outcome}_low": share.low,
                        f"{outcome}_high": share.high,
                    }
                figures |= {f"{subset}/{criterion}/{name}": value for name, value in named.items()}
        for criterion, found in self.agreements.items():
            figures |= {f"agreement/{criterion}/{k}": v for k, v in vars(found).items() if v is not None}
        return figures

    def _votes(self, criterion: str, ids: Sequence[str]) -> list[Votes]:
        votes: dict[str, list[str]] = {id_: [] for id_ in ids}
        for verdict in self.verdicts:
            votes.get(verdict.id, []).append(verdict.choices[criterion])
        return list(votes.values())


def corrected(results: Mapping[str, Preference]) -> list[float]:
    return holm([each.p for each in results.values()])
