"""The demo, and a job with no key that changes its model."""

import json
from pathlib import Path
from statistics import fmean

import pytest

import stepweave
from tests.commands import Project, without_ray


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


def test_the_default_job_writes_texts_of_the_references_length(tmp_path):
    """test_folds.py runs this model on Ray."""
    with without_ray():
        keys = {"corpus": "synthetic:60", "size": "tiny", "epochs": 8, "workspace": tmp_path / "workspace"}
        result = stepweave.run("train", **keys)
    settings = json.loads(next(tmp_path.glob("workspace/trials/*/trained.json")).read_text())["settings"]
    assert [settings[key] for key in ("model", "decoding", "min_words")] == ["word_prior", "rerank", "auto"]
    [corpus] = tmp_path.glob("workspace/corpora/*/*/procedures.jsonl")
    lines = corpus.read_text().splitlines()
    references = [step["text"] for line in lines for step in json.loads(line)["steps"]]
    predictions = map(json.loads, Path(result["predictions"]).read_text().splitlines())
    written = [step for each in predictions for step in each["steps"]]
    assert mean_words(written) == pytest.approx(mean_words(references), rel=0.15)
    assert result["test"]["repetition"] < 10
    assert "without_photos" in result["floors"]
