"""Which nodes there are, and how many trials they hold. Ray would wait for ever on too large a request."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil
import yaml

from stepweave.errors import InputError
from stepweave.settings.schema import Settings


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float
    memory: float = math.inf  # the bytes that tasks may use, if that is known

    @staticmethod
    def having(resources: Mapping[str, float]) -> "Node":
        return Node(resources.get("CPU", 0), resources.get("GPU", 0), resources.get("memory", math.inf))


def granted_cpus() -> int:
    """Slurm and `taskset` grant a job some of a machine's cores. Ray alone would count them all."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    by_slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or ""
    return min(allowed, int(by_slurm)) if by_slurm.isdigit() else allowed


def granted_memory() -> int:
    """In bytes. Under Slurm, Ray would count the whole node's."""
    container = Path("/sys/fs/cgroup/memory.max")
    limits = [
        (container.read_text().strip() if container.exists() else "", 1),
        (os.environ.get("SLURM_MEM_PER_NODE", ""), 2**20),
        (os.environ.get("SLURM_MEM_PER_CPU", ""), 2**20 * granted_cpus()),
    ]
    stated = [int(text) * unit for text, unit in limits if text.isdigit() and int(text)]
    return min([psutil.virtual_memory().total, *stated])


def gpus_per_worker(settings: Settings, nodes: Sequence[Node]) -> float:
    return float(any(node.gpus for node in nodes)) if settings.gpus is None else settings.gpus


def worker_places(nodes: Sequence[Node], cpus: int, gpus: float) -> int:
    """A worker's share of a GPU lies on one GPU, so three of 0.3 fit on each."""
    return sum(
        int(min(node.cpus // cpus, node.gpus * int(1 / gpus) if gpus else node.cpus)) for node in nodes
    )


def trials_at_once(settings: Settings, nodes: Sequence[Node]) -> int:
    """At least one, or the request is refused."""
    gpus = gpus_per_worker(settings, nodes)
    if gpus and not any(node.gpus for node in nodes):
        raise InputError(f"gpus is {gpus:g}, but there is no GPU. Leave gpus out to train on the CPU.")
    places = worker_places(nodes, settings.cpus, gpus)
    if places < settings.workers:
        there = f"{sum(node.cpus for node in nodes):g} CPUs and {sum(node.gpus for node in nodes):g} GPUs"
        way_out = f"Set workers={places} or less." if places else "Lower cpus."
        raise InputError(
            f"workers={settings.workers} with cpus={settings.cpus} and gpus={gpus:g} each does not fit: "
            f"there are {there}. {way_out}"
        )
    return places // settings.workers


_HEAD_BYTES_PER_RUN = 800_000_000  # measured: Tune's actor, and Train's controller with its four helpers


def runs_the_head_holds(memory: float) -> int:
    """Ray counts no memory for them, and would kill some when the head runs out."""
    return max(1, int(memory // _HEAD_BYTES_PER_RUN))


_MOST_NODES = 1000


def launchers_nodes() -> list[Node]:
    """What Ray's cluster launcher may start. It tells no job, but leaves its settings in the head's home.

    Empty where no launcher made this cluster, or where it may add nothing that has stated resources.
    """
    file = Path.home() / "ray_bootstrap_config.yaml"
    config = (yaml.safe_load(file.read_bytes()) if file.exists() else None) or {}
    most, kinds = (
        min(config.get("max_workers", _MOST_NODES), _MOST_NODES),
        config.get("available_node_types", {}),
    )
    head, workers = [], []
    for name, kind in kinds.items():
        node, is_head = Node.having(kind.get("resources", {})), name == config.get("head_node_type")
        if is_head:
            head.append(node)
        if node.cpus:
            workers += [node] * min(kind.get("max_workers", 0 if is_head else most), most)
    largest_first = sorted(workers, key=lambda node: (node.gpus, node.cpus), reverse=True)
    return head + largest_first[:most] if workers else []
