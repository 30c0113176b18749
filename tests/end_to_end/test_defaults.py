"""The demo, and the default model on Ray: with no key that changes it, and with two workers."""

import json
from pathlib import Path
from statistics import fmean

import pytest

import stepweave
from stepweave.storage import DiskLocation
from stepweave.storage.integrity import remove_checked
from tests.commands import Project, without_ray


def texts(file):
    return {each["id"]: each["steps"] for each in map(json.loads, Path(file).read_text().splitlines())}


def mean_words(steps):
    return fmean(len(step.split()) for step in steps)


def test_the_demo_has_ray_data_encode_its_photos_and_ends_with_a_report(tmp_path):
    out, err = Project(tmp_path).command("run", "demo", "corpus=synthetic:120", "epochs=1", "seeds=[0]")
    assert "Trials: 2 (0 reused)" in out
    assert "synthetic" in out
    assert "Fitting the photo-to-step embedding" in err
    assert any("Map(_Actor)" in log.read_text() for log in tmp_path.glob("workspace/logs/*/ray.log"))
    [report] = tmp_path.glob("workspace/reports/*/report.html")
    assert "labeled ratio" in report.read_text().lower()


def test_the_default_command_writes_texts_of_the_references_length(tmp_path):
    result = Project(tmp_path).json("run", "train", "corpus=synthetic:60", "size=tiny", "epochs=8")
    settings = json.loads(next(tmp_path.glob("workspace/trials/*/trained.json")).read_text())["settings"]
    assert [settings[key] for key in ("model", "decoding", "min_words")] == ["word_prior", "rerank", "auto"]
    [corpus] = tmp_path.glob("workspace/corpora/*/*/procedures.jsonl")
    lines = corpus.read_text().splitlines()
    references = [step["text"] for line in lines for step in json.loads(line)["steps"]]
    written = [step for steps in texts(result["predictions"]).values() for step in steps]
    assert mean_words(written) == pytest.approx(mean_words(references), rel=0.15)
    assert result["test"]["repetition"] < 10
    assert "without_photos" in result["floors"]


def test_two_workers_rerank_to_the_texts_of_one(prepared):
    """`xe` has no regression of its own, so the first worker fits that too, and hands it on."""
    keys = ["decoding=rerank", "samples=6", "min_words=auto", "no_repeat=auto", "epochs=4", "workers=2"]
    result = prepared.json("run", "train", *prepared.keys, *keys)
    [folder] = prepared.workspace.glob("trials/*/predictions/*")
    by_two, fit = texts(result["predictions"]), (folder / "search.json").read_text()
    for file in DiskLocation(folder).children():
        remove_checked(file)

    with without_ray():
        again = stepweave.run("evaluate", run=result["run_id"], workspace=prepared.workspace, workers=1)
    assert texts(again["results"][0]["predictions"]) == by_two
    assert (folder / "search.json").read_text() == fit
    assert len(set(map(tuple, by_two.values()))) == len(prepared.records("test"))
