"""A training step at `size=paper`, beside the plain baseline of the benchmarks. The batches are synthetic."""

import time

import torch

from stepweave.settings.schema import Settings
from stepweave.training.update import apply_gradient, backward, optimizer_for
from stepweave_models.batch import EOS, NO_PARENT, PAD, Batch
from stepweave_models.config import ModelConfig
from stepweave_models.model import build_model
from tests.benchmarks.speed import plain

VOCABULARY, PHOTO_WIDTH = 10_000, 2048
CASES = [
    {"generator": "xe", "variant": "original", "procedures": 64},
    {"generator": "glac", "variant": "full", "procedures": 16},
]
PLAIN = {"xe": plain.xe_loss, "glac": lambda *given: sum(plain.glac_full_losses(*given, 0.5).values())}


def measure(device, generator, variant, procedures):
    """On a CPU it only shows that this runs: one step on one short procedure, in fp32."""
    is_gpu = device.type == "cuda"
    batch = random_batch(procedures, 6, 111) if is_gpu else random_batch(1, 3, 4)
    config = ModelConfig(generator, variant, "paper", PHOTO_WIDTH, VOCABULARY, variant == "full")
    model = build_model(config, {"word_vectors": torch.randn(VOCABULARY, 300)}).to(device)
    optimizer = optimizer_for(model, Settings(lr=1e-4))

    def ours(precision):
        settings = Settings(precision=precision, lambda_tc=0.01, lambda_t2i=0.01, lambda_s2i=0.1)
        return lambda: backward(model, batch.to(device), settings, tau=0.5)

    sides = {"plain": lambda: PLAIN[generator](model, batch.to(device)).backward(), "fp32": ours("fp32")}
    figures, words = {"procedures": len(batch.step_mask_BS)}, int((batch.words_BSL != PAD).sum())
    for name, step in (sides | ({"bf16": ours("bf16")} if is_gpu else {})).items():
        seconds = []
        for _ in range(8 if is_gpu else 1):
            if is_gpu:
                torch.cuda.reset_peak_memory_stats(device)
            started = time.perf_counter()
            step()
            assert apply_gradient(model, optimizer).isfinite()  # reading it waits for the device
            seconds.append(time.perf_counter() - started)
        figures[f"{name}_tokens_per_second"] = words / sorted(seconds)[len(seconds) // 2]
        if is_gpu:
            figures[f"{name}_peak_mb"] = torch.cuda.max_memory_allocated(device) / 2**20
    return figures


def random_batch(count, steps, longest):
    """Random words and photos. The steps' lengths are log-normal, as in real guides."""
    torch.manual_seed(0)
    step_mask_BS = torch.arange(steps) < torch.randint(3, steps + 1, (count, 1))
    lengths_BS1 = torch.empty(count, steps, 1).log_normal_(3.2, 0.8).clamp(4, longest).long()
    places_L = torch.arange(int(lengths_BS1.max()) + 1)
    words_BSL = torch.randint(EOS + 1, VOCABULARY, (count, steps, len(places_L)))
    words_BSL = words_BSL.masked_fill(places_L == lengths_BS1, EOS)
    labeled_B, has_next_BS = (
        torch.arange(count) % 2 == 0,
        step_mask_BS.roll(-1, 1) & (torch.arange(steps) < steps - 1),
    )
    return Batch(
        photos_BSF=torch.rand(count, steps, PHOTO_WIDTH) * step_mask_BS[..., None],
        step_mask_BS=step_mask_BS,
        has_photo_BS=step_mask_BS,
        materials_BMT=torch.randint(EOS + 1, VOCABULARY, (count, 7, 2)),
        words_BSL=words_BSL.masked_fill((places_L > lengths_BS1) | ~step_mask_BS[..., None], PAD),
        material_parents_BM=torch.randint(3, (count, 7)).where(labeled_B[:, None], NO_PARENT),
        step_parents_BS=torch.where(has_next_BS & labeled_B[:, None], torch.arange(1, steps + 1), NO_PARENT),
        labeled_B=labeled_B,
    )
