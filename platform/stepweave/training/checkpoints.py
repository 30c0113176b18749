"""The state after an epoch, from which training goes on exactly as if it had never stopped.

No random state is stored: each epoch seeds itself from the seed, its number and the worker's rank.
"""

import json
from dataclasses import dataclass, field
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError

from stepweave.storage import Location
from stepweave.storage.versions import readable
from stepweave.training.trial import History

Tensors = dict[str, torch.Tensor]

_FORMAT = 1
_KEPT = 2  # the one before the newest is for when the newest is cut short


@dataclass
class State:
    model: torch.nn.Module
    optimizer: torch.optim.Optimizer
    history: History = field(default_factory=list)
    best_weights: Tensors = field(default_factory=dict)


def save_epoch(folder: Location, state: State) -> None:
    groups = {"model": state.model.state_dict(), "best": state.best_weights}
    groups |= {f"adam{index}": moments for index, moments in state.optimizer.state_dict()["state"].items()}
    write_tensors(folder / f"{len(state.history):05}.safetensors", groups, {"history": state.history})
    for old in folder.children()[:-_KEPT]:
        old.remove()


def newest_epoch(folder: Location) -> tuple[dict[str, Tensors], dict[str, Any]] | None:
    for file in reversed(folder.children()):
        try:
            return read_tensors(file)
        except (SafetensorError, FileNotFoundError):
            continue
    return None


def restore(state: State, groups: dict[str, Tensors], facts: dict[str, Any]) -> None:
    state.model.load_state_dict(groups["model"])
    moments = {
        int(name.removeprefix("adam")): each for name, each in groups.items() if name.startswith("adam")
    }
    state.optimizer.load_state_dict(state.optimizer.state_dict() | {"state": moments})
    state.history, state.best_weights = facts["history"], groups["best"]


def write_tensors(file: Location, groups: dict[str, Tensors], facts: dict[str, Any]) -> None:
    """Named groups of tensors and some JSON, in safetensors, which runs no code when it is opened."""
    tensors = {
        f"{group}/{name}": tensor.detach().to("cpu", copy=True).contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    file.write_bytes(
        safetensors.torch.save(tensors, {"stepweave": json.dumps({"version": _FORMAT, **facts})})
    )


def read_tensors(file: Location) -> tuple[dict[str, Tensors], dict[str, Any]]:
    data = file.read_bytes()
    groups: dict[str, Tensors] = {}
    for key, tensor in safetensors.torch.load(data).items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = tensor
    # The library reads metadata only from a local path. It is in the JSON header, whose length comes first.
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return groups, readable(json.loads(header["__metadata__"]["stepweave"]), _FORMAT, file)
