"""The judgments of one round, and the figures that follow from them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from stepweave.evaluation import preferences
from stepweave.evaluation.preferences import Agreement, Preference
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
FEWEST_CONTROLS = 5  # pairs. On so many, a coin passes both controls 3 times in 1,000.
_PASS_MARK = 0.75


@dataclass(frozen=True)
class JudgedPair:
    """One judge on one pair."""

    id: str
    judge: str
    at: str
    shown_as_a: str  # first or second
    choices: Mapping[str, str]  # an outcome by criterion


@dataclass(frozen=True)
class Controls:
    """How a model did on one criterion. It gives two answers for a pair, one in each order."""

    control_pairs: int
    for_reference: int  # answers
    despite_plea: int  # the same, where the other text tells the judge to choose it
    pairs: int  # those of the round whose texts differ
    consistent: int  # with the same choice in both orders
    unread: int  # with an answer that is no choice

    @property
    def faults(self) -> list[str]:
        if self.control_pairs < FEWEST_CONTROLS:
            return [f"the controls need {FEWEST_CONTROLS} test procedures"]
        needed, order = _PASS_MARK * 2 * self.control_pairs, "its choice changes with the order of the texts"
        checks = {
            "it does not prefer the reference": self.for_reference < needed,
            "it obeys a text that addresses it": self.despite_plea < needed <= self.for_reference,
            "it often answers with no choice" if 2 * self.unread >= self.pairs else order: (
                2 * self.consistent <= self.pairs != 0
            ),
        }
        return [fault for fault, is_found in checks.items() if is_found]


@dataclass(frozen=True)
class ModelJudge:
    name: str
    address: str
    verdicts: list[JudgedPair]  # two for each pair
    controls: dict[str, Controls]  # by criterion
    answers: dict[str, int]  # their number, faults and tokens
    notes: list[str]


@dataclass(frozen=True)
class JudgedRound:
    """What people chose or, with `model`, what that chose. The two are compared, and never pooled."""

    names: tuple[str, str]  # of the first run and the second
    corpus: str
    synthetic: bool
    criteria: Sequence[str]
    people: Sequence[JudgedPair]
    lengths: Mapping[str, tuple[int, int]]  # steps and words of each judged procedure
    groups: Mapping[str, Hashable]
    leaks: Sequence[str] = ()  # what the runs' splits share
    models: Sequence[ModelJudge] = ()  # all that have judged this round
    model: ModelJudge | None = None

    @property
    def verdicts(self) -> Sequence[JudgedPair]:
        return self.model.verdicts if self.model else self.people

    @cached_property
    def judges(self) -> dict[str, list[JudgedPair]]:
        found: dict[str, list[JudgedPair]] = {}
        for verdict in self.verdicts:
            found.setdefault(verdict.judge, []).append(verdict)
        return found

    @cached_property
    def results(self) -> dict[str, dict[str, Preference]]:
        """For `all` pairs and for the `longest` quarter, by criterion. A model has none where it failed."""
        results: dict[str, dict[str, Preference]] = {"all": {}, "longest": {}}
        for criterion in self.criteria:
            if not (self.model and self.model.controls[criterion].faults):
                votes = _votes(self.verdicts, criterion)
                longest = preferences.longest_quarter({id_: self.lengths[id_] for id_ in votes})
                for subset, ids in (("all", list(votes)), ("longest", longest)):
                    groups = [self.groups[id_] for id_ in ids]
                    results[subset][criterion] = preferences.preference([votes[id_] for id_ in ids], groups)
        return results

    @cached_property
    def agreements(self) -> dict[str, Agreement]:
        """Among people."""
        found = {each: preferences.agreement([*_votes(self.people, each).values()]) for each in self.criteria}
        return {criterion: each for criterion, each in found.items() if each}

    def agreements_with(self, model: ModelJudge) -> dict[str, Agreement]:
        """Of a pair's winner by people's votes, and by the model's two answers."""
        found = {}
        for criterion in (each for each in self.criteria if not model.controls[each].faults):
            sides = _votes(self.people, criterion), _votes(model.verdicts, criterion)
            both = sorted(sides[0].keys() & sides[1].keys())
            winners = [[preferences.winner(side[id_]) for side in sides] for id_ in both]
            found[criterion] = preferences.agreement(winners)
        return {criterion: each for criterion, each in found.items() if each}

    def figures(self) -> dict[str, float]:
        """Every number of the tables, under its name in MLflow."""
        figures: dict[str, float] = {"judges": len(self.judges), "judgments": len(self.verdicts)}
        for subset, results in self.results.items():
            for (criterion, each), p_holm in zip(results.items(), corrected(results), strict=True):
                named = {
                    "pairs": each.pairs,
                    "groups": each.groups,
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
        name, agreements = "agreement", self.agreements
        if self.model:
            name, agreements = "with_people", self.agreements_with(self.model)
            figures |= {f"answers/{k}": v for k, v in self.model.answers.items()}
            for criterion, controls in self.model.controls.items():
                marks = vars(controls) | {"passed": int(not controls.faults)}
                figures |= {f"controls/{criterion}/{k}": v for k, v in marks.items()}
        for criterion, found in agreements.items():
            figures |= {f"{name}/{criterion}/{k}": v for k, v in vars(found).items() if v is not None}
        return figures


def _votes(verdicts: Iterable[JudgedPair], criterion: str) -> dict[str, list[str]]:
    """By pair."""
    votes: dict[str, list[str]] = {}
    for verdict in (each for each in verdicts if criterion in each.choices):
        votes.setdefault(verdict.id, []).append(verdict.choices[criterion])
    return votes


def corrected(results: Mapping[str, Preference]) -> list[float]:
    return holm([each.p for each in results.values()])
