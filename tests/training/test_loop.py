import shlex
import shutil

import numpy as np
import pytest
import torch

from stepweave.errors import JobError
from stepweave.evaluation.predictions import read_predictions
from stepweave.features import prepare
from stepweave.features.rows import write_shard
from stepweave.jobs.annotating import annotate
from stepweave.jobs.running import load
from stepweave.progress import Progress
from stepweave.settings.defaults import without
from stepweave.storage.integrity import read_checked_table
from stepweave.studies.notes import notes_before
from stepweave.studies.plan import StudyPlan
from stepweave.studies.summary import training_command
from stepweave.training import loop
from stepweave.training.bundle import ModelBundle
from stepweave.training.data import WorkerRows, batch_sizes, labeled_sources, share_size
from stepweave.training.loop import collator_for, validate
from stepweave.training.predict import predict
from stepweave.training.trial import TEST, VAL, View, without_timings
from stepweave.training.update import backward, counts_of_all
from stepweave.training.writer import Writer
from stepweave.workspace import Workspace
from tests.models.zoo import RECURRENT
from tests.training.bench import score_trial, shares_of, train
from tests.web.rig import in_thread

# Every source of chance is in play: the order, hidden photos, Gumbel noise, the VAEs and an annealed τ.
CHANCY = {"variant": "full", "labeled_ratio": 0.5, "tau": "anneal", "infill": "0-1", "epochs": 4}


def outcome(trial):
    history = without_timings(trial.read_record()["history"])
    weights = {
        name: value.tolist() for name, value in ModelBundle.load(trial.model_file).model.state_dict().items()
    }
    return history, weights, trial.predictions(TEST).read_bytes()


@pytest.mark.parametrize("newest_is_cut_short", [False, True])
def test_a_resumed_trial_equals_an_undisturbed_one(prepared, newest_is_cut_short):
    trial = prepared.trial(**CHANCY)
    train(trial)
    undisturbed = outcome(trial)
    shutil.rmtree(trial.folder.path)

    train(trial, last_epoch=2)
    assert not trial.is_trained
    first, newest = (trial.folder / "epochs").children()
    if newest_is_cut_short:
        newest.write_bytes(newest.read_bytes()[:1000])
    listener = train(trial)
    assert min(listener.progress) == 2 - newest_is_cut_short
    assert listener.heard == list(range(2 - newest_is_cut_short, 5))
    assert outcome(trial) == undisturbed
    assert not first.exists()


def test_the_stored_model_is_that_of_the_best_epoch_and_patience_ends_the_run(prepared):
    trial = prepared.trial(epochs=200, patience=2, lr=0.05)
    train(trial)
    losses = [row["val/loss"] for row in trial.read_record()["history"]]
    assert len(losses) == np.argmin(losses) + 1 + 2 < 200
    stored = validate(trial, ModelBundle.load(trial.model_file), collator_for(trial), shares_of(trial)["val"])
    assert stored["val/loss"] == pytest.approx(min(losses))


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize("model", RECURRENT)
def test_an_untrained_model_knows_the_frequencies_of_the_words(prepared, model):
    trial = prepared.trial(model=model)
    prepare.make_fitted(trial.prepared, trial.needs, Progress())
    bundle, collator, share = ModelBundle.untrained(trial), collator_for(trial), shares_of(trial)["train"]
    words = collator.with_targets(next(share.in_order(40))).words_BSL
    entropy = torch.distributions.Categorical(torch.bincount(words[words > 0]).float()).entropy().item()
    loss = validate(trial, bundle, collator, share)["val/loss"]
    # `word_prior` also knows which words go with a photo.
    assert loss < entropy if model == "word_prior" else loss == pytest.approx(entropy, abs=0.15)


def test_patience_waits_for_the_last_stage_of_a_schedule(prepared):
    trial = prepared.trial(epochs=8, patience=1, lr=1e-30, infill="0-1")
    train(trial, views=())
    assert [row["hidden"] for row in trial.read_record()["history"]] == [0, 0, 0, 0, 1, 1]
    assert trial.read_record()["kept_epoch"] == 5  # every epoch ties, and the first is of another stage


def test_a_score_can_pick_the_epoch(prepared):
    trial = prepared.trial(epochs=4, lr=0.03, select="rouge_l")
    train(trial)
    by_epoch = [row["val/rouge_l"] for row in trial.read_record()["history"]]
    assert len(set(by_epoch)) > 1
    assert score_trial(trial, VAL).values["rouge_l"] == pytest.approx(max(by_epoch))


def test_a_diverging_trial_fails_with_its_cause(prepared):
    trial = prepared.trial(epochs=3, lr=1e38)
    with pytest.raises(JobError, match="NaN or infinite in epoch 1"):
        train(trial)
    assert not trial.is_trained


def test_a_tiny_temperature_is_blamed_for_its_own_divergence(prepared):
    with pytest.raises(JobError, match="Give a higher tau"):
        train(prepared.trial(model="images2seq", variant="full", tau=1e-300, epochs=1))


def test_bf16_trains(prepared):
    trial = prepared.trial(**CHANCY | {"epochs": 2, "precision": "bf16"})
    train(trial, views=())
    first, second = trial.read_record()["history"]
    assert second["val/loss"] < first["val/loss"]


def test_hiding_a_photo_leaves_shorter_procedures_whole(prepared):
    lengths = {record["id"]: len(record["steps"]) for record in prepared.records("test")}
    trial, view = prepared.trial(epochs=20, lr=0.02), View("test", min(lengths.values()))
    train(trial, views=(TEST, view))
    whole, hidden = ({p.id: p.steps for p in read_predictions(trial.predictions(v))} for v in (TEST, view))
    assert {name: len(steps) for name, steps in hidden.items()} == lengths
    changed = {name for name in lengths if whole[name] != hidden[name]}
    assert changed
    assert all(lengths[name] > view.hidden for name in changed)


def test_truncation_cuts_the_output_and_never_the_reference(prepared):
    trial = prepared.trial(epochs=20, lr=0.02, max_steps=1)
    train(trial)
    assert {len(each.steps) for each in read_predictions(trial.predictions(TEST))} == {1}
    scores = score_trial(trial, TEST).values
    # Against whole references, BLEU's brevity penalty alone is below exp(1 - 3) = 14%.
    assert 0 < scores["bleu1"] < 14


def test_a_smaller_ratio_keeps_some_of_a_larger_ones_trees(prepared):
    kept = [
        labeled_sources(prepared.trial(variant="half", labeled_ratio=r)) for r in (0, 0.01, "1/8", "1/2", 1)
    ]
    assert list(map(len, kept)) == [0, 1, 5, 20, 40]
    assert kept[1] < kept[2] < kept[3] < kept[4]
    assert kept[3] != labeled_sources(prepared.trial(variant="half", labeled_ratio=0.5, seed=1))


@pytest.mark.parametrize(
    ("rows", "batch_size", "workers"), [(1001, 64, 2), (7, 3, 3), (5, 16, 4), (33, 16, 2)]
)
def test_the_workers_batches_add_up_to_the_global_ones(rows, batch_size, workers):
    sizes = [batch_sizes(rows, batch_size, rank, workers) for rank in range(workers)]
    assert np.sum(sizes, axis=0).tolist() == [len(part) for part in torch.arange(rows).split(batch_size)]
    assert list(map(sum, sizes)) == [share_size(rows, rank, workers) for rank in range(workers)]


@pytest.mark.parametrize("workers", [1, 2, 3, 7])
@pytest.mark.parametrize("window", [4, 4096], ids=["streamed", "held"])
def test_the_workers_shuffled_shares_are_disjoint_and_complete(prepared, monkeypatch, workers, window):
    monkeypatch.setattr("stepweave.training.data.WINDOW", window)
    trial, seen = prepared.trial(), []
    for rank in range(workers):
        share = WorkerRows(trial, "train", rank, workers)
        batches = share.shuffled(batch_sizes(40, 16, rank, workers), 0)
        seen += [row["source"] for batch in batches for row in batch]
    assert seen != sorted(seen) == list(range(40))


def test_a_share_runs_across_the_ends_of_shards(project, monkeypatch):
    for module in ("features.snapshot", "training.data"):
        monkeypatch.setattr(f"stepweave.{module}.PART_SIZE", 16)
    shares = [WorkerRows(project.trial(), "train", rank, 3).slices for rank in range(3)]
    assert [[(piece.shard, piece.start, piece.size) for piece in share] for share in shares] == [
        [(0, 0, 14)],
        [(0, 14, 2), (1, 0, 11)],
        [(1, 11, 5), (2, 0, 8)],
    ]


def test_a_tree_saved_in_the_browser_is_the_next_trials_label(prepared):
    before = prepared.trial(variant="half", trees="any")
    record = prepared.records("train")[0]
    steps = len(record["steps"])
    draft = {
        "materials": record["materials"],
        "material_links": [steps - 1] * len(record["materials"]),
        "step_links": [*[steps - 1] * (steps - 1), None],
    }
    with in_thread(
        lambda server: annotate(str(prepared.corpus), server, print, suggest=None, workspace=None)
    ) as client:
        assert client.save(client.next_procedure(), draft).ok
    trial = prepared.trial(variant="half", trees="person", epochs=1)
    trial.prepared.vocabulary_file.write_bytes(before.prepared.vocabulary_file.read_bytes())
    packs = before.prepared.workspace.photo_features(before.prepared.encoder.key).children()
    write_shard(trial.prepared, "train", 0, {trial.prepared.encoder.key: [pack.name for pack in packs]})
    rows = read_checked_table(trial.prepared.shard("train", 0)).to_pylist()
    batch = collator_for(trial).with_targets(rows)
    assert batch.labeled_B.tolist() == [True] + [False] * 39
    assert batch.material_parents_BM[0, : len(record["materials"])].tolist() == draft["material_links"]


def test_a_few_very_long_training_steps_do_not_set_how_long_a_model_writes(project):
    usual, long = project.trial(), {record["id"] for record in project.records("train")[:5]}
    project.edit(lambda record: record["id"] in long and record["steps"][0].update(text="stir well " * 1500))
    trial = project.prepare_here(beam=1, max_steps=1)
    bundle = ModelBundle.untrained(trial)
    [prediction, *_] = predict(Writer(bundle, trial.settings), WorkerRows(trial, "test"))
    assert (bundle.max_words, len(prediction.steps[0].split())) == (3000, 500)
    assert (usual.prepared.has_long_steps, trial.prepared.has_long_steps) == (False, True)
    assert any("exceed 500 words" in note for note in notes_before([trial]))


def test_accumulated_batches_give_the_gradient_of_one_large_batch(prepared):
    trial = prepared.trial(model="ssil", variant="full", labeled_ratio=0.5)
    rows, collator = next(shares_of(trial)["train"].in_order(7)), collator_for(trial)
    whole, parts = (ModelBundle.untrained(trial).model.eval() for _ in range(2))  # so that nothing is sampled
    backward(whole, collator.with_targets(rows), trial.settings, 0.5)
    batches = [(collator.with_targets(each), True) for each in (rows[:1], rows[1:])]
    batches.append((batches[0][0], False))  # of a worker with no rows left
    totals = counts_of_all(parts, batches)
    for batch, counts in batches:
        backward(parts, batch, trial.settings, 0.5, counts, totals)
    gradients = ([each.grad for each in model.parameters()] for model in (whole, parts))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("decay", ["linear", "cosine"])
def test_each_update_has_the_learning_rate_that_transformers_gives_it(prepared, monkeypatch, decay):
    from transformers import get_scheduler

    trial = prepared.trial(epochs=4, batch_size=3, accumulate=3, lr=0.01, warmup=0.2, lr_decay=decay)
    rates = []
    monkeypatch.setattr(
        loop,
        "apply_gradient",
        lambda _, optimizer, clip: rates.append(optimizer.param_groups[0]["lr"]) or torch.zeros(()),
    )
    train(trial, views=())
    # 14 batches make 5 updates an epoch. Its warm-up starts one update earlier, at a rate of 0.
    shares = get_scheduler(decay, torch.optim.SGD([torch.zeros(1)]), 4, 20).lr_lambdas[0]
    assert rates == pytest.approx([0.01 * shares(update + (update < 4)) for update in range(20)])


def test_the_command_of_one_fold_gives_every_folds_own_settings_again(project):
    def settings_of(job):
        plans = StudyPlan.for_each_fold(job, Workspace.locate(project.workspace), Progress())
        return [plan.examples[0] for plan in plans]

    keys = ["preset=small_corpus", "folds=3", "epochs=20", "min_words=auto", "decoding=consensus"]
    job = load("train", [*project.keys, *keys], {})
    trials = settings_of(job)
    again = load("train", [*shlex.split(training_command(trials[0], job))[3:], project.keys[1]], {})
    assert [each.settings for each in settings_of(again)] == [
        without(each.settings, "preset") for each in trials
    ]
