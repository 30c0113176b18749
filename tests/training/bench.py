"""Runs the training loop in this process, on shards that were made once."""

from dataclasses import replace

import torch

from stepweave.settings.job import Job
from stepweave.settings.schema import Options
from stepweave.studies.experiment import finished_result
from stepweave.studies.outputs import Output, score
from stepweave.studies.recording import Recorder
from stepweave.tracking.tracker import Tracker
from stepweave.training.bundle import ModelBundle
from stepweave.training.data import WorkerRows
from stepweave.training.loop import train_and_predict
from stepweave.training.trial import TEST, VAL


class Listener:
    """Stops the training after `last_epoch`."""

    def __init__(self, last_epoch=None):
        self.last_epoch, self.progress, self.heard = last_epoch, [], []

    def advanced(self, epochs_done):
        self.progress.append(epochs_done)

    def may_go_on(self, history):
        self.heard.append(len(history))
        return len(history) != self.last_epoch


def shares_of(trial):
    return {split: WorkerRows(trial, split) for split in ("train", "val", "test")}


def in_training_without_chance(trial):
    """With no τ, neither trees nor words are sampled."""
    model = ModelBundle.untrained(trial).model.eval()
    model.training = True
    return model


def train(trial, views=(VAL, TEST), last_epoch=None):
    listener = Listener(last_epoch)
    train_and_predict(replace(trial, views=tuple(views)), shares_of(trial), torch.device("cpu"), listener)
    return listener


def score_trial(trial, view):
    return score(Output.of(trial, view))


def train_and_record(trial):
    """With its run, as a study leaves it."""
    train(trial)
    with Tracker(trial.prepared.workspace) as tracker:
        recorder = Recorder(tracker, Job("train", "train", Options(), {}, {}))
        return recorder.record(trial, finished_result(trial, reused=False))
