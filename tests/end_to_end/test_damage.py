"""A workspace that has lost files, holds them cut short, or has no room for more."""

import json
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from stepweave.cli.main import main
from stepweave.storage import DiskLocation
from stepweave.storage.integrity import is_whole
from tests.cluster.rig import local_scores
from tests.commands import Project
from tests.manual import ROOT

pytestmark = pytest.mark.slow

STUDY = ["run", "temperature", "corpus=synthetic:30", "size=tiny", "epochs=2", "seeds=[0]", "space.tau=[1,2]"]
STUDY += ["trials=2", f"plugins=[{ROOT}/examples/fresh_steps.py]", "--json"]

MADE_BY_THE_DRIVER = [
    *("corpora/*/*/procedures.jsonl", "corpora/*/*/images/*", "findings/*", "snapshots/*", "plugins/*"),
    *(
        "searches/*",
        "floors/*",
        "trials/*/timing.json",
        "reports/*/report.html",
        "reports/*/report-files.json",
    ),
    *("reports/*/optuna.db", "runs/*", "results/*", "attachments/*"),
    *("artifacts/*/artifacts/scores/test.json", "artifacts/*/artifacts/checkpoint/*"),
    *("artifacts/*/artifacts/predictions/test.jsonl", "artifacts/*/artifacts/report/means.csv"),
]
MADE_ON_RAY = [
    *("prepared/*/manifest.json", "prepared/*/vocabulary.json", "prepared/*/test/*", "prepared/*/floors/*"),
    *("prepared/*/fitted/*/*", "trials/*/trained.json", "trials/*/model.safetensors"),
    *("trials/*/predictions/*/test.jsonl", "trials/*/predictions/*/search.json", "scores/*"),
]


def cut(file):
    """At the end of a line where it has one, which is the hardest to notice."""
    data = file.read_bytes()
    file.write_bytes(data[: data.rfind(b"\n", 0, len(data) // 2) + 1 or len(data) // 2])


def delete(file):
    file.unlink()


def essence(result):
    return {
        repr(each["params"]): (each["run_id"], each["val"], each["test"]) for each in result["trials"]
    }, result["floors"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("damage"))
    return project, json.loads(project.command(*STUDY)[0])


@pytest.fixture
def copy(finished, tmp_path, monkeypatch):
    monkeypatch.chdir((project := finished[0].copy(tmp_path / "copy")).folder)
    return project


def spoil(project, harm, *patterns):
    files = [file for pattern in patterns for file in project.workspace.glob(pattern) if file.is_file()]
    assert files
    for file in files:
        harm(file)
    return files


def test_a_cut_at_any_place_is_noticed(finished, tmp_path):
    patterns = [each for each in MADE_ON_RAY if "jsonl" not in each] + ["photos/*/*", "corpora/*/*/images/*"]
    for file in (next(filter(Path.is_file, finished[0].workspace.glob(pattern))) for pattern in patterns):
        data, part = file.read_bytes(), DiskLocation(tmp_path / file.name)
        for size in (len(data), len(data) - 1, len(data) // 2, 9, 4, 0):
            part.path.write_bytes(data[:size])
            assert is_whole(part) == (size == len(data)), (file, size)


@pytest.mark.parametrize("harm", [cut, delete])
def test_what_the_driver_made_is_restored_without_ray(finished, copy, capsys, harm):
    logs, files = list(copy.workspace.glob("logs/*")), spoil(copy, harm, *MADE_BY_THE_DRIVER)
    assert main(STUDY) == 0
    out = capsys.readouterr().out
    assert essence(json.loads(out)) == essence(finished[1])
    assert list(copy.workspace.glob("logs/*")) == logs
    # Photos that are drawn anew have new dates, and so new findings. A timing is only a hint. The attachments
    # of the study while it ran are no longer needed, and the report below reads the others.
    optional = ("findings", "timing.json", "attachments")
    for file in (each for each in files if {each.parent.name, each.name}.isdisjoint(optional)):
        original = finished[0].workspace / file.relative_to(copy.workspace)
        assert file.stat().st_size > 0.9 * original.stat().st_size, file
    assert main(["report", finished[1]["run_id"]]) == 0


def test_what_ray_made_is_made_again_with_a_note(finished, copy):
    first, second = sorted(copy.workspace.glob("trials/*"))
    damaged = spoil(copy, cut, "photos/*/*", "prepared/*/floors/test*", "prepared/*/fitted/*/*")
    spoil(copy, cut, "scores/*")
    cut(first / "trained.json")
    delete(second / "model.safetensors")
    shutil.rmtree(copy.workspace / "artifacts")
    out, err = copy.command(*STUDY)
    assert essence(json.loads(out)) == essence(finished[1])
    for file in [*damaged, first / "trained.json"]:
        assert err.count(f"{file} is damaged, so it is made again") == 1
    assert f"{second}/model.safetensors is missing" in err
    assert main(["report", finished[1]["run_id"]]) == 0


def test_what_cannot_be_made_again_is_named(copy, capsys):
    cut(file := copy.workspace / "workspace.json")
    assert main(STUDY) == 2
    assert str(file) in capsys.readouterr().err


def test_a_job_that_does_not_read_the_corpus_names_a_cut_snapshot(finished, copy, capsys):
    spoil(copy, cut, "snapshots/*")
    assert main(["run", "evaluate", f"run={finished[1]['run_id']}", "score_by=group"]) == 2
    assert f"{copy.workspace}/snapshots/" in capsys.readouterr().err


def test_a_full_disk_is_named_and_the_job_resumes_once_there_is_room(prepared, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "small", disk]).returncode:
        pytest.skip("needs the right to mount a small disk")
    try:
        small = prepared.copy(disk / "project")
        study = [
            "run",
            "infill_schedule",
            *small.keys,
            "space.infill=[0]",
            "seeds=[0]",
            "hide_step=null",
            "epochs=30",
        ]
        with small.start(*study) as job, (disk / "ballast").open("wb", buffering=0) as ballast:
            small.wait_for_checkpoint(job)
            while job.poll() is None:
                with suppress(OSError):
                    while ballast.write(bytes(4096)):
                        pass
                time.sleep(0.01)
            err = job.stderr.read()
        assert "is full. Make room" in err
        assert "Traceback" not in err
        (disk / "ballast").unlink()
        [trial] = small.json(*study)["trials"]
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
    assert trial["test"] == local_scores(prepared, epochs=30)


@pytest.mark.parametrize("harm", [cut, delete])
@pytest.mark.parametrize("pattern", [*MADE_BY_THE_DRIVER, "photos/*/*", *MADE_ON_RAY])
def test_each_kind_of_file_in_turn(finished, copy, capsys, pattern, harm):
    spoil(copy, harm, pattern)
    if pattern in MADE_ON_RAY:  # Ray keeps the first token that a process reads, which here is another's
        out, _ = copy.command(*STUDY)
    else:
        assert main(STUDY) == 0
        out = capsys.readouterr().out
    assert essence(json.loads(out)) == essence(finished[1])
