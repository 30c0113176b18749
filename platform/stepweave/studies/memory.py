"""Whether a vision-language model fits the hardware, going by its config.json alone."""

import math
from dataclasses import dataclass
from typing import Any

from stepweave.cluster.connection import gpus_of_nodes, is_remote
from stepweave.cluster.gpus import smallest_gpu
from stepweave.cluster.placement import granted_memory, launchers_nodes
from stepweave.errors import InputError
from stepweave.features.language_models import loading
from stepweave.features.snapshot import Snapshot
from stepweave.settings.schema import Settings

# The usual positions of a step's prompt with its text, of each photo, and of the text alone.
_TEXT, _PHOTO, _WORDS = 256, 256, 80


@dataclass(frozen=True)
class Hardware:
    """What a worker will run on. Where nothing is known, a GPU is taken to be a recent one."""

    is_gpu: bool
    has_bf16: bool
    memory: float | None  # in bytes

    @staticmethod
    def of(gpus: float | None) -> "Hardware":
        """`gpus` is the setting."""
        nodes = [] if gpus == 0 else gpus_of_nodes() if is_remote() else list(filter(None, [smallest_gpu()]))
        if known := list(filter(None, nodes)):
            sizes, have_bf16 = zip(*known, strict=True)
            return Hardware(True, all(have_bf16), min(sizes) * (gpus or 1))
        if gpus is None and is_remote():
            gpus = bool(nodes) or any(node.gpus for node in launchers_nodes())
        return Hardware(bool(gpus), bool(gpus), None if gpus or is_remote() else granted_memory())


def gigabytes(
    config: dict[str, Any], settings: Settings, hardware: Hardware, snapshot: Snapshot
) -> tuple[float, float]:
    """The least that a worker needs, and what it takes where more is free."""
    import torch

    from stepweave_models.generators.footprint import Footprint
    from stepweave_models.generators.language_model import without_weights

    arguments: dict[str, Any] = settings.model_args
    with loading(f"model_args.name={arguments['name']}"):
        whole = without_weights(config, torch.bfloat16 if settings.precision == "bf16" else torch.float32)
    footprint = Footprint.of(whole, arguments["rank"])
    positions = _TEXT + _PHOTO * (2 * arguments["neighbours"] + 1 + arguments["shots"])
    train = snapshot.splits["train"]
    steps = min(train.steps / max(1, train.size), settings.max_steps or math.inf)
    held = math.ceil(settings.batch_size / settings.workers) * steps * _WORDS * (settings.variant == "full")
    # Without gradients no layer's activations are kept, as with checkpoints.
    least = footprint.least(positions, hardware.is_gpu or not settings.epochs, held)
    return least / 1e9, max(least, footprint.most(hardware.is_gpu, held)) / 1e9


def require_fit(config: dict[str, Any], settings: Settings, hardware: Hardware, snapshot: Snapshot) -> None:
    if (
        hardware.memory
        and (least := gigabytes(config, settings, hardware, snapshot)[0]) > hardware.memory / 1e9
    ):
        halving = "precision=bf16, " if settings.precision == "fp32" else ""
        halving += "a lower batch_size with a higher accumulate, " if settings.variant == "full" else ""
        raise InputError(
            f"model_args.name={settings.model_args['name']} needs about {least:.0f} GB, and a worker has "
            f"{hardware.memory / 1e9:.0f} GB of {'GPU ' * hardware.is_gpu}memory. Give {halving}"
            "a smaller model or a larger GPU, or serve this model and use model=api."
        )
