"""Encoding JPEGs with ResNet-18 on two cores, decoding included."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import torchvision
from PIL import Image

from stepweave.features.encoders import build_encoder, find_encoder
from tests.benchmarks.speed.timing import Row, has_bf16, in_turn

PHOTOS, SIZE, CORES, BATCH = 256, (640, 480), 2, 16


def write_photos(folder):
    """Synthetic: noise at several scales, which compresses about as a photo does."""
    rng = np.random.default_rng(0)
    (folder / "all").mkdir()
    for number in range(PHOTOS):
        layers = [Image.fromarray(rng.integers(256, size=(n, n, 3), dtype=np.uint8)) for n in (4, 24, 200)]
        pixels = np.average([each.resize(SIZE, Image.Resampling.BICUBIC) for each in layers], 0, [5, 3, 1])
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"all/{number:04}.jpg", quality=85)
    return sorted(folder.glob("all/*"))


@cache
def weights():
    return find_encoder("resnet18", "hub", "fp32").weights.read_bytes()


@cache
def network(precision):
    torch.set_num_threads(1)
    return build_encoder("resnet18", weights(), precision, find_encoder("resnet18", "hub", "fp32").resizing)


def encode(precision, files):
    """What each of `prepare`'s actors does with a batch."""
    encoder = network(precision)
    return encoder.encode([encoder.shrink(file.read_bytes()) for file in files])


def photo_encoding(device):
    model = torchvision.models.resnet18()
    model.load_state_dict(safetensors.torch.load(weights()))
    model.fc = torch.nn.Identity()
    model.eval().to(device)
    precisions, results = ["fp32", "bf16"][: 1 + has_bf16(device)], {}
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as actors,
    ):
        files = write_photos(Path(folder))
        photos = torchvision.datasets.ImageFolder(
            folder, torchvision.models.ResNet18_Weights.DEFAULT.transforms()
        )

        @torch.inference_mode()
        def theirs(loader):
            results["theirs"] = np.concatenate([model(batch.to(device)).cpu() for batch, _ in loader])

        def ours(precision):
            batches = [files[at : at + BATCH] for at in range(0, PHOTOS, BATCH)]
            results[precision] = np.concatenate(list(actors.map(partial(encode, precision), batches)))

        torch.set_num_threads(CORES)
        loaders = [
            torch.utils.data.DataLoader(photos, BATCH, num_workers=workers, persistent_workers=workers > 0)
            for workers in range(CORES + 1)
        ]
        seconds = in_turn(
            *(partial(theirs, each) for each in loaders), *(partial(ours, p) for p in precisions)
        )
    baseline = min(seconds[: len(loaders)], key=np.median)  # with its best number of loader processes
    for precision, own, target in zip(precisions, seconds[len(loaders) :], ("1×", "1.7×"), strict=False):
        cosine = torch.cosine_similarity(
            torch.tensor(results[precision]), torch.tensor(results["theirs"])
        ).min()
        assert cosine > 0.99
        yield Row(f"Encoding {PHOTOS} photos, {precision}", baseline, own, target, f"cosine ≥ {cosine:.4f}")
