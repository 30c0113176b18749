"""Runs the training loop in this process, on shards that Ray Data made once."""

import torch

from stepweave.studies.scoring import score_trial
from stepweave.studies.slots import Outcome, Slot
from stepweave.studies.trial_runs import TrialRuns
from stepweave.training.feed import Piece, Share, deal
from stepweave.training.trial import TEST, VAL
from stepweave.training.work import work


class Watcher:
    """Stops the training after `last_epoch`."""

    def __init__(self, last_epoch=None):
        self.last_epoch, self.progress, self.heard = last_epoch, [], []

    def advanced(self, epochs_done):
        self.progress.append(epochs_done)

    def may_go_on(self, history):
        self.heard.append(len(history))
        return len(history) != self.last_epoch


def stream(pieces):
    return map(Piece.read, pieces)


def shares_of(trial):
    return {split: Share(deal(trial.prepared, split, 0, 1), stream) for split in ("train", "val", "test")}


def train(trial, views=(VAL, TEST), last_epoch=None):
    watcher = Watcher(last_epoch)
    work(trial, views, shares_of(trial), torch.device("cpu"), watcher)
    return watcher


def train_and_record(trial, tracker):
    """With its run in MLflow, as a job leaves it."""
    runs, slot = TrialRuns(tracker, [TEST]), Slot(trial)
    runs.start(slot)
    train(trial)
    slot.outcome = Outcome("finished", trial.result()["history"], scores={"test": score_trial(trial, TEST)})
    runs.record(slot)
    return slot
