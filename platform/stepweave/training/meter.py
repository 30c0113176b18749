"""How fast an epoch goes, and what it takes."""

import resource
import sys
import time

import torch

from stepweave.training import team

_MEGABYTE = 2**20


class Meter:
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
        everyone = team.gather(own)
        return {f"speed/{name}": max(each[name] for each in everyone) for name in own}
