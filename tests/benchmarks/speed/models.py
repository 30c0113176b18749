"""Training steps and beam search at the papers' size, on synthetic batches."""

from random import Random

import numpy as np
import torch

from stepweave.corpus.synthetic.recipes import invent_recipe
from stepweave.features.collate import Collator
from stepweave.settings.defaults import resolve
from stepweave.training import loop
from stepweave.training.writer import BATCH_SIZE
from stepweave_models.batch import EOS
from stepweave_models.config import ModelConfig
from stepweave_models.model import build_model
from stepweave_models.search_options import SearchOptions
from tests.benchmarks.speed import plain
from tests.benchmarks.speed.timing import Row, has_bf16, in_turn

VOCABULARY, PHOTO_WIDTH = 10_000, 2048
COLLATOR = Collator(VOCABULARY, is_labeled=lambda row: row["source"] % 2 == 0)


def paper_model(generator, variant, device):
    torch.manual_seed(0)
    config = ModelConfig(generator, variant, "paper", PHOTO_WIDTH, VOCABULARY, variant == "full")
    return build_model(config, {"word_vectors": torch.randn(VOCABULARY, 300)}).to(device)


def random_rows(count):
    """Random words and photos, with the lengths of real repair and build guides cut to six steps."""
    rng, rows = np.random.default_rng(0), []
    for source in range(count):
        steps = rng.choice([3, 4, 5, 6], p=[0.10, 0.30, 0.36, 0.24])
        lengths = rng.lognormal(3.2, 0.8, steps).clip(4, 111).astype(int)
        rows.append(
            {
                "source": source,
                "photos": rng.random((steps, PHOTO_WIDTH), np.float32).tobytes(),
                "has_photo": [True] * steps,
                "words": [rng.integers(EOS + 1, VOCABULARY, length).tolist() for length in lengths],
                "materials": rng.integers(EOS + 1, VOCABULARY, (7, 2)).tolist(),
                "material_parents": rng.integers(steps, size=7).tolist(),
                "step_parents": [rng.integers(step + 1, steps) for step in range(steps - 1)],
            }
        )
    return rows


def our_step(model, rows, device, **given):
    settings = resolve({"model": model.config.generator, "variant": model.config.variant, **given})
    optimizer = loop.optimizer_for(model, settings)

    def step(rows=rows):
        loop.backward(model, COLLATOR.with_targets(rows).to(device), settings, tau=0.5)
        loop.apply_gradient(model, optimizer)

    return step


def plain_step(model, rows, device, loss_of):
    optimizer = torch.optim.Adam(model.parameters())

    def step():
        loss_of(model, COLLATOR.with_targets(rows).to(device)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()
        optimizer.zero_grad()

    return step


def per_item(model, batch):
    return {name: loss.total / loss.count for name, loss in model(batch).items()}


def gradient(model, losses):
    """Without dropout or sampling. cuDNN finds a recurrent layer's gradient only in training mode."""
    for module in model.modules():
        module.training = isinstance(module, torch.nn.RNNBase)
    found = torch.autograd.grad(sum(losses().values()), list(model.parameters()), materialize_grads=True)
    return torch.cat([each.flatten() for each in found])


def agreement(model, batch, expected, precision="fp32"):
    """Of gradients, since an untrained model's loss is near ln V whatever it computes."""

    def losses():
        with torch.autocast(expected.device.type, torch.bfloat16, enabled=precision == "bf16"):
            return per_item(model, batch)

    gap = ((gradient(model, losses) - expected).norm() / expected.norm()).item()
    assert gap < {"fp32": 1e-3, "bf16": 5e-2}[precision], gap
    return f"gradients within {gap:.0e}"


def xe_step(device):
    rows, precisions = random_rows(64), ["fp32", "bf16"][: 1 + has_bf16(device)]
    model, batch = paper_model("xe", "original", device), COLLATOR.with_targets(rows).to(device)
    expected = gradient(model, lambda: {"text": plain.xe_loss(model, batch)})
    checks = [agreement(model, batch, expected, each) for each in precisions]
    baseline, *ours = in_turn(
        plain_step(paper_model("xe", "original", device), rows, device, plain.xe_loss),
        *(
            our_step(paper_model("xe", "original", device), rows, device, precision=each)
            for each in precisions
        ),
    )
    for precision, seconds, target, check in zip(precisions, ours, ("3×", "6×"), checks, strict=False):
        yield Row(f"XE training step, {precision}", baseline, seconds, target, check)


def glac_step(device):
    rows = random_rows(16)
    model, batch = paper_model("glac", "full", device), COLLATOR.with_targets(rows).to(device)
    check = agreement(model, batch, gradient(model, lambda: plain.glac_full_losses(model, batch, None)))
    baseline, ours = in_turn(
        plain_step(
            model.train(), rows, device, lambda *given: sum(plain.glac_full_losses(*given, 0.5).values())
        ),
        our_step(paper_model("glac", "full", device), rows, device),
        rounds=3,
    )
    yield Row("GLAC full training step", baseline, ours, "5×", check)


def kitchen_rows(count):
    """The synthetic kitchen's texts. A photo is the sum of a random vector for each word of its step."""
    random, looks, ids = Random(0), np.random.default_rng(0).normal(size=(500, PHOTO_WIDTH)), {}
    for _ in range(count):
        texts = [product.text.split() for product in invent_recipe(random).products]
        words = [[ids.setdefault(word, EOS + 1 + len(ids)) for word in text] for text in texts]
        photos = np.array([looks[step].sum(0) for step in words], np.float32).tobytes()
        yield {
            "source": 1,
            "photos": photos,
            "has_photo": [True] * len(words),
            "words": words,
            "materials": [],
        }


def beam_search(device):
    """The model first learns for a moment: an untrained one would never end a step."""
    rows, model, search = list(kitchen_rows(864)), paper_model("xe", "original", device), SearchOptions(3, 30)
    train, test = rows[:800], rows[800:]
    step = our_step(model, None, device)
    for start in range(0, len(train), 8):
        step(train[start : start + 8])
    model.eval()

    def theirs():
        return [plain.xe_beam_search(model, COLLATOR.inputs([row]).to(device), 3, 30) for row in test]

    def ours(size=BATCH_SIZE):
        batches = (COLLATOR.inputs(test[at : at + size]).to(device) for at in range(0, len(test), size))
        return [result.steps for batch in batches for result in model.generate(batch, search)]

    same = sum(a == b for a, b in zip(theirs(), ours(), strict=True))
    assert same >= len(test) - 1  # rounding may turn a near tie
    baseline, singly, batched = in_turn(theirs, lambda: ours(1), ours, rounds=3, warm_up=False)
    check = f"{same} of {len(test)} texts equal"
    yield Row(f"Beam 3, {len(test)} procedures", baseline, batched, "8×", check)
    yield Row("The same, against our own search on one procedure at a time", singly, batched, "", "")
