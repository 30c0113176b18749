"""Times rivals in turn, so that whatever else the machine does falls on them alike."""

import time
from dataclasses import dataclass
from statistics import median

import torch


@dataclass(frozen=True)
class Row:
    work: str
    baseline: list  # seconds
    ours: list
    target: str
    check: str  # how far the two sides' results agree

    def __str__(self):
        ratio = f"{median(self.baseline) / median(self.ours):.2f}×"
        cells = [self.work, _spread(self.baseline), _spread(self.ours), ratio, self.target, self.check]
        return f"| {' | '.join(cells)} |"


HEADER = "| Work | Baseline, s | Ours, s | Speed | Target | Agreement |\n|---|---|---|---|---|---|"


def in_turn(*rivals, rounds=5, warm_up=True):
    """Each rival's seconds in each round."""
    seconds = [[_timed(rival) for rival in rivals] for _ in range(rounds + warm_up)]
    return [list(each) for each in zip(*seconds[warm_up:], strict=True)]


def has_bf16(device):
    return (
        torch.cuda.is_bf16_supported()
        if device.type == "cuda"
        else torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def _timed(work):
    started = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def _spread(seconds):
    if not seconds[1:]:
        return f"{seconds[0]:.3g}"
    return f"{median(seconds):.3g} ({min(seconds):.3g}–{max(seconds):.3g})"
