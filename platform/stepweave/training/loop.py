"""What a worker does for a trial: epochs, updates and validation, in plain torch. It knows nothing of Ray."""

import math
import resource
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Protocol

import torch

from stepweave.errors import InputError, JobError
from stepweave.evaluation.scoring import score_predictions
from stepweave.features.collate import Collator
from stepweave.features.rows import Row
from stepweave.plugins import is_from_a_plugin, where_and_why
from stepweave.settings.defaults import has_tower, writes_text
from stepweave.settings.schedules import hidden_by_epoch, last_stage, lr_at, tau_at
from stepweave.settings.schema import Settings
from stepweave.training import checkpoint, distributed
from stepweave.training.bundle import ModelBundle, save_finished
from stepweave.training.checkpoint import State
from stepweave.training.data import EpochSeeds, WorkerRows, batch_sizes, labeled_sources
from stepweave.training.predict import fitted_writer, predict, write_missing_predictions
from stepweave.training.trial import History, Trial
from stepweave.training.update import apply_gradient, backward, counts_of_all, optimizer_for, replicate
from stepweave.training.writer import BATCH_SIZE
from stepweave_models.config import GENERATORS
from stepweave_models.infill import hide_photos
from stepweave_models.layers import forbid_tf32

_CHECK_EVERY = 20  # updates. Reading a number makes the host wait for a GPU.
_MEGABYTE = 2**20


class PluginError(JobError):
    """Unlike other errors of a job, only one of the workers may meet it."""


class Listener(Protocol):
    def advanced(self, epochs_done: float) -> None: ...

    def may_go_on(self, history: History) -> bool:
        """Called on every worker after each epoch, and on a resume."""


def train_and_predict(
    trial: Trial, shares: Mapping[str, WorkerRows], device: torch.device, listener: Listener
) -> None:
    """Does whatever the workspace lacks of the trial, unless the listener stops it."""
    trial.use_plugins()
    forbid_tf32()
    try:
        if distributed.from_rank_zero(trial.is_trained):
            write_missing_predictions(trial, shares, device)
        elif bundle := _train(trial, shares, device, listener):
            if not trial.prepared.language_model:  # only a pretrained model is too large to be built again
                bundle = None
            write_missing_predictions(trial, shares, device, bundle)
    except (InputError, JobError, OSError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        # A lost worker shows as a RuntimeError outside the plugin, and is worth a retry.
        is_mistake = is_from_a_plugin(error) or isinstance(error, ValueError | TypeError | LookupError)
        if not (is_mistake and GENERATORS[trial.settings.model].paper == "plugin"):
            raise
        traceback.print_exc()  # for Ray's log
        raise PluginError(f"the plugin of model={trial.settings.model}{where_and_why(error)}") from error


def _train(
    trial: Trial, shares: Mapping[str, WorkerRows], device: torch.device, listener: Listener
) -> ModelBundle | None:
    """Returns the model, if it got to the end."""
    distributed.on_rank_zero(trial.forget_lost_model)
    bundle = ModelBundle.untrained(trial)
    bundle.model.to(device)
    if trial.settings.epochs:
        history = Loop(trial, bundle, shares, listener).run()
    else:
        history = _zero_shot(trial, bundle, shares["val"])
    if history and distributed.rank() == 0:
        save_finished(trial, bundle, history)
    return bundle if history else None


def _zero_shot(trial: Trial, bundle: ModelBundle, share: WorkerRows) -> History:
    """The history has one row, for epoch 0."""
    started = time.perf_counter()
    figures = validate(trial, bundle, collator_for(trial), share)
    return [{"epoch": 0, "hidden": 0, **figures, "seconds": time.perf_counter() - started}]


class Loop:
    def __init__(
        self, trial: Trial, bundle: ModelBundle, shares: Mapping[str, WorkerRows], listener: Listener
    ) -> None:
        self.trial, self.settings, self.bundle = trial, trial.settings, bundle
        self.shares, self.listener = shares, listener
        self.collator = collator_for(trial)
        self.hidden = hidden_by_epoch(self.settings)
        self.state = State(bundle.model, optimizer_for(bundle.model, self.settings))
        # A plugin's optimiser may give its groups different rates, which the schedule scales alike.
        self.lr_factors = [group["lr"] / self.settings.lr for group in self.state.optimizer.param_groups]
        self.replica = replicate(bundle.model)

    def run(self) -> History | None:
        """Leaves the best epoch's weights in the model. Returns None if the listener stopped it."""
        state, folder = self.state, self.trial.checkpoints
        if saved := distributed.on_rank_zero(lambda: checkpoint.newest_epoch(folder)):
            checkpoint.restore(state, *saved)
            state.kept_epoch = self.trial.kept_epoch(saved[1])
            if not self.listener.may_go_on(state.history):
                return None

        while (epoch := len(state.history)) < self.settings.epochs and not self._out_of_patience():
            started = time.perf_counter()
            row = {"epoch": epoch + 1, "hidden": self.hidden[epoch], **self._train_epoch(epoch)}
            row |= validate(self.trial, self.bundle, self.collator, self.shares["val"])
            _refuse_divergence(sum(row.values()), epoch, self.trial.settings)
            state.history.append(row | {"seconds": time.perf_counter() - started})
            if self.trial.best(state.history) is state.history[-1]:
                state.kept_epoch = epoch + 1
                state.best_weights = {name: value.clone() for name, value in state.model.state_dict().items()}
            if distributed.rank() == 0:
                checkpoint.save_epoch(folder, state)
            if not self.listener.may_go_on(state.history):
                return None

        state.model.load_state_dict(state.best_weights)
        return state.history

    def _train_epoch(self, epoch: int) -> dict[str, float]:
        settings = self.settings
        seeds = EpochSeeds.of(settings.seed, epoch, distributed.rank())
        torch.manual_seed(seeds.noise)
        hiding = torch.Generator().manual_seed(seeds.hiding)
        rows_in_all = self.trial.prepared.snapshot.splits["train"].size
        sizes = batch_sizes(rows_in_all, settings.batch_size, distributed.rank(), distributed.size())
        sums: dict[str, torch.Tensor] = defaultdict(lambda: torch.zeros(2, device=self.bundle.device))
        visits = torch.zeros(rows_in_all, dtype=torch.int32)

        self.replica.train()
        meter = Meter(self.bundle.device)
        batches, updates = (
            self.shares["train"].shuffled(sizes, epoch),
            math.ceil(len(sizes) / settings.accumulate),
        )
        for number in range(updates):
            parts = []
            for rows in islice(batches, settings.accumulate):
                if rows:
                    visits[[row["source"] for row in rows]] += 1
                    on_host = hide_photos(self.collator.with_targets(rows), self.hidden[epoch], hiding)
                    batch = on_host.to(self.bundle.device)
                parts.append((batch, bool(rows)))
            meter.has_data()
            tau = tau_at(settings, (epoch + number / updates) / settings.epochs)
            totals = counts_of_all(self.bundle.model, parts) if parts[1:] else None
            for part, counts in parts:
                for name, loss in backward(self.replica, part, settings, tau, counts, totals).items():
                    sums[name] += torch.stack([loss.total, loss.count])
            for group, factor in zip(self.state.optimizer.param_groups, self.lr_factors, strict=True):
                group["lr"] = factor * lr_at(settings, epoch * updates + number, settings.epochs * updates)
            norm = apply_gradient(self.replica, self.state.optimizer, settings.clip)
            if number % _CHECK_EVERY == 0:
                _refuse_divergence(norm.item(), epoch, settings)
            self.listener.advanced(epoch + number / updates)
            meter.wants_data()
        next(batches, None)  # its last check is that no row is left
        if not (distributed.total(visits.to(self.bundle.device)) == 1).all():
            raise JobError("the workers did not see each training procedure once. Delete workspace/prepared.")
        losses = {f"train/{name}": (total / count).item() for name, (total, count) in sums.items() if count}
        return losses | meter.figures(tokens=sums["text"][1].item())

    def _out_of_patience(self) -> bool:
        """Patience runs only in the schedule's last stage: else `0-1-2-2` could end with none hidden."""
        history = self.state.history
        if self.settings.patience is None or not history:
            return False
        since = max(self.state.kept_epoch, last_stage(self.settings))
        return len(history) - since >= self.settings.patience


def collator_for(trial: Trial) -> Collator:
    """`labeled_ratio` thins out the training trees. Validation and test trees stay whole."""
    kept, settings = labeled_sources(trial), trial.settings

    def is_labeled(row: Row) -> bool:
        return row["source"] in kept if row["source"] >= 0 else row["tree_kind"] in trial.tree_kinds["val"]

    return Collator(trial.prepared.vocabulary().size, settings.max_steps, is_labeled, bool(settings.copy))


def _refuse_divergence(figure: float, epoch: int, settings: Settings) -> None:
    if math.isfinite(figure):
        return
    weights = [
        name for name in ("lambda_tc", "lambda_t2i", "lambda_s2i") if (getattr(settings, name) or 0) > 1e3
    ]
    if isinstance(settings.tau, float) and settings.tau < 1e-4 and settings.lr <= 0.1:
        way_out = f"The gradient is divided by tau={settings.tau:g}. Give a higher tau, such as 0.005."
    else:
        way_out = f"Try a lower {weights[0] if weights else 'lr'}."
    raise JobError(f"the loss became NaN or infinite in epoch {epoch + 1}. {way_out}")


def validate(trial: Trial, bundle: ModelBundle, collator: Collator, share: WorkerRows) -> dict[str, float]:
    """Nothing but these figures ever steers training."""
    settings = trial.settings
    batches = share.in_order(settings.batch_size if has_tower(settings) else BATCH_SIZE)
    figures = {
        "val/loss": _validation_loss(bundle, collator, batches, "text" if writes_text(settings) else "tree")
    }
    if trial.settings.select != "loss":
        figures[trial.objective] = _selected_score(trial, bundle, share)
    return figures


@torch.no_grad()
def _validation_loss(
    bundle: ModelBundle, collator: Collator, batches: Iterable[list[Row]], name: str
) -> float:
    """Per token, or per link, with no photo hidden."""
    bundle.model.eval()
    sums = torch.zeros(2, dtype=torch.float64, device=bundle.device)
    for rows in batches:
        loss = bundle.model(collator.with_targets(rows).to(bundle.device))[name]
        sums += torch.stack([loss.total.double(), loss.count.double()])
    total, count = distributed.total(sums).tolist()
    if not count:
        raise JobError("no validation procedure has a link to predict. Give one with several steps a tree.")
    return float(total / count)


def _selected_score(trial: Trial, bundle: ModelBundle, share: WorkerRows) -> float:
    metric = trial.settings.select
    predictions = predict(fitted_writer(trial, bundle), share)
    options = trial.score_options("val", (metric,))
    materials = trial.prepared.known_materials()
    scores = distributed.on_rank_zero(
        lambda: score_predictions(predictions, trial.truths("val"), options, materials, trial.photos("val"))
    )
    if metric not in scores.values:
        raise JobError(
            f"select is {metric}, which cannot be computed: {scores.absent.get(metric, 'it does not apply')}"
        )
    return scores.values[metric]


class Meter:
    """How fast an epoch goes, and what it takes."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._waited = device, 0.0
        self._started = self._asked = time.perf_counter()

    def wants_data(self) -> None:
        self._asked = time.perf_counter()

    def has_data(self) -> None:
        self._waited += time.perf_counter() - self._asked

    def figures(self, tokens: float) -> dict[str, float]:
        """`tokens` are those of all workers. The other figures are the worst worker's."""
        seconds = time.perf_counter() - self._started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        own = {"data_wait_share": self._waited / seconds, "peak_memory_mb": peak / _MEGABYTE}
        if self._device.type == "cuda":
            own["peak_gpu_memory_mb"] = torch.cuda.max_memory_allocated(self._device) / _MEGABYTE
        if tokens:
            own["tokens_per_second"] = tokens / seconds
        everyone = distributed.gather(own)
        return {f"speed/{name}": max(each[name] for each in everyone) for name in own}
