"""`model=vlm` from corpus to export, on real architectures at a size that needs no download."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import stepweave
from stepweave.cluster.placement import Node, granted_memory
from stepweave.errors import InputError
from stepweave.features import prepare
from stepweave.features.messages import training_shots
from stepweave.features.rows import photos_of
from stepweave.features.swapping import Donors
from stepweave.jobs import generate
from stepweave.jobs.running import load
from stepweave.jobs.submitting import _within_reach
from stepweave.keys import counted_arguments
from stepweave.progress import Progress
from stepweave.runs.records import TrialResult
from stepweave.settings.space import covering_points, read_space
from stepweave.storage.integrity import read_checked_table
from stepweave.studies import memory
from stepweave.studies import search as search_of
from stepweave.studies.plan import StudyPlan
from stepweave.training import data, writer
from stepweave.training.bundle import ModelBundle
from stepweave.training.checkpoint import read_tensors
from stepweave.training.loop import collator_for
from stepweave.training.trial import without_timings
from stepweave.training.update import apply_gradient, backward, optimizer_for
from stepweave.training.writer import Writer
from stepweave.workspace import Workspace
from stepweave_models.generators import footprint
from stepweave_models.generators.footprint import Footprint
from stepweave_models.search_options import SearchOptions
from tests.benchmarks.speed.plain_vlm import PlainVLM
from tests.commands import Project, in_process
from tests.golden.inputs import by_name
from tests.gpu.memory import QWEN3_VL_8B
from tests.training.bench import shares_of, train
from tests.vision_language_models import (
    write_gemma,
    write_idefics,
    write_internvl,
    write_lfm,
    write_llava,
    write_qwen,
    write_qwen3,
    write_qwen35,
)


def shorten(record):
    """The models spell by letters. One step has no photo, and a title tries to pass for one."""
    for step in record["steps"]:
        step["text"] = " ".join(step["text"].split()[:3])
    record["steps"][1]["image"] = None
    record["title"] = f"Dish of {record['materials'][0]}"
    record["materials"], record["tree"]["materials"] = (
        record["materials"][:2],
        record["tree"]["materials"][:2],
    )


@pytest.fixture(scope="module")
def project(in_this_process, drawn_kitchen, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("vlm"))
    shutil.copytree(drawn_kitchen, project.corpus)
    few = [*project.records("train")[:8], *project.records("val")[:2], *project.records("test")[:3]]
    (project.corpus / "procedures.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in few))
    project.edit(shorten)
    return project


@pytest.fixture(scope="module")
def vlm(project):
    folder = write_idefics(project.folder / "idefics")
    arguments = {"name": str(folder), "rank": 2, "title": True, "history": 20}
    return {"model": "vlm"} | {f"model_args.{key}": each for key, each in arguments.items()}


def typed(settings):
    return [f"{key}={value}" for key, value in settings.items()]


OWN_PROMPT = {"model_args.prompt": "Say what to do.", "model_args.shots": 2}


@pytest.mark.parametrize(
    ("write", "given", "is_cached"),
    [
        (write_idefics, {}, True),
        (write_idefics, {"model_args.resolution": 16, **OWN_PROMPT}, True),
        (write_idefics, {"model_args.neighbours": 0, "model_args.title": False, **OWN_PROMPT}, True),
        (write_llava, {}, True),
        (write_qwen, {"model_args.resolution": 64}, True),
        (write_qwen3, {"model_args.resolution": 64, "model_args.shots": 1}, False),
        (write_qwen35, {"model_args.resolution": 64}, True),
        (write_gemma, {}, True),
        (write_lfm, {}, True),
        (write_internvl, {}, True),
    ],
)
def test_it_has_the_losses_gradients_and_texts_of_transformers_itself_and_learns_with_a_tree(
    project, vlm, write, given, is_cached, tmp_path, monkeypatch
):
    # Several groups, each of several steps. As on a GPU, the layers are checkpointed.
    monkeypatch.setitem(footprint.POSITIONS_AT_ONCE, "cpu", 1000)
    monkeypatch.setattr(footprint, "free_memory", lambda _: 2**40)
    given = vlm | given | {"model_args.name": str(write(tmp_path)), "max_steps": 3}
    trial = project.prepare_here(**given)
    prepared, arguments = trial.prepared, trial.settings.model_args
    assert ("pooler_output" in prepared.chat_format()["layout"]) == is_cached
    bundle, collator = ModelBundle.untrained(trial), collator_for(trial)
    bundle.model.load_state_dict(by_name(bundle.model.state_dict(), gain=0.3))
    shots = training_shots(prepared.snapshot, prepared.workspace, arguments["shots"])
    shots = [(shown, shown.photos[0].read(), text) for shown, text in shots]
    plain = PlainVLM(tmp_path, trial.settings, arguments["resolution"], prepared.chat_format()["end"], shots)
    plain.take_adapter(bundle.model)
    # With examples, the first of them is in the batch.
    place = [each.id for each in trial.truths("train")].index(shots[0][0].id) if shots else 0
    rows, photos = next(shares_of(trial)["train"].in_order(8)), trial.photos("train")
    rows, truths = ([each[place], each[place - 1]] for each in (rows, trial.truths("train")))
    procedures = [(each, [photo and photo.read() for photo in photos[each.id][:3]]) for each in truths]
    procedures = [(replace(each, steps=each.steps[:3]), files) for each, files in procedures]

    total, count = bundle.model(collator.with_targets(rows))["text"]
    (total / count).backward()
    (expected := plain.loss(procedures)).backward()
    assert_close(total / count, expected)
    theirs = dict(plain.model.get_decoder().named_parameters())
    for name, parameter in bundle.model.generator.decoder.model.body.named_parameters():
        assert_close(parameter.grad, theirs[name].grad, rtol=1e-3, atol=1e-5)

    # Random weights would write special tokens and lone spaces, which do not survive a trip through text.
    unwanted = [at for at, word in enumerate(bundle.vocabulary.words[4:]) if word[0] in "<Ċ" or word == "Ġ"]
    plain.model.generation_config.suppress_tokens = unwanted = [
        each for each in unwanted if each != plain.end
    ]
    head = bundle.model.generator.decoder.model.whole.get_output_embeddings()
    head.register_forward_hook(lambda *call: call[2].index_fill(-1, torch.tensor(unwanted), -1e4))
    search = SearchOptions(beam=1, max_words=4, min_words=2)
    outputs = bundle.model.eval().generate(collator.inputs(rows), search)
    steps = Writer(bundle, trial.settings).as_prediction(rows[0], outputs[0]).steps
    assert list(steps) == plain.write(*procedures[0], min_words=2, max_words=4)
    # A beam reorders the model's cache, and guidance doubles it.
    search = replace(search, beam=2, photo_guidance=1)
    together, alone = (bundle.model.generate(collator.inputs(each), search) for each in (rows, rows[1:]))
    assert together[1:] == alone

    trial = project.prepare_here(**given, variant="full", lr=0.01)
    model, batch = ModelBundle.untrained(trial).model, collator_for(trial).with_targets(rows[:1])
    optimizer, losses = optimizer_for(model, trial.settings), []
    for _ in range(2):
        losses.append(backward(model, batch, trial.settings, tau=0.5)["text"].total)
        assert model.generator.vectors.weight.grad.any()
        apply_gradient(model, optimizer)
    assert losses[-1] < losses[0]


def test_a_stored_trial_keeps_its_key_under_other_defaults(project, vlm):
    trial = project.trial(**vlm | {"model_args.history": 64, "model_args.title": False})
    assert counted_arguments(trial.settings).keys() == {"name", "rank"}
    assert project.trial(**vlm | {"model_args.history": 0, "model_args.title": False}).key != trial.key


@pytest.mark.parametrize(
    ("write", "given", "message"),
    [
        (write_qwen, {"model_args.resolution": 24}, "of 24 pixels"),
        (write_llava, {"model_args.resolution": 48}, "cannot read photos of 48 pixels(?s:.*)0 for its own"),
    ],
)
def test_a_model_that_it_would_run_wrongly_is_refused(project, vlm, write, given, message, tmp_path):
    with pytest.raises(InputError, match=message):
        project.prepare_here(**vlm | given | {"model_args.name": str(write(tmp_path))})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": "xe", "epochs": 0}, "model=xe writes nothing until it is trained"),
        ({"model_args.rank": 0}, "leaves nothing to train"),
        ({"model_args.shots": 8}, "only 8 training procedures have a photo"),
        ({"model_args.shots": 33}, "give up to 32"),
        ({"model_args.prompt": "a" * 2001}, "up to 2,000 characters"),
        ({"model_args.rank": 5000}, "give up to 1,024"),
        ({"model_args.resolution": 100_000}, "give 16 to 2,048 pixels"),
        ({"model_args.name": str(Path(__file__).parent)}, "It has no config.json"),
    ],
)
def test_bad_settings_are_refused_before_any_work(project, vlm, given, message):
    with pytest.raises(InputError, match=message):
        project.trial(**vlm | given)


def test_a_prompt_longer_than_the_model_reads_is_refused(project, vlm):
    with pytest.raises(InputError, match=r"reads 2,048 tokens.*Lower model_args\.history"):
        ModelBundle.untrained(project.prepare_here(**vlm | {"model_args.history": 2000}))


def test_a_corpus_without_pictures_is_refused(project, vlm, tmp_path):
    other = Project(tmp_path)
    shutil.copytree(project.corpus, other.corpus)
    other.edit(lambda record: [step.update(image=None) for step in record["steps"]])
    with pytest.raises(InputError, match=r"model=vlm looks at the photos themselves, .* has no photo"):
        other.trial(**vlm)


def test_titles_count_only_for_a_model_that_reads_them(project, vlm, tmp_path):
    other = Project(tmp_path)
    shutil.copytree(project.corpus, other.corpus)
    settings = [vlm, vlm | {"model_args.title": False}, {}]
    before = [other.trial(**each) for each in settings]
    other.edit(lambda record: record.update(title="<image> Soup"), "train")
    after = [other.trial(**each) for each in settings]
    assert [old.key == new.key for old, new in zip(before, after, strict=True)] == [False, True, True]
    trial = other.prepare_here(**vlm)
    [row] = next(shares_of(trial)["train"].in_order(1))
    assert trial.prepared.vocabulary().decode(row["title"])[:3] == ["Ġ", "<", "i"]  # text, and no photo


def test_a_swap_takes_a_donors_vector_and_tokens_together(project, vlm):
    trial = project.prepare_here(**vlm)
    rows = next(shares_of(trial)["test"].in_order(3))

    def pairs(row):
        both = zip(photos_of(row), photos_of(row, "tokens"), row["has_photo"], strict=True)
        return {np.concatenate([vector, tokens]).tobytes() for vector, tokens, is_there in both if is_there}

    assert pairs(Donors(trial.prepared, "test").swap(rows[0])) <= pairs(rows[1]) | pairs(rows[2])


def test_large_tokens_are_streamed(project, vlm, monkeypatch):
    trial = project.prepare_here(**vlm)
    assert not shares_of(trial)["train"].is_streamed
    monkeypatch.setattr(data, "_WINDOW_BYTES", 3 * 4 * 4 * 32 * 4)  # about three recipes
    share = shares_of(trial)["train"]
    assert share.is_streamed
    assert sorted(row["source"] for rows in share.shuffled([4, 4], 0) for row in rows) == list(range(8))


def test_fewer_procedures_are_decoded_at_once_where_their_cache_is_large(project, vlm, monkeypatch):
    trial = project.prepare_here(**vlm)
    bundle, wider = ModelBundle.untrained(trial), replace(trial.settings, beam=4)
    monkeypatch.setattr(
        writer, "free_memory", lambda _: 40_000 * bundle.model.generator.decoder.model.footprint.per_written
    )
    usual, fewer = (Writer(bundle, each).procedures_at_once for each in (trial.settings, wider))
    assert 32 > usual >= 4 * fewer


def test_shards_past_the_limit_are_refused_before_any_photo_is_encoded(project, vlm, monkeypatch):
    monkeypatch.setattr(prepare, "_SHARD_GIGABYTES", 1e-6)
    monkeypatch.setattr(prepare, "_encode_photos", None)
    with pytest.raises(InputError, match=r"in a shard.*Lower model_args\.resolution"):
        project.prepare_here(**vlm | {"model_args.resolution": 48})


def test_as_many_shards_are_written_at_once_as_the_granted_memory_holds(project, vlm, monkeypatch):
    prepared = project.prepare_here(**vlm).prepared
    largest = read_checked_table(prepared.shard("train", 0))["tokens"].nbytes - 8 * 8  # less the offsets
    nodes = [Node(8, 0, 7 * largest), Node(8, 0, 3 * largest)]
    assert prepare._room_for_shards(prepared, nodes) == (3 * largest, 3)
    with pytest.raises(InputError, match="a third of a node's memory"):
        prepare._room_for_shards(prepared, [Node(8, 0, 2 * largest)])
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    assert granted_memory() == 100 * 2**20


def test_a_model_that_cannot_fit_is_refused_before_its_weights_are_fetched(
    project, vlm, tmp_path, monkeypatch
):
    (tmp_path / "config.json").write_text(json.dumps(QWEN3_VL_8B))
    monkeypatch.setattr(memory, "smallest_gpu", lambda: (16e9, False))
    with pytest.raises(InputError, match=r"needs about 39 GB, and a worker has 16 GB of GPU.*precision=bf16"):
        project.trial(**vlm | {"model_args.name": str(tmp_path), "model_args.rank": 16})
    monkeypatch.setattr(memory, "smallest_gpu", lambda: (24e9, True))
    with pytest.raises(InputError, match=r"It has no tokenizer\.json"):
        project.trial(**vlm | {"model_args.name": str(tmp_path), "batch_size": 64})
    with pytest.raises(InputError, match="a lower batch_size"):  # `full` holds the logits of a whole batch
        project.trial(**vlm | {"model_args.name": str(tmp_path), "batch_size": 64, "variant": "full"})


def test_bf16_is_the_default_where_the_gpu_has_it_and_a_dry_run_tells_the_memory(
    project, vlm, monkeypatch, ask
):
    assert "GB of CPU memory" in ask("run", "train", *project.keys, *typed(vlm), "--dry-run")
    monkeypatch.setattr(memory, "smallest_gpu", lambda: (24e9, True))
    given = [vlm, vlm | {"precision": "fp32"}, vlm | {"gpus": 0}, {}]
    assert [project.trial(**each).settings.precision for each in given] == ["bf16", "fp32", "fp32", "fp32"]
    found = ask("run", "train", *project.keys, *typed(vlm), "--dry-run", "--json")["estimated_memory"]
    assert found["device"] == "gpu"
    assert found["least_gb"] <= found["most_gb"]
    # The head of a cluster has no GPU, and its launcher starts workers that have.
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    monkeypatch.setattr(memory, "smallest_gpu", lambda: None)
    monkeypatch.setattr(memory, "launchers_nodes", lambda: [Node(2, 0), Node(8, 1)])
    assert project.trial(**vlm).settings.precision == "bf16"
    monkeypatch.setattr(memory, "gpus_of_nodes", lambda: [(80e9, True), (16e9, False)])
    assert memory.Hardware.of(None) == memory.Hardware(is_gpu=True, has_bf16=False, memory=16e9)


def test_a_sampled_study_prepares_every_model_at_every_resolution():
    space = read_space({"model_args.name": ["a", "b"], "model_args.resolution": [16, 32]})
    assert {"model_args.name": "b", "model_args.resolution": 32} in covering_points(space, sampled=True)


def test_a_resumed_trial_with_a_tree_equals_an_undisturbed_one(project, vlm):
    given = {"variant": "full", "labeled_ratio": 0.5, "infill": 1, "batch_size": 2, "accumulate": 2}
    trial = project.prepare_here(**vlm | given)
    again = replace(trial, key="resumed")
    train(trial, views=())
    train(again, views=(), last_epoch=1)
    train(again, views=())
    assert without_timings(again.read_record()["history"]) == without_timings(trial.read_record()["history"])
    assert_close(read_tensors(again.model_file)[0], read_tensors(trial.model_file)[0], rtol=0, atol=0)


def test_it_trains_in_bf16_and_loads_its_weights_once(project, vlm):
    with patch.object(Footprint, "of", wraps=Footprint.of) as built:
        train(trial := project.prepare_here(**vlm, precision="bf16", lr=0.01, variant="wide"), views=())
    loaded = [call.args[0] for call in built.call_args_list if call.args[0].device.type != "meta"]
    assert len(loaded) == 2  # the check of the chat format, and the trial
    first, second = trial.read_record()["history"]
    assert second["val/loss"] < first["val/loss"]


@pytest.fixture(scope="module")
def study(project, vlm):
    keys = [
        "space.epochs=[0,2]",
        "seeds=[0,1]",
        "lr=0.02",
        "hide_step=0",
        "swap_photos=true",
        "photo_guidance=1",
    ]
    return stepweave.run("infill_schedule", *project.keys, *typed(vlm), *keys, infill=0)


def test_zero_shot_is_one_trial_for_all_seeds_and_tuning_beats_it(study, project):
    zero_shot, tuned = ([each for each in study["trials"] if each["params"]["epochs"] == n] for n in (0, 2))
    assert [each["epochs"] for each in zero_shot] == [0, 0]
    assert len({each["run_id"] for each in zero_shot}) == 1
    assert len({each["run_id"] for each in tuned}) == 2
    assert study["best"] == {"epochs": 2}
    found = stepweave.compare(
        f"{study['run_id']}:epochs=2", f"{study['run_id']}:epochs=0", workspace=project.workspace
    )
    assert found["length"]["seeds"] == 2
    assert "zero-shot" in Path(study["report"]).read_text()


@pytest.mark.parametrize("epochs", [0, 2])
def test_an_export_holds_all_that_it_needs_and_a_checkpoint_the_adapter_alone(
    study, project, epochs, tmp_path
):
    trial = next(each for each in study["trials"] if each["params"]["epochs"] == epochs)
    stepweave.load(trial["run_id"], workspace=project.workspace).export(tmp_path / "export")
    groups, _ = read_tensors(stepweave.storage.DiskLocation(tmp_path / "export" / "model.safetensors"))
    assert {"lora" in name for group in groups.values() for name in group} == ({True} if epochs else set())

    model, record = (
        stepweave.load(tmp_path / "export", workspace=tmp_path / "none"),
        project.records("test")[0],
    )
    photos = [step["image"] and project.corpus / step["image"] for step in record["steps"]]
    written = model.generate(photos, record["materials"], title=record["title"])
    assert {"id": record["id"], **written} in map(
        json.loads, Path(trial["predictions"]).read_text().splitlines()
    )
    assert "tofu" in model.generate([photos[0], {"contains": ["tofu"]}], title="Soup")["steps"][1]
    with pytest.raises(InputError, match="photo 1: this model looks at the photo itself"):
        model.generate([np.zeros(264)])


def test_zero_shot_neither_prunes_nor_times_a_trial_that_learns(study, project, vlm):
    job = load(
        "infill_schedule",
        [*project.keys, *typed(vlm), "space.epochs=[0,8]", "photo_guidance=0", "infill=0", "prune=true"],
        {},
    )
    search = search_of.Search(
        StudyPlan.for_each_fold(job, Workspace.locate(project.workspace), Progress())[0], 1
    )
    zero_shot, tuned = search.ask(), search.ask()
    history = [{"epoch": 0, "val/loss": 1.0}]
    search.tell(zero_shot, TrialResult({}, 0, "", "finished", history=history, objective=1.0))
    assert search.report(tuned, [{"epoch": epoch, "val/loss": 2.0} for epoch in (1, 2)])
    assert not (zero_shot.folder / "timing.json").exists()


def test_generate_tells_two_zero_shot_models_apart_and_submit_takes_a_folder_along(project, vlm, tmp_path):
    folder = shutil.copytree(vlm["model_args.name"], tmp_path / "model")
    keys, places = [*project.keys, *typed(vlm), f"model_args.name={folder}", "epochs=0", "max_steps=1"], []
    keys.remove(f"model_args.name={vlm['model_args.name']}")
    for _ in range(2):
        run = stepweave.run("train", *keys)["run_id"]
        with patch.object(generate, "spread_over_actors", in_process):
            places.append(stepweave.run("generate", *project.keys[:2], run=run)["predictions"])
        (folder / "generation_config.json").write_text("{}")
    assert places[0] != places[1]
    shipped = _within_reach(load("train", keys, {}), Workspace.locate(project.workspace), Progress())
    assert Path(shipped.given["model_args.name"]).is_relative_to(project.workspace)
