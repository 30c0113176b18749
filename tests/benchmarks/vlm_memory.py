"""The memory of a default `vlm` step at real dimensions, without a GPU: python -m tests.benchmarks.vlm_memory

The product's own code runs on the CPU, with a GPU's groups and checkpoints. A large tensor is only allocated,
and never computed or touched, so that it takes no memory. What is counted are the bytes of all live tensors.
The weights are mapped from a file that is one hole.
"""

import ctypes
import json
import sys
import tempfile
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from stepweave.extras import quiet_transformers
from stepweave.storage import DiskLocation
from stepweave.training.bundle import _pretrained
from tests.gpu.memory import MODELS, Counter, as_on_a_gpu, build, train

_LARGE = 2**15  # numbers
aten = torch.ops.aten
_FILLING = {aten.zeros.default, aten.new_zeros.default, aten.slice_backward.default}


class Hollow(Counter):
    def __init__(self):
        super().__init__()
        self._shapes = {}

    def run(self, operation, arguments, options):
        given = [each for each in tree_leaves((arguments, options)) if isinstance(each, torch.Tensor)]
        is_large = any(each.is_floating_point() and each.numel() > _LARGE for each in given)
        if (
            operation in _FILLING
            and operation(*_on_meta(arguments), **_for_meta(options)).is_floating_point()
        ):
            is_large = True
        # A mask decides the shape of what it selects, and a photo's row holds the photo's size.
        is_selection = operation is aten.index.Tensor and any(each.dtype == torch.bool for each in given)
        is_photos = operation is aten.stack.default and arguments[0][0].ndim == 1
        if (
            not is_large
            or is_selection
            or is_photos
            or operation.is_view
            or operation is aten._unsafe_view.default
        ):
            return operation(*arguments, **options)
        if operation._schema.is_mutable:
            return options.get("out", arguments[0]) if operation._schema.returns else None
        call = operation, str(tree_map_only(torch.Tensor, _described, (arguments, options)))
        if call not in self._shapes:  # the meta device is slow, and layers repeat
            self._shapes[call] = operation(*_on_meta(arguments), **_for_meta(options))
        return tree_map_only(torch.Tensor, self._allocated, self._shapes[call])

    def _allocated(self, shape):
        tensor = torch.empty_strided(shape.shape, shape.stride(), dtype=shape.dtype)
        return tensor if tensor.numel() > _LARGE else tensor.fill_(1)


def _on_meta(tree):
    return tree_map_only(torch.Tensor, lambda each: each.to("meta"), tree)


def _for_meta(options):
    return _on_meta(options) | ({"device": "meta"} if "device" in options else {})


def _described(tensor):
    return tensor.shape, tensor.stride(), tensor.dtype


def write_holes(config, file):
    """Returns the file's size."""
    from stepweave_models.generators.language_model import without_weights

    header, size = {}, 0
    for name, each in without_weights(config, torch.bfloat16).named_parameters():
        header[name] = {
            "dtype": "BF16",
            "shape": each.shape,
            "data_offsets": [size, size := size + each.nbytes],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with file.open("wb") as stream:
        stream.write(len(text).to_bytes(8, "little") + text)
        stream.truncate(stream.tell() + size)
    return size


def anonymous_memory():
    """What this process holds beside mapped files, in bytes."""
    return 1024 * int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0])


def count(name, variant):
    with tempfile.TemporaryDirectory() as folder, as_on_a_gpu():
        files = write_holes(MODELS[name][0], Path(folder, "model.safetensors"))
        before = anonymous_memory()
        weights = {key[3:]: each for key, each in _pretrained(DiskLocation(Path(folder))).items()}
        model, batch = build(name, variant, weights)
        host = files + anonymous_memory() - before - batch.tokens_BSQ.nbytes
        language_model = model.generator.decoder.model
        held = {*language_model.whole.parameters(), *model.parameters(), *model.buffers(), batch.tokens_BSQ}
        with Hollow() as counter:
            counter.ignore(held)
            train(model, batch)
    peak = sum(each.nbytes for each in held) + counter.peak
    estimate = language_model.footprint.most(True, len(batch.targets_N) * (variant == "full"))
    print(
        f"{name}, {variant}: a step counts {peak / 1e9:.1f} GB, and the estimate is "
        f"{estimate / 1e9:.1f}. With all of its {files / 1e9:.1f} GB "
        f"of files mapped in, loading takes {host / files:.2f} times that on the host.",
        flush=True,
    )


if __name__ == "__main__":
    quiet_transformers()
    ctypes.CDLL(None).mallopt(-3, 2**16)  # M_MMAP_THRESHOLD: glibc's heap would touch what it hands out
    for each in sys.argv[1:] or list(MODELS)[:2]:
        for variant in ("original", "full"):
            count(each, variant)
