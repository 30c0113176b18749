"""A tiny model on the device, against the same one in fp32 on the CPU. It takes the product's own updates."""

import tempfile
from copy import deepcopy
from pathlib import Path

import torch

from stepweave.settings.schema import Settings
from stepweave.storage import DiskLocation
from stepweave.training import checkpoint
from stepweave.training.update import apply_gradient, backward, optimizer_for
from stepweave_models.config import GENERATORS
from stepweave_models.photo_words import PhotoWords
from stepweave_models.search_options import SearchOptions
from tests.models.planted import collate, example
from tests.models.zoo import build, fitted

CPU = torch.device("cpu")
MIXED = collate([example(0, steps=4), example(1, steps=2, labeled=False), example(2, steps=3, missing=(1,))])
FEW = [example(7, steps=3, materials=3), example(8, steps=2, materials=2)]
TOLERANCE = {"fp32": 1e-3, "bf16": 0.15}  # relative, of each loss and of the whole gradient
SEARCHES = SearchOptions(beam=2, max_words=4), SearchOptions(beam=1, max_words=4, photo_guidance=0.1)
RERANKING = SearchOptions(beam=1, max_words=4, samples=4, top_p=0.5)
MOST_UPDATES = 300
# A real batch divides its loss by thousands of words. fp16 loses such small gradients, and bf16 does not.
SMALL = 2.0**-20


def check(device, generator, variant, precision):
    lr = 8e-3 if device == CPU else 4e-3  # fewer updates where the test suite waits for them
    settings = Settings(precision=precision, lr=lr, lambda_tc=1.0, lambda_t2i=1.0, lambda_s2i=1.0)

    def fresh():
        return build(generator, variant, precision=precision).to(device)

    reference, model = build(generator, variant), fresh()
    gaps = compare(reference, model, device, settings)
    state = checkpoint.State(model, optimizer_for(model, settings))
    updates = overfit(state, device, settings, GENERATORS[generator].writes_text)
    reference.load_state_dict(model.state_dict())
    batch = collate(FEW)
    for search in SEARCHES[: 1 + (precision == "fp32")]:
        texts = model.eval().generate(batch.to(device), search), reference.eval().generate(batch, search)
        assert texts[0] == texts[1], f"it writes other texts than the CPU under {search}"
    if GENERATORS[generator].writes_text and precision == "fp32":
        texts = [
            each.generate(batch.to(its), RERANKING, reranker=PhotoWords(fitted()).to(its))
            for each, its in ((model, device), (reference, CPU))
        ]
        assert texts[0] == texts[1], "it reranks other samples than the CPU"
    again = fresh()
    resume(state, checkpoint.State(again, optimizer_for(again, settings)), device, settings)
    return gaps | {"updates_to_overfit": updates}


def check_retrieval(device, generator):
    """It has no weights to train."""
    reference, model = build(generator, "original"), build(generator, "original").to(device)
    texts = model.generate(MIXED.to(device), SEARCHES[0]), reference.generate(MIXED, SEARCHES[0])
    assert texts[0] == texts[1], "it copies other texts than the CPU"
    gap = abs(model(MIXED.to(device))["text"].total.item() / reference(MIXED)["text"].total.item() - 1)
    assert gap < TOLERANCE["fp32"], f"its loss differs by {gap:.1e}"
    return {"loss_gap": gap}


def compare(reference, model, device, settings):
    with torch.no_grad():
        for (
            parameter
        ) in reference.parameters():  # half of LoRA starts at zero, and so hides the other's gradient
            parameter += 0.01 * torch.randn_like(parameter)
    model.load_state_dict(reference.state_dict())
    expected_losses, expected = gradient(reference, MIXED, Settings(**vars(settings) | {"precision": "fp32"}))
    losses, found = gradient(model, MIXED.to(device), settings)
    gaps = {
        "loss_gap": ((losses - expected_losses).abs() / expected_losses.abs().clamp(min=1)).max().item(),
        "gradient_gap": ((found - expected).norm() / expected.norm()).item(),
    }
    assert all(gap < TOLERANCE[settings.precision] for gap in gaps.values()), gaps
    return gaps


def gradient(model, batch, settings):
    """Nothing is sampled. cuDNN finds a recurrent layer's gradient only in training mode."""
    for module in model.modules():
        module.training = isinstance(module, torch.nn.RNNBase)
    totals = {name: count / SMALL for name, count in model.counts(batch).items()}
    losses = backward(model, batch, settings, tau=0.5, totals=totals)
    found = torch.cat([each.grad.flatten() for each in model.parameters()]).cpu() / SMALL
    model.zero_grad()
    return torch.stack([each.total for each in losses.values()]).cpu(), found


def update(state, batch, settings):
    backward(state.model.train(), batch, settings, tau=0.5)
    assert apply_gradient(state.model, state.optimizer).isfinite(), "the gradient is not finite"


def overfit(state, device, settings, writes_text):
    """Until it has the texts and the trees by heart, and is sure enough that no rounding turns a word."""
    batch, model = collate(FEW).to(device), state.model
    expected = [
        (each.words if writes_text else None, [*each.step_parents, None] if model.links else None)
        for each in FEW
    ]
    for updates in range(1, MOST_UPDATES + 1):
        update(state, batch, settings)
        if updates % 10 == 0:
            with torch.no_grad():
                total, count = model.eval()(batch)["text" if writes_text else "tree"]
            if total / count < 0.3 and expected == [
                (each.steps, each.step_parents) for each in model.generate(batch, SEARCHES[0])
            ]:
                return updates
    raise AssertionError(f"it has not learned two procedures in {MOST_UPDATES} updates")


def resume(state, resumed, device, settings):
    state.history, state.best_weights = [{"epoch": 1}], deepcopy(state.model.state_dict())
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint.save_epoch(folder := DiskLocation(Path(scratch)), state)
        checkpoint.restore(resumed, *checkpoint.newest_epoch(folder))
    moves = []
    for each in (state, resumed):
        torch.manual_seed(0)
        update(each, MIXED.to(device), settings)
        now = each.model.state_dict()
        moves.append(torch.cat([(now[name] - old).flatten() for name, old in state.best_weights.items()]))
    gap = ((moves[0] - moves[1]).norm() / moves[0].norm()).item()
    assert gap <= (0 if device == CPU else 0.05), f"after a resume, the update differs by {gap:.1e}"
