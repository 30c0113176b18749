"""The checkpoint after an epoch, and the file format that the finished model shares with it.

Training goes on from a checkpoint exactly as if it had never stopped. No random state is stored: each epoch
seeds itself from the seed, its number and the worker's rank.
"""

import io
import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError

from stepweave.errors import JobError
from stepweave.storage import DamagedFile, Location
from stepweave.storage.integrity import (
    is_whole,
    read_checked,
    readable,
    remove_checked,
    safetensors_header,
    write_checked,
)

Tensors = dict[str, torch.Tensor]

_FORMAT = 1
_KEPT = 2  # the one before the newest is for when the newest is cut short


@dataclass
class State:
    model: torch.nn.Module
    optimizer: torch.optim.Optimizer
    history: list[dict[str, float]] = field(default_factory=list)
    best_weights: Tensors = field(default_factory=dict)
    kept_epoch: int = 0  # whose weights those are


def save_epoch(folder: Location, state: State) -> None:
    groups = {"model": state.model.state_dict(), "best": state.best_weights}
    optimizer = state.optimizer.state_dict()  # its tensors go beside the weights, and the rest into the JSON
    plain = {}
    for index, kept in optimizer["state"].items():
        groups[f"adam{index}"] = {name: each for name, each in kept.items() if torch.is_tensor(each)}
        plain[index] = {name: each for name, each in kept.items() if not torch.is_tensor(each)}
    facts = {
        "history": state.history,
        "kept_epoch": state.kept_epoch,
        "optimizer": optimizer | {"state": plain},
    }
    try:
        json.dumps(facts)
    except TypeError:
        raise JobError(
            f"a checkpoint cannot hold the state of {type(state.optimizer).__name__}. Choose an optimiser "
            "that keeps only tensors and numbers for each weight, and only numbers for each group."
        ) from None
    write_tensors(folder / f"{len(state.history):05}.safetensors", groups, facts)
    for file in folder.children():
        if file.name < f"{len(state.history) - _KEPT + 1:05}":
            remove_checked(file)


def newest_epoch(folder: Location) -> tuple[dict[str, Tensors], dict[str, Any]] | None:
    for file in filter(is_whole, reversed(folder.children())):
        with suppress(SafetensorError, DamagedFile, FileNotFoundError):  # a second job may have removed it
            return read_tensors(file)
    return None


def restore(state: State, groups: dict[str, Tensors], facts: dict[str, Any]) -> None:
    state.model.load_state_dict(groups["model"])
    moments = {
        int(name.removeprefix("adam")): each for name, each in groups.items() if name.startswith("adam")
    }
    optimizer = state.optimizer.state_dict() | facts.get("optimizer", {})
    for index, plain in optimizer["state"].items():
        moments[int(index)] = moments.get(int(index), {}) | plain
    state.optimizer.load_state_dict(optimizer | {"state": moments})
    state.history, state.best_weights = facts["history"], groups["best"]


def write_tensors(file: Location, groups: dict[str, Tensors], facts: dict[str, Any]) -> None:
    """Named groups of tensors and some JSON, in safetensors, which runs no code when it is opened."""
    tensors = {
        f"{group}/{name}": tensor.detach().to("cpu", copy=True).contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    header = {"stepweave": json.dumps({"version": _FORMAT, **facts})}
    write_checked(file, safetensors.torch.save(tensors, header))


def read_tensors(file: Location) -> tuple[dict[str, Tensors], dict[str, Any]]:
    data = read_checked(file)
    groups: dict[str, Tensors] = {}
    for key, tensor in safetensors.torch.load(data).items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = tensor
    _, header = safetensors_header(io.BytesIO(data))
    return groups, readable(json.loads(header["__metadata__"]["stepweave"]), _FORMAT, file)
