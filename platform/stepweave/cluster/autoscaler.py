"""What Ray's cluster launcher may start. It tells no job, but leaves its settings in the head's home."""

from pathlib import Path

import yaml

from stepweave.cluster.placement import Node

_MOST_NODES = 1000


def launchers_nodes() -> list[Node]:
    """None where no launcher made this cluster, or where it may add nothing that has stated resources."""
    file = Path.home() / "ray_bootstrap_config.yaml"
    config = (yaml.safe_load(file.read_bytes()) if file.exists() else None) or {}
    most, kinds = (
        min(config.get("max_workers", _MOST_NODES), _MOST_NODES),
        config.get("available_node_types", {}),
    )
    head, workers = [], []
    for name, kind in kinds.items():
        node, is_head = Node.having(kind.get("resources", {})), name == config.get("head_node_type")
        head += [node] * is_head
        if node.cpus:
            workers += [node] * min(kind.get("max_workers", 0 if is_head else most), most)
    largest_first = sorted(workers, key=lambda node: (node.gpus, node.cpus), reverse=True)
    return head + largest_first[:most] if workers else []
