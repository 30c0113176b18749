"""A job's Optuna study: which trial comes next, and whether a running one goes on.

The study lives in the driver, and every job fills it anew from the workspace. So a reused trial informs the
sampler and the pruner just as one that runs now.
"""

import math
import tempfile
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import Any
from urllib.parse import quote

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from stepweave.digests import digest
from stepweave.runs.records import TrialResult
from stepweave.settings.defaults import minimises
from stepweave.settings.space import Range, Space, space_to_json
from stepweave.settings.values import Value
from stepweave.storage import Location
from stepweave.storage.integrity import (
    is_whole,
    read_checked_json,
    readable,
    remove_checked,
    write_checked_json,
)
from stepweave.studies.plan import StudyPlan
from stepweave.studies.pruner import Pruner
from stepweave.training.trial import History, Params, Trial

_FORMAT = 1  # of the draws, and of why a trial was pruned
_STATES = {"finished": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Search:
    """First comes the first seed of each setting: a grid's points in turn, or TPE's draws within a budget."""

    def __init__(self, plan: StudyPlan, folds: int = 1) -> None:
        """Each fold has a search of its own, which sees no other's validation, and an equal share of time."""
        self._plan, self._options, job = plan, plan.job.options, plan.job
        self._minutes = job.options.minutes and job.options.minutes / folds
        example = plan.examples[0]
        self.draws_file = example.prepared.workspace.draws(
            digest(space_to_json(job.space), [trial.key for trial in plan.examples], job.options.prune)
        )
        stored = {}
        if job.is_sampled and is_whole(self.draws_file):
            stored = readable(read_checked_json(self.draws_file), _FORMAT, self.draws_file)
        self._drawn: list[Params] = stored.get("points", [])
        self._seconds_before = stored.get("seconds", 0.0)
        self._started: float | None = None  # at the first trial, after the preparation

        self.first_seeds = list(plan.examples)
        if job.is_sampled:
            self.first_seeds = [
                plan.trial(params, plan.seeds[0]) for params in self._drawn[: job.options.trials]
            ]
        elif job.options.prune:  # early trials have no rivals yet, so no value gets to come first
            self.first_seeds = Random(plan.seeds[0]).sample(plan.examples, len(plan.examples))
        self._firsts_left, self._others_left = deque(self.first_seeds), deque(plan.baselines)
        self.waits_for_first_seeds = job.is_sampled or job.options.prune
        self._others_left += self.other_seeds(
            plan.baselines if self.waits_for_first_seeds else self.first_seeds + plan.baselines
        )

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._distributions = {key: _distribution(each) for key, each in job.space.items()}
        self._pruner = Pruner()
        self._study = optuna.create_study(
            study_name=job.name if plan.fold is None else f"{job.name}, fold {plan.fold}",
            direction="minimize" if minimises(plan.select) else "maximize",
            # A resumed search must not repeat the random draws that it began with.
            sampler=_NewSettings(
                self._distributions, self._drawn, (plan.seeds[0] + len(self._drawn)) % 2**32
            ),
            pruner=self._pruner,
        )
        self._asked: dict[Trial, optuna.Trial] = {}
        self._reported: dict[Trial, int] = {}  # epochs
        self._pruned: dict[Trial, tuple[Location, list[str]]] = {}  # the file that says so, and the rivals
        self._failed: set[str] = set()

    def other_seeds(self, firsts: list[Trial]) -> list[Trial]:
        return [
            self._plan.trial(each.params, seed, each.baseline)
            for seed in self._plan.seeds[1:]
            for each in firsts
        ]

    def in_order(self, trials: list[Trial]) -> list[Trial]:
        """As the space lists them, or as they were drawn, each with its seeds. Baselines come last."""
        plan = self._plan
        listed = (self.first_seeds if plan.job.is_sampled else plan.examples) + plan.baselines
        places = {repr(trial.params): place for place, trial in enumerate(listed)}
        return sorted(
            trials, key=lambda each: (places[repr(each.params)], plan.seeds.index(each.settings.seed))
        )

    def upcoming(self) -> list[Trial]:
        """Those that are known by now."""
        return [*self._firsts_left, *self._others_left]

    def draws_left(self) -> int:
        options, drawn = self._options, len(self.first_seeds)
        limits = [] if options.trials is None else [options.trials - drawn]
        if self._minutes:
            # At the pace so far, and one for as long as there is any time left.
            share = self._seconds / (60 * self._minutes)
            at_pace = int(drawn * (1 / max(share, 0.01) - 1))
            limits.append(max(1, at_pace) if share < 1 or not drawn else 0)
        return int(min(min(limits, default=0), _size(self._plan.job.space) - drawn))

    def ask(self) -> Trial | None:
        """None if no trial is due now. Another may be, once a running one has ended."""
        self._started = self._started or time.monotonic()
        if not self._firsts_left and self.draws_left() > 0:
            asked = self._study.ask(self._distributions)
            self._drawn.append({key: asked.params[key] for key in self._distributions})
            self._save_draws()
            self.first_seeds.append(trial := self._plan.trial(self._drawn[-1], self._plan.seeds[0]))
        elif left := self._firsts_left or self._others_left:
            trial = left.popleft()
            searched = {} if trial.baseline else self._distributions
            self._study.enqueue_trial({key: trial.params[key] for key in searched})
            asked = self._study.ask(searched)
        else:
            return None
        facts: dict[str, Any] = {
            "key": trial.key,
            "seed": trial.settings.seed,
            "epochs": trial.settings.epochs,
        }
        if trial.baseline:
            facts["baseline"] = trial.params
        elif self._is_first_seed(trial) and trial.settings.epochs:  # a zero-shot model has no curve
            # One generator that starts slowly must not lose all its settings.
            facts["pruning_group"] = trial.settings.model
        for name, value in facts.items():
            asked.set_user_attr(name, value)
        if not self._plan.can_be_best(trial):
            asked.set_constraint("no_candidate", 1)
        self._asked[trial], self._reported[trial] = asked, 0
        return trial

    def report(self, trial: Trial, history: History) -> bool:
        """Takes a running trial's epochs so far, and returns whether it may go on."""
        self._add_curve(trial, history)
        if not (self._plan.may_be_pruned(trial) and self._asked[trial].should_prune()):
            return True
        running = self._study.get_trials(deepcopy=False)[self._asked[trial].number]
        rivals = sorted(each.user_attrs["key"] for each in self._pruner.rivals(self._study, running))
        pruning = {"version": _FORMAT, "rivals": rivals, "history": history}
        write_checked_json(trial.folder / "pruned" / f"{digest(rivals)}.json", pruning)
        return False

    def pruned_history(self, trial: Trial) -> History | None:
        """A pruned trial stays pruned in any study that holds the rivals it lost to, and in no other."""
        if self._plan.may_be_pruned(trial) and self._is_first_seed(trial) and not trial.is_trained:
            for file in filter(is_whole, (trial.folder / "pruned").children()):
                pruning = readable(read_checked_json(file), _FORMAT, file)
                if set(pruning["rivals"]) <= {each.key for each in self.first_seeds}:
                    self._pruned[trial] = file, pruning["rivals"]
                    return list(pruning["history"])
        return None

    def tell(self, trial: Trial, result: TrialResult) -> None:
        self._add_curve(trial, result.history)
        asked, _ = self._asked.pop(trial), self._reported.pop(trial)
        asked.set_user_attr("run_id", result.run_id)
        self._study.tell(asked, (result.objective or 0) if result.finished else None, _STATES[result.status])
        if result.finished and self.waits_for_first_seeds and self._is_first_seed(trial):
            self._others_left += self.other_seeds([trial])
        if self._plan.job.is_sampled and self._is_first_seed(trial) and not result.reused:
            self._save_draws()
        if result.status == "failed":
            self._failed.add(trial.key)
        if self._failed:
            self._resume_wrongly_pruned()

    def _resume_wrongly_pruned(self) -> None:
        """A leader that went on to diverge was no evidence."""
        for trial, (file, rivals) in list(self._pruned.items()):
            if trial not in self._asked and self._failed.intersection(rivals):
                remove_checked(file)
                del self._pruned[trial]
                self._firsts_left.append(trial)

    def save(self, storage: optuna.storages.BaseStorage) -> None:
        study = self._study
        saved = optuna.create_study(storage=storage, study_name=study.study_name, direction=study.direction)
        saved.add_trials(study.get_trials(deepcopy=False))

    def _is_first_seed(self, trial: Trial) -> bool:
        return trial.settings.seed == self._plan.seeds[0] and not trial.baseline

    def _add_curve(self, trial: Trial, history: History) -> None:
        for row in history[self._reported[trial] :]:
            self._asked[trial].report(row[trial.objective], int(row["epoch"]))
            self._reported[trial] += 1

    @property
    def _seconds(self) -> float:
        return float(self._seconds_before + (time.monotonic() - self._started if self._started else 0))

    def _save_draws(self) -> None:
        draws = {"version": _FORMAT, "points": self._drawn, "seconds": self._seconds}
        write_checked_json(self.draws_file, draws)


def optuna_database(searches: Iterable[Search]) -> bytes:
    """An SQLite file, which Optuna's plots and its dashboard open."""
    with tempfile.TemporaryDirectory() as scratch:
        storage = optuna.storages.RDBStorage(f"sqlite:///{quote(str(file := Path(scratch) / 'optuna.db'))}")
        for search in searches:
            search.save(storage)
        storage.engine.dispose()
        return file.read_bytes()


class _NewSettings(TPESampler):
    """Among listed values TPE likes to repeat itself. In place of a repeat, this draws at random."""

    def __init__(self, distributions: dict[str, BaseDistribution], drawn: list[Params], seed: int) -> None:
        super().__init__(seed=seed, constant_liar=True)
        self._space, self._known, self._at_random = distributions, drawn, RandomSampler(seed)

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return self._space

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        def at_random() -> Params:
            draw = self._at_random.sample_independent
            return {key: draw(study, trial, key, each) for key, each in search_space.items()}

        varied = {key: each for key, each in search_space.items() if not each.single()}
        params = at_random() | super().sample_relative(
            study, trial, varied
        )  # TPE's first ten draws are empty
        while params in self._known:
            params = at_random()
        return params


def _distribution(dimension: list[Value] | Range) -> BaseDistribution:
    if not isinstance(dimension, Range):
        return CategoricalDistribution(dimension)
    if isinstance(dimension.low, int):
        return IntDistribution(dimension.low, int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)


def _size(space: Space) -> float:
    def values(each: list[Value] | Range) -> float:
        if isinstance(each, Range):
            return each.high - each.low + 1 if isinstance(each.low, int) else math.inf
        return len(each)

    return math.prod(map(values, space.values()))
