"""The merging tree, against naive forms of its equations."""

from dataclasses import replace

import pytest
import torch
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close

from stepweave_models.batch import NO_PARENT
from stepweave_models.tree.lstm import TreeLSTM
from stepweave_models.tree.sampling import embed_sample, straight_through
from stepweave_models.tree.vae import PhotoVAE
from tests.models.planted import PHOTO_WIDTH, collate, example
from tests.models.zoo import WRITERS, assert_finite_gradients, build, objective, write

EXAMPLES = [example(0, steps=6), example(1, steps=1), example(2, steps=4, materials=0), example(3, steps=3)]
BATCH = collate(EXAMPLES, extra=1)


def predict_links(batch):
    model = build("tree_only", "original")
    return model.links(batch.photos_BSF, model.materials(batch.materials_BMT), batch)


def recursive_state(lstm, materials, steps, e, step):
    """Eq. 7 to 13 for one node, by recursion into its children."""
    children = [
        lstm.leaf(materials[m]).chunk(2) for m, parent in enumerate(e.material_parents) if parent == step
    ]
    children += [
        recursive_state(lstm, materials, steps, e, s)
        for s, parent in enumerate(e.step_parents)
        if parent == step
    ]
    summed = sum((h for h, _ in children), torch.zeros(lstm.hidden))
    w_i, w_o, w_u, w_f = lstm.from_step(steps[step]).chunk(4)
    u_i, u_o, u_u = lstm.from_children(summed).chunk(3)
    cell = torch.sigmoid(w_i + u_i) * torch.tanh(w_u + u_u)
    for h, c in children:
        cell = cell + torch.sigmoid(w_f + lstm.forget(summed if lstm.shared_forget_gate else h)) * c
    return torch.sigmoid(w_o + u_o) * torch.tanh(cell), cell


@pytest.mark.parametrize("shared", [False, True])
def test_the_batched_tree_lstm_equals_a_recursive_one(shared):
    torch.manual_seed(0)
    lstm = TreeLSTM(5, 7, has_leaves=True, shared_forget_gate=shared)
    materials = torch.randn(*BATCH.material_parents_BM.shape, 5)
    steps = torch.randn(*BATCH.step_parents_BS.shape, 5)
    parents = torch.cat([BATCH.material_parents_BM, BATCH.step_parents_BS], dim=1)
    links = (parents[..., None] == torch.arange(steps.shape[1])).float()
    batched = lstm(materials, steps, links)[BATCH.step_mask_BS]
    naive = torch.stack(
        [
            recursive_state(lstm, materials[row], steps[row], e, step)[0]
            for row, e in enumerate(EXAMPLES)
            for step in range(len(e.words))
        ]
    )
    assert_close(batched, naive)
    weights = list(lstm.parameters())
    assert_close(torch.autograd.grad(batched.sum(), weights), torch.autograd.grad(naive.sum(), weights))


def test_the_forget_gate_setting_reaches_the_model():
    losses = [
        build("xe", "half", forget_gate=gate).eval()(BATCH)["text"].total for gate in ("per_child", "shared")
    ]
    assert losses[0] != losses[1]


def test_the_tree_loss_is_one_cross_entropy_per_child():
    links = predict_links(BATCH)
    first_step = BATCH.materials_BMT.shape[1]
    terms = []
    for logits, e in zip(links.logits_BCS, EXAMPLES, strict=True):
        steps = len(e.words)
        terms += [-logits[m, :steps].log_softmax(0)[parent] for m, parent in enumerate(e.material_parents)]
        for s, parent in enumerate(e.step_parents):
            terms.append(-logits[first_step + s, s + 1 : steps].log_softmax(0)[parent - s - 1])
    loss = links.loss(links.true_parents(BATCH))
    assert_close(loss.total, sum(terms))
    assert loss.count == len(terms)


def test_without_labels_the_tree_loss_is_zero():
    loss = build("xe", "half")(collate([example(0, labeled=False)]))["tree"]
    assert (loss.total, loss.count) == (0, 0)


@pytest.mark.parametrize("tau", [0.005, 0.5, 5.0, None])
def test_every_sampled_tree_is_valid(tau):
    links = predict_links(BATCH)
    first_step = BATCH.materials_BMT.shape[1]
    for _ in range(50):
        for tree, e in zip(links.sample(tau), EXAMPLES, strict=True):
            steps = len(e.words)
            children, parents = tree.nonzero().T.tolist()
            assert children == [*range(len(e.materials)), *range(first_step, first_step + steps - 1)]
            assert all(
                child - first_step < parent < steps for child, parent in zip(children, parents, strict=True)
            )
            assert (tree[children, parents] == 1).all()


def test_samples_follow_the_link_probabilities():
    torch.manual_seed(0)
    shares = torch.tensor([0.1, 0.0, 0.6, 0.3])
    assert_close(
        straight_through(shares.log().expand(20_000, -1), tau=0.5).mean(0), shares, atol=0.015, rtol=0
    )


@pytest.mark.parametrize("tau", [0.05, 0.5, 5.0])
def test_an_embedded_sample_has_the_value_and_gradients_of_the_one_hot_product(tau):
    torch.manual_seed(0)
    logits, table = torch.randn(7, 30, requires_grad=True), torch.randn(30, 5, requires_grad=True)
    results = []
    for embed in (embed_sample, lambda logits, table, tau: straight_through(logits, tau) @ table):
        torch.manual_seed(1)
        vectors = embed(logits, table, tau)
        results.append([vectors, *torch.autograd.grad(vectors.sin().sum(), [logits, table])])
    assert_close(*results, atol=1e-4, rtol=1e-4)
    assert results[0][1].abs().max() > 1e-3


@pytest.mark.parametrize("generator", WRITERS)
def test_the_text_loss_alone_moves_the_link_logits(generator):
    model = build(generator, "half")
    seen = []
    model.links.register_forward_hook(lambda _module, _inputs, links: seen.append(links))
    (gradient,) = torch.autograd.grad(model(BATCH)["text"].total, seen[0].logits_BCS)
    first_step = BATCH.materials_BMT.shape[1]
    assert gradient[:, :first_step].any()
    assert gradient[:, first_step:].any()
    assert not gradient[~seen[0].allowed_BCS].any()


@pytest.mark.parametrize("generator", WRITERS)
@pytest.mark.parametrize("labeled", [True, False])
def test_the_reprediction_loss_alone_moves_the_decoder(generator, labeled):
    model = build(generator, "full")
    model(collate([example(0, labeled=labeled)]))["tc"].total.backward()
    unmoved = [name for name, each in model.generator.decoder.named_parameters() if not each.grad.any()]
    assert all("lora_A" in name for name in unmoved)  # it waits for lora_B to leave zero


def test_reprediction_aims_at_the_true_tree_or_else_the_predicted_one():
    model = build("xe", "full").eval()
    unlabeled = example(0, steps=6, labeled=False)
    (guess,) = write(model, collate([unlabeled]))
    truth = replace(unlabeled, labeled=True)
    guessed = replace(truth, material_parents=guess.material_parents, step_parents=guess.step_parents[:-1])
    without, with_guess, with_truth = (model(collate([e]))["tc"].total for e in (unlabeled, guessed, truth))
    assert without == with_guess != with_truth


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_a_very_low_temperature_gives_no_nan(precision):
    model = build("images2seq", "full")
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == torch.bfloat16):
        loss = objective(model(BATCH, tau=0.005))
    loss.backward()
    assert loss.isfinite()
    assert_finite_gradients(model)


def test_the_vae_loss_is_the_negated_bound_on_unlabeled_photos():
    torch.manual_seed(0)
    batch = collate([example(0, steps=3), example(1, steps=3, missing=(2,), labeled=False)])
    vae, steps = PhotoVAE(5, 4, PHOTO_WIDTH).eval(), torch.randn(2, 3, 5)
    mean, log_variance = vae.posterior(steps[1, :2]).chunk(2, dim=-1)
    likelihood = Normal(vae.rebuild(mean), 1.0)
    log_p = likelihood.log_prob(batch.photos_BSF[1, :2]) - likelihood.log_prob(likelihood.mean)
    bound = log_p.sum() - 4 * kl_divergence(Normal(mean, log_variance.exp().sqrt()), Normal(0.0, 1.0)).sum()
    loss = vae(steps, batch.photos_BSF, batch)
    assert_close(loss.total, -bound / PHOTO_WIDTH)
    assert loss.count == 2


def test_links_are_learned_for_unseen_procedures():
    model = build("tree_only", "original")
    optimizer = torch.optim.Adam(model.parameters(), 2e-3, fused=True)
    for start in range(0, 250 * 16, 16):
        optimizer.zero_grad()
        objective(model(collate([example(i) for i in range(start, start + 16)]))).backward()
        optimizer.step()
    unseen = [example(i) for i in range(10_000, 10_200)]
    batch = collate(unseen)
    results = write(model, batch)
    materials = torch.tensor([parent for result in results for parent in result.material_parents])
    steps = torch.tensor([parent for result in results for parent in result.step_parents[:-1]])
    true_materials, true_steps = (
        p[p != NO_PARENT] for p in (batch.material_parents_BM, batch.step_parents_BS)
    )
    chain = torch.cat([torch.arange(1, len(e.words)) for e in unseen])
    assert (materials == true_materials).float().mean() >= 0.9
    assert (steps != true_steps).sum() <= (chain != true_steps).sum() / 2
