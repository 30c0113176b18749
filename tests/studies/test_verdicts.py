"""Single runs: what they say of nonsense, their photos swapped, other corpora, and picking by a new score."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

import stepweave
from stepweave.cli.main import main
from stepweave.evaluation.significance import holm
from stepweave.features.rows import photos_of
from stepweave.features.swapping import Donors
from stepweave.settings.schema import Options
from stepweave.storage.integrity import read_checked_table
from tests.commands import Project
from tests.embedding_models import write_sentence_encoder

pytestmark = pytest.mark.usefixtures("in_this_process")

BARELY = ["epochs=1", "beam=1", "min_words=12"]
PLUGIN = """
import stepweave
from stepweave.storage.integrity import read_checked_table

@stepweave.metric("widths", photos=True, less_is_better=True)
def widths(text, references, materials, photos):
    return len(text) + sum(photo.width for photo in photos)
"""


@pytest.fixture(scope="module")
def trained(in_this_process, after_prepare, tmp_path_factory):
    project = after_prepare[0].copy(tmp_path_factory.mktemp("verdict") / "copy")
    return project, stepweave.run("train", *project.keys, *BARELY, "swap_photos=true")


def other_corpus(project, folder, change):
    other = Project(folder)
    shutil.copytree(project.corpus, other.corpus)
    other.edit(change)
    return other.corpus


def test_a_run_says_that_its_texts_are_degenerate_and_have_not_beaten_the_floors(trained, capsys):
    project, result = trained
    [note] = [note for note in result["notes"] if "degenerate" in note]
    assert ("of their trigrams are repeats" in note, note.count("It wrote “")) == (True, 2)
    assert "The model has not beaten the floors on any of" in Path(result["report"]).read_text()
    assert main(["run", "train", *project.keys, *BARELY]) == 0
    assert (
        "The model has not beaten the floors on any of the 2 main scores.\nBLEU-4: "
        in capsys.readouterr().out
    )


def test_compare_shows_the_main_scores_corrected_and_its_document_has_all(trained, capsys):
    project, result = trained
    sides = [f"{result['run_id']}:floor=random_text", result["run_id"]]

    def shown(*options):
        assert main(["compare", *sides, "--workspace", str(project.workspace), *options]) == 0
        return [line.split()[0] for line in capsys.readouterr().out.partition("\n\n")[0].splitlines()[2:]]

    assert (shown(), shown("--metrics", "rouge_l,repetition")) == (
        ["bleu4", "cider"],
        ["rouge_l", "repetition"],
    )
    everything = stepweave.compare(*sides, workspace=project.workspace)
    assert everything["cider"].keys() == {"delta", "interval", "p", "p_holm", "seeds"}
    chosen = stepweave.compare(*sides, metrics="cider,bleu1", workspace=project.workspace)
    for tested in ([everything["bleu4"], everything["cider"]], list(chosen.values())):
        assert [each["p_holm"] for each in tested] == holm([each["p"] for each in tested])
    assert everything["bleu1"]["p_holm"] == holm([each["p"] for each in everything.values()])[0]
    with pytest.raises(stepweave.InputError, match=r"'rouge'.*rouge_l"):
        stepweave.compare(*sides, metrics=["rouge"], workspace=project.workspace)


def test_real_text_is_not_called_degenerate_but_one_word_a_step_is(trained, tmp_path):
    project, _ = trained

    def notes(shorten):
        lines = [
            {"id": r["id"], "steps": [shorten(s["text"]) for s in r["steps"]]}
            for r in project.records("test")
        ]
        (file := tmp_path / "theirs.jsonl").write_text("\n".join(map(json.dumps, lines)))
        keys = [*project.keys[:2], "encoder=pixels", "min_count=1"]
        return " ".join(stepweave.run("evaluate", *keys, predictions=file)["notes"])

    assert "degenerate" not in notes(str)
    assert "tokens a procedure, and the references" in notes(lambda text: text.split()[0])


def test_swapped_photos_are_all_from_other_procedures(trained):
    prepared = trained[0].trial().prepared
    rows, donors = read_checked_table(prepared.shard("test", 0)).to_pylist(), Donors(prepared, "test")
    owners = {vector.tobytes(): row["id"] for row in rows for vector in photos_of(row)}
    for row in rows:
        assert row["id"] not in {owners[vector.tobytes()] for vector in photos_of(donors.swap(row))}
    gap = donors.swap(rows[0] | {"has_photo": [False, *rows[0]["has_photo"][1:]]})
    assert np.array_equal(photos_of(gap)[0], photos_of(rows[0])[0])
    assert trained[1]["swapped"].keys() == trained[1]["test"].keys()


def test_another_corpus_is_tested_with_the_models_words_and_its_own_floors(trained, tmp_path):
    project, result = trained

    def reword(record):
        for step in record["steps"]:
            step["text"] = " ".join(["qqq"] * len(step["text"].split()))

    corpus = other_corpus(project, tmp_path, reword)
    again = stepweave.run("evaluate", run=result["run_id"], corpus=corpus, workspace=project.workspace)
    [found] = again["results"]
    assert Path(found["predictions"]).read_text() == Path(result["predictions"]).read_text()
    assert (again["unknown_words"], found["test"]["rouge_l"]) == (100, 0)
    assert found["floors"]["constant_text"]["rouge_l"] > 80
    assert len(list(project.workspace.glob("trials/*"))) == 1


def test_a_corpus_that_is_all_test_borrows_the_floors_and_is_told_of_its_overlap(trained, tmp_path):
    project, result = trained
    corpus = other_corpus(project, tmp_path, lambda record: record.update(split="test"))
    keys = {"run": result["run_id"], "corpus": corpus, "workspace": project.workspace}
    again = stepweave.run("evaluate", **keys, allow_leaks=True)
    assert again["results"][0]["floors"]["nearest_photo"]["rouge_l"] > 80
    page = Path(stepweave.report(again["run_id"], workspace=project.workspace))
    assert "45 of the 50 test procedures share" in page.read_text()


def test_a_test_split_in_another_language_trains_nothing(prepared):
    before = prepared.trial().key
    prepared.edit(lambda record: record.update(language="ja"), "test")
    trial = prepared.trial()
    assert trial.key == before


def test_a_real_processor_takes_an_exported_conversation(project, tmp_path):
    import datasets
    from transformers import AutoProcessor

    try:
        processor = AutoProcessor.from_pretrained(
            "HuggingFaceTB/SmolVLM-256M-Instruct", do_image_splitting=False
        )
    except OSError:
        pytest.skip("needs SmolVLM's processor from the Hugging Face hub")
    folder = tmp_path / "chat"
    project.edit(lambda record: record["steps"][1].update(image=None, text="Type\n<image> here."))
    assert main(["export", str(project.corpus), str(folder), "--format", "chat"]) == 0
    row = datasets.load_dataset("json", data_files=str(folder / "test.jsonl"), cache_dir=str(tmp_path))[
        "train"
    ][0]
    text = processor.apply_chat_template(row["messages"])
    inputs = processor(text=text, images=[str(folder / image) for image in row["images"]])
    assert (
        text.count("<image>")
        == len(inputs["pixel_values"][0])
        == len(project.records("test")[0]["steps"]) - 1
    )


def test_a_list_of_materials_or_of_verbs_does_not_beat_the_constant_text(trained, tmp_path):
    project, result = trained
    materials = Counter(name for record in project.records("train") for name in record["materials"])
    text = ", ".join(name for name, _ in materials.most_common(15)) + ". Cut it. Add it. Mix it."
    lines = [{"id": each["id"], "steps": [text] * len(each["steps"])} for each in project.records("test")]
    (file := tmp_path / "lists.jsonl").write_text("\n".join(map(json.dumps, lines)))
    keys = [*project.keys[:2], "encoder=pixels", "min_count=1"]
    page = Path(stepweave.run("evaluate", *keys, predictions=file)["report"]).read_text()
    assert "lists has not beaten the floors on any of" in page
    assert result["floors"]["constant_text"]["materials_named"] > 90


def test_a_plain_evaluate_leaves_the_runs_fuller_report(trained):
    project, result = trained
    stepweave.run("train", *project.keys, *BARELY, "swap_photos=true")
    again = stepweave.run("evaluate", run=result["run_id"], workspace=project.workspace)
    assert "Gain from the photos" in Path(again["report"]).read_text()


def test_new_weights_under_the_default_models_name_leave_no_old_score_in_mlflow(
    in_this_process, prepared, monkeypatch
):
    folder = write_sentence_encoder(prepared.folder / "sentences")
    monkeypatch.setattr(Options, "meaning_model", str(folder))
    keys = [*prepared.keys, "epochs=4", "lr=0.02", "metrics=[meaning]", f"meaning_model={folder}"]
    first = stepweave.run("train", *keys)
    weights = load_file(folder / "model.safetensors")
    save_file({name: each.flip(0) for name, each in weights.items()}, folder / "model.safetensors")
    second = stepweave.run("train", *keys)
    assert second["test"]["meaning"] != first["test"]["meaning"]
    assert prepared.mlflow()[1][second["run_id"]].data.metrics["test/meaning"] == second["test"]["meaning"]
