"""From a study's slots to its best setting, and to the record that its report is made from."""

from collections.abc import Sequence
from itertools import chain
from statistics import fmean
from typing import Any

from stepweave.reports.record import StudyRecord, TrialRecord
from stepweave.settings.defaults import has_tree, writes_text
from stepweave.settings.space import space_to_json
from stepweave.studies.design import Design
from stepweave.studies.samples import draw_samples
from stepweave.studies.scoring import Floors, score_floors
from stepweave.studies.slots import Slot
from stepweave.studies.trial_runs import versions
from stepweave.training.trial import View


def best_slot(design: Design, slots: Sequence[Slot]) -> Slot | None:
    """The first seed of the setting with the best validation mean. One that lost a seed ranks behind."""
    by_setting: dict[str, list[Slot]] = {}
    for slot in slots:
        if slot.finished and design.competes(slot):
            by_setting.setdefault(repr(slot.params), []).append(slot)

    def rank(seeds: list[Slot]) -> tuple[int, float]:
        mean = fmean(slot.kept[slot.trial.objective] for slot in seeds)
        return -len(seeds), mean if seeds[0].trial.settings.select == "loss" else -mean

    return min(by_setting.values(), key=rank)[0] if by_setting else None


def conclude(
    design: Design, slots: Sequence[Slot], views: Sequence[View], run_id: str, notes: list[str]
) -> StudyRecord:
    job, best = design.job, best_slot(design, slots)
    shown = (best or design.probes[0]).trial
    # Settings that differ only in what the model ignores are one row.
    rows = {(repr(slot.effective_params), slot.trial.settings.seed): slot for slot in reversed(slots)}
    each_trial = [slot.trial.settings.flat() for slot in slots if not slot.baseline]
    values: dict[str, set[Any]] = {
        key: {each.get(key) for each in each_trial} - {None} for key in chain(*each_trial)
    }
    return StudyRecord(
        name=job.name,
        run_id=run_id,
        corpus=shown.prepared.snapshot.summary(),
        settings={
            key: min(found)
            for key, found in values.items()
            if len(found) == 1 and key not in (*job.space, "seed")
        },
        space=space_to_json(job.space),
        seeds=list(design.seeds),
        select=shown.settings.select,
        best=best.effective_params if best else None,
        trials=[_trial_record(slot) for slot in sorted(rows.values(), key=slots.index)],
        floors=score_floors(shown, views) | _chain([best, *slots] if best else slots, views),
        samples=draw_samples(best.trial) if best and writes_text(best.trial.settings) else [],
        notes=notes,
        versions=versions(),
        sampled=job.is_sampled,
    )


def _chain(slots: Sequence[Slot], views: Sequence[View]) -> Floors:
    """Against the tree models' own truth: the best setting may have no tree, and so ignore `trees`."""
    trial = next((slot.trial for slot in slots if has_tree(slot.trial.settings)), None)
    floors = score_floors(trial, views) if trial else {}
    return {name: floor for name, floor in floors.items() if name == "chain"}


def _trial_record(slot: Slot) -> TrialRecord:
    outcome, kept = slot.outcome, slot.kept
    return TrialRecord(
        params=slot.effective_params,
        seed=slot.trial.settings.seed,
        run_id=slot.run_id,
        status=outcome.status,
        reused=outcome.reused,
        cause=outcome.cause,
        baseline=slot.baseline,
        parameters=outcome.parameters,
        history=outcome.history,
        kept_epoch=int(kept["epoch"]) if slot.finished else None,
        val_loss=kept["val/loss"] if slot.finished else None,
        objective=None if outcome.status == "failed" else slot.objective,
        scores=outcome.scores,
    )
