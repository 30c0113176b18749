"""Optuna proposes the first seed of each setting: a grid's points in turn, or TPE's draws within a budget."""

import math
import time

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from stepweave.digests import digest
from stepweave.settings.space import Range, grid_size, space_to_json
from stepweave.settings.values import Value
from stepweave.storage.versions import readable
from stepweave.studies.design import Design
from stepweave.studies.slots import Params, Slot

_FORMAT = 1
_REDRAWS = 500  # after so many draws of known settings in a row, the space counts as used up


class Proposals:
    """An agenda. Draws are stored as they are made, so the same command meets the same settings again."""

    def __init__(self, design: Design) -> None:
        self._design, job = design, design.job
        self._distributions = {key: _distribution(each) for key, each in job.space.items()}
        first = design.probes[0].trial
        self._file = first.prepared.workspace.proposals(
            digest(space_to_json(job.space), [probe.trial.key for probe in design.probes], job.options.prune)
        )
        is_resumed = job.is_sampled and self._file.exists()
        stored = readable(self._file.read_json(), _FORMAT, self._file) if is_resumed else {}
        self._drawn: list[Params] = stored.get("points", [])
        self._seconds_before = stored.get("seconds", 0.0)
        self._started: float | None = None  # when the first slot was handed out, after the preparation
        points = self._drawn[: job.options.trials] if job.is_sampled else design.grid()
        self.slots = [design.slot(params, design.seeds[0]) for params in points]
        self._handed_out = 0
        self._asked: dict[Slot, optuna.Trial] = {}

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        # A resumed search must not repeat the random draws that it began with.
        seed = (design.seeds[0] + len(self._drawn)) % 2**32
        self._samplers = (
            optuna.samplers.TPESampler(seed=seed, constant_liar=True),
            optuna.samplers.RandomSampler(seed=seed),
        )
        self._study = optuna.create_study(
            direction="minimize" if first.settings.select == "loss" else "maximize"
        )

    def next(self) -> Slot | None:
        self._started = self._started or time.monotonic()
        if self._handed_out < len(self.slots):
            slot = self.slots[self._handed_out]
            self._study.enqueue_trial(slot.params)
            self._asked[slot] = self._study.ask(self._distributions)
        elif not (self.draws_left() and self._draw()):
            return None
        self._handed_out += 1
        return self.slots[self._handed_out - 1]

    def tell(self, slot: Slot) -> None:
        asked = self._asked.pop(slot)
        if slot.outcome.status == "failed" or slot.objective is None or not self._design.competes(slot):
            self._study.tell(asked, state=TrialState.FAIL)
        elif slot.finished:
            self._study.tell(asked, slot.objective)
        else:
            asked.report(slot.objective, step=len(slot.outcome.history))
            self._study.tell(asked, state=TrialState.PRUNED)
        if self._design.job.is_sampled and not slot.outcome.reused:
            self._save()

    def expected(self) -> tuple[list[Slot], int]:
        return self.slots[self._handed_out :], self.draws_left()

    def draws_left(self) -> int:
        options = self._design.job.options
        limits = [] if options.trials is None else [options.trials - len(self.slots)]
        if limits and (size := grid_size(self._design.job.space)) < math.inf:
            limits.append(int(size) - len(self.slots))
        if options.minutes is not None:
            # At the pace so far, and one for as long as there is any time left.
            share = self._seconds / (60 * options.minutes)
            at_pace = int(len(self.slots) * (1 / max(share, 0.01) - 1))
            limits.append(max(1, at_pace) if share < 1 or not self.slots else 0)
        return min(limits, default=0)

    def _draw(self) -> bool:
        for attempt in range(_REDRAWS):
            # Among choices TPE likes to repeat itself, so a repeat is followed by random draws.
            self._study.sampler = self._samplers[attempt > 0]
            asked = self._study.ask(self._distributions)
            if (params := {key: asked.params[key] for key in self._distributions}) not in self._drawn:
                self.slots.append(self._design.slot(params, self._design.seeds[0]))
                self._asked[self.slots[-1]] = asked
                self._drawn.append(params)
                self._save()
                return True
            self._study.tell(asked, state=TrialState.FAIL)
        return False

    @property
    def _seconds(self) -> float:
        return float(self._seconds_before + (time.monotonic() - self._started if self._started else 0))

    def _save(self) -> None:
        self._file.write_json({"version": _FORMAT, "points": self._drawn, "seconds": self._seconds})


def _distribution(dimension: list[Value] | Range) -> BaseDistribution:
    if not isinstance(dimension, Range):
        return CategoricalDistribution(dimension)
    if isinstance(dimension.low, int):
        return IntDistribution(dimension.low, int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)
