"""The training loop. It knows torch and nothing of Ray, so it runs and is tested in a plain process too."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Protocol

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel

from stepweave.errors import JobError
from stepweave.settings.schedules import hidden_by_epoch, tau_at
from stepweave.training import checkpoints, team, update
from stepweave.training.checkpoints import State
from stepweave.training.feed import Share, batch_sizes
from stepweave.training.labels import collator_for
from stepweave.training.meter import Meter
from stepweave.training.trial import History, Trial
from stepweave.training.validation import validate
from stepweave.training.writer import Writer
from stepweave_models.infill import hide_photos

_CHECK_EVERY = 20  # updates. Reading a number makes the host wait for a GPU.


class Watcher(Protocol):
    def advanced(self, epochs_done: float) -> None: ...

    def may_go_on(self, history: History) -> bool:
        """Called on every worker once for each epoch, those before a resume included."""


class Loop:
    def __init__(self, trial: Trial, writer: Writer, shares: Mapping[str, Share], watcher: Watcher) -> None:
        self.trial, self.settings, self.writer = trial, trial.settings, writer
        self.shares, self.watcher = shares, watcher
        self.collator = collator_for(trial)
        self.hidden = hidden_by_epoch(self.settings)
        self.state = State(writer.model, update.optimizer_for(writer.model, self.settings))
        self.replica = replicate(writer.model)

    def run(self) -> History | None:
        """Leaves the best epoch's weights in the model. Returns None if the watcher stopped it."""
        state, folder = self.state, self.trial.folder / "epochs"
        if saved := team.on_leader(lambda: checkpoints.newest_epoch(folder)):
            checkpoints.restore(state, *saved)
        if not all(self.watcher.may_go_on(state.history[: done + 1]) for done in range(len(state.history))):
            return None

        while (epoch := len(state.history)) < self.settings.epochs and not self._out_of_patience():
            started = time.perf_counter()
            row = {"epoch": epoch + 1, "hidden": self.hidden[epoch], **self._train_epoch(epoch)}
            row |= validate(self.trial, self.writer, self.collator, self.shares["val"])
            _refuse_divergence(sum(row.values()), epoch)
            state.history.append(row | {"seconds": time.perf_counter() - started})
            if self.trial.best(state.history) is state.history[-1]:
                state.best_weights = {name: value.clone() for name, value in state.model.state_dict().items()}
            if team.rank() == 0:
                checkpoints.save_epoch(folder, state)
            if not self.watcher.may_go_on(state.history):
                return None

        state.model.load_state_dict(state.best_weights)
        return state.history

    def _train_epoch(self, epoch: int) -> dict[str, float]:
        settings = self.settings
        # Three streams, so that trials which differ only in what they hide see the same batches.
        order, noise, hiding = (
            np.random.SeedSequence([settings.seed, epoch, team.rank()]).generate_state(3).tolist()
        )
        torch.manual_seed(noise)
        lots = torch.Generator().manual_seed(hiding)
        rows_in_all = self.trial.prepared.snapshot.splits["train"].size
        sizes = batch_sizes(rows_in_all, settings.batch_size, team.rank(), team.size())
        sums: dict[str, torch.Tensor] = defaultdict(lambda: torch.zeros(2, device=self.writer.device))
        visits = torch.zeros(rows_in_all, dtype=torch.int32)

        self.replica.train()
        meter = Meter(self.writer.device)
        for number, rows in enumerate(self.shares["train"].shuffled(sizes, np.random.default_rng(order))):
            if rows:
                visits[[row["source"] for row in rows]] += 1
                on_host = hide_photos(self.collator.with_targets(rows), self.hidden[epoch], lots)
                batch = on_host.to(self.writer.device)
            meter.has_data()
            tau = tau_at(settings, (epoch + number / len(sizes)) / settings.epochs)
            for name, loss in update.backward(self.replica, batch, settings, tau, counts=bool(rows)).items():
                sums[name] += torch.stack([loss.total, loss.count])
            norm = update.step(self.replica, self.state.optimizer)
            if number % _CHECK_EVERY == 0:
                _refuse_divergence(norm.item(), epoch)
                self.watcher.advanced(epoch + number / len(sizes))
            meter.wants_data()
        if not (team.total(visits.to(self.writer.device)) == 1).all():
            raise JobError("the workers did not see each training procedure once. Delete workspace/prepared.")
        losses = {f"train/{name}": (total / count).item() for name, (total, count) in sums.items() if count}
        return losses | meter.figures(tokens=sums["text"][1].item())

    def _out_of_patience(self) -> bool:
        """Patience runs only in the schedule's last stage: else `0-1-2-2` could end with none hidden."""
        history = self.state.history
        if self.settings.patience is None or not history:
            return False
        last_change = max(
            (e for e in range(1, len(self.hidden)) if self.hidden[e] != self.hidden[e - 1]), default=0
        )
        return len(history) - max(self.trial.best(history)["epoch"], last_change) >= self.settings.patience


def replicate(model: torch.nn.Module) -> torch.nn.Module:
    if team.size() == 1:
        return model
    # The buffers are frozen, and one of them may be the whole retrieval bank.
    return DistributedDataParallel(model, find_unused_parameters=True, broadcast_buffers=False)


def _refuse_divergence(figure: float, epoch: int) -> None:
    if not math.isfinite(figure):
        raise JobError(f"the loss became NaN or infinite in epoch {epoch + 1}. Try a lower lr.")
