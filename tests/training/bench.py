"""Runs the training loop in this process, on shards that were made once."""

from dataclasses import replace

import torch

from stepweave.settings.job import Job
from stepweave.settings.schema import Options
from stepweave.studies.record import Recorder
from stepweave.studies.results import TrialResult
from stepweave.studies.scoring import Output, score
from stepweave.training.data import Share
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
    return {split: Share(trial, split) for split in ("train", "val", "test")}


def train(trial, views=(VAL, TEST), last_epoch=None):
    listener = Listener(last_epoch)
    train_and_predict(replace(trial, views=tuple(views)), shares_of(trial), torch.device("cpu"), listener)
    return listener


def score_trial(trial, view):
    return score(Output.of(trial, view))


def train_and_record(trial, tracker):
    """With its run in MLflow, as a job leaves it."""
    recorder = Recorder(tracker, Job("train", "train", Options(), {}, {}))
    recorder.open(trial)
    train(trial)
    recorder.record(result := TrialResult.of_predicted(trial, reused=False))
    return result
