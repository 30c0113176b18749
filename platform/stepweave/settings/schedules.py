"""Settings that change as training goes on."""

import math

from stepweave.settings.schema import Settings
from stepweave.settings.values import ANNEAL

_TAU_START, _TAU_END = 5.0, 0.05


def hidden_by_epoch(settings: Settings) -> list[int]:
    """How many photos each epoch hides: `0-1-2-2` over 8 epochs is 0, 0, 1, 1, 2, 2, 2, 2."""
    counts = [int(count) for count in settings.infill.split("-")]
    return [counts[epoch * len(counts) // settings.epochs] for epoch in range(settings.epochs)]


def last_stage(settings: Settings) -> int:
    """The first epoch, counted from 1, that hides as many photos as all later ones."""
    hidden = hidden_by_epoch(settings)
    return 1 + max((at for at in range(1, len(hidden)) if hidden[at] != hidden[at - 1]), default=0)


def tau_at(settings: Settings, share_done: float) -> float:
    """The Gumbel temperature. Annealed, it falls by the same factor at every update."""
    if settings.tau == ANNEAL:
        return float(_TAU_START * (_TAU_END / _TAU_START) ** share_done)
    return float(settings.tau or 1.0)  # None where no tree is sampled


def lr_at(settings: Settings, update: int, updates: int) -> float:
    """For update 0 to `updates` − 1 of the whole training. None of them has a rate of 0."""
    rising = math.ceil(settings.warmup * updates)
    if update < rising:
        return settings.lr * (update + 1) / rising
    done = (update - rising) / (updates - rising)
    shares = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
    return settings.lr * shares[settings.lr_decay]
