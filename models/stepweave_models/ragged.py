"""The real entries of a padded tensor.

Indexing by a mask makes the host wait for a GPU, as the result's size is unknown until then. So all that
depends on lengths is worked out here, on the host, and only indices travel.

R sequences, N positions of all sequences laid end to end, P the same with the spans' padding,
T times of a span, D and H widths.
"""

import math
from functools import cached_property

import torch
from torch import Tensor, nn

MOST_SPANS = 6
SHORTEST_SPAN = 10


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """From the host, which goes on meanwhile."""
    is_needed = device.type == "cuda" and tensor.device.type == "cpu"
    return (tensor.pin_memory() if is_needed else tensor).to(device, non_blocking=is_needed)


class Ragged:
    """`mask` is on the host. Its last axis runs along a sequence, and the others number the sequences."""

    def __init__(self, mask: Tensor, device: torch.device) -> None:
        self.mask, self._device = mask, device
        self.places_N = send(mask.flatten().nonzero()[:, 0], device)

    @property
    def sequences_N(self) -> Tensor:
        return self.places_N // self.mask.shape[-1]

    def take(self, padded: Tensor) -> Tensor:
        """`padded[mask]`."""
        return padded.flatten(0, self.mask.ndim - 1).index_select(0, self.places_N)

    def pad(self, values_ND: Tensor) -> Tensor:
        """The inverse of `take`, with zeros elsewhere."""
        zeros = values_ND.new_zeros(self.mask.numel(), values_ND.shape[-1])
        return zeros.index_copy(0, self.places_N, values_ND).view(*self.mask.shape, -1)

    def joined(self) -> "Ragged":
        """With the sequences of each row, such as a procedure's steps, as one."""
        return Ragged(self.mask.flatten(1), self._device)

    @cached_property
    def packing(self) -> "Packing":
        return Packing(self.mask.sum(-1).flatten(), self._device)


class Packing:
    """Cuts time into a few spans. Each is a dense block of only those sequences that reach it.

    torch's PackedSequence would skip the last of the padding, but on a CPU it forgoes the fused LSTM kernel,
    and its backward pass takes time quadratic in the length. On a GPU, each block is one call of cuDNN.
    """

    def __init__(self, lengths_R: Tensor, device: torch.device) -> None:
        firsts_R = lengths_R.cumsum(0) - lengths_R
        lengths_R, order_R = lengths_R.sort(descending=True, stable=True)
        longest = int(lengths_R[0])
        self._shapes: list[tuple[int, int]] = []
        forwards, backwards, real = [], [], []
        span = max(SHORTEST_SPAN, math.ceil(longest / MOST_SPANS))
        for times_T1 in torch.arange(longest)[:, None].split(span):
            live = int((lengths_R > times_T1[0]).sum())
            firsts, lasts = firsts_R[order_R[:live]], lengths_R[:live] - 1
            times_TR = times_T1.minimum(lasts)  # padding repeats the end, and what it yields is dropped
            self._shapes.append((len(times_T1), live))
            forwards.append((firsts + times_TR).flatten())
            backwards.append((firsts + lasts - times_TR).flatten())
            real.append((times_T1 <= lasts).flatten())
        real_N = torch.cat(real).nonzero()[:, 0]
        self._order_R = send(order_R, device)
        self._routes = [  # into the blocks and out again, for each direction
            (send(places_P, device), send(real_N[places_P[real_N].argsort()], device))
            for places_P in (torch.cat(forwards), torch.cat(backwards))
        ]

    def run(
        self, rnn: nn.Module, inputs_ND: Tensor, start_RH: Tensor | None = None, *, backwards: bool = False
    ) -> Tensor:
        """The outputs (N, H) of a one-way `rnn`, in the order of its inputs."""
        if inputs_ND.is_cuda and torch.is_autocast_enabled("cuda"):
            # Autocast would run cuDNN's RNNs in fp16 even if asked for bf16, and gradients would underflow.
            with torch.autocast("cuda", enabled=False):
                return self.run(rnn, inputs_ND.float(), start_RH, backwards=backwards)
        if inputs_ND.is_cpu and torch.is_autocast_enabled("cpu"):  # the kernel is picked by the input's type
            inputs_ND = inputs_ND.to(torch.get_autocast_dtype("cpu"))
        is_lstm = isinstance(rnn, nn.LSTM)
        state = []
        if start_RH is not None:
            start_1RH = start_RH.index_select(0, self._order_R)[None].to(inputs_ND.dtype)
            state = [start_1RH, torch.zeros_like(start_1RH)] if is_lstm else [start_1RH]
        places_P, back_N = self._routes[backwards]
        blocks = inputs_ND.index_select(0, places_P).split([times * live for times, live in self._shapes])
        outputs = []
        for block, (times, live) in zip(blocks, self._shapes, strict=True):
            state = [part[:, :live] for part in state]
            outputs_TRH, last = rnn(
                block.view(times, live, -1), (state if is_lstm else state[0]) if state else None
            )
            state = list(last) if is_lstm else [last]
            outputs.append(outputs_TRH.flatten(0, 1))
        return torch.cat(outputs).index_select(0, back_N)
