import base64
import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import requests
import safetensors.torch
import torch
import torchvision

import stepweave
from stepweave.cli.main import main
from stepweave.digests import digest_bytes
from stepweave.inference.exporting import read_export, write_export
from stepweave.services import Service, free_ports, http_status
from stepweave.storage import DiskLocation
from tests.commands import Project
from tests.storage.damage import change_a_byte


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere") / "model"
    assert main(["export", trained.run_id, str(folder), "--workspace", str(trained.project.workspace)]) == 0
    return folder


def as_row(photos, materials):
    return {
        "photos": [base64.b64encode(Path(each).read_bytes()).decode() for each in photos],
        "materials": materials,
    }


def test_it_writes_the_stored_prediction_without_workspace_ray_or_mlflow(trained, exported, monkeypatch):
    photos, materials, stored = trained.case()
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    out, err = Project(exported.parent).command(
        "generate", "model", *photos, "--materials", ",".join(materials), "--json"
    )
    assert json.loads(out) == stored
    assert {line.rpartition("|")[2].strip() for line in err.splitlines()} & {"torch", "ray", "mlflow"} == {
        "torch"
    }
    assert str(trained.project.folder) not in (exported / "stepweave.json").read_text()


def test_mlflow_loads_it(trained, exported, monkeypatch):
    import mlflow

    monkeypatch.setattr(sys, "path", list(sys.path))  # MLflow puts the export's code on it
    model = mlflow.pyfunc.load_model(str(exported))
    cases = [trained.case(number) for number in (0, 1)]
    assert model.predict([as_row(*case[:2]) for case in cases]) == [case[2] for case in cases]
    assert len(model.predict([{"photos": ["_", "_"]}])[0]["steps"]) == 2


@pytest.mark.slow
def test_mlflow_serves_it_and_reads_no_file_for_a_client(trained, exported, tmp_path):
    [port], (photos, materials, stored) = free_ports(1), trained.case()
    command = ["mlflow", "models", "serve", "-m", str(exported), "--env-manager=local", f"--port={port}"]
    path = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    server = Service("it", command, tmp_path / "log", lambda: http_status(port, "/ping") == 200, path)
    server.start()
    try:
        server.wait_until_ready()
        good, bad = (
            requests.post(f"http://127.0.0.1:{port}/invocations", json={"dataframe_records": [row]})
            for row in (as_row(photos, materials), {"photos": photos})
        )
    finally:
        server.stop()
    assert good.json() == {"predictions": [stored]}
    assert (bad.status_code, "base64" in bad.json()["message"]) == (400, True)


def test_an_encoders_weights_go_along_as_safetensors(exported, tmp_path):
    torch.save(state := torchvision.models.resnet18().state_dict(), tmp_path / "own.pth")
    files, file = read_export(DiskLocation(exported)), DiskLocation(tmp_path / "own.pth")
    settings = replace(files.description.settings, encoder="resnet18")
    description = replace(
        files.description, settings=settings, encoder_content=digest_bytes(file.read_bytes())
    )
    files = replace(files, description=description, encoder_file=file)
    stored = read_export(DiskLocation(write_export(files, tmp_path / "model"))).encoder_weights()
    torch.testing.assert_close(safetensors.torch.load(stored), dict(state))

    file.write_bytes(b"other weights")
    with pytest.raises(stepweave.InputError, match="does not hold the resnet18 weights"):
        write_export(files, tmp_path / "second")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["model", "own.pth"]


def test_an_export_overwrites_nothing(exported):
    with pytest.raises(stepweave.InputError, match="exists already"):
        stepweave.load(exported).export(exported)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("stepweave.json", '{"version": 4}', "newer Stepweave"),
        ("stepweave.json", "[", "is damaged"),
        ("model.safetensors", "cut", "is damaged"),
        ("model.safetensors", None, "is no exported model"),
    ],
)
def test_a_damaged_or_newer_export_is_named(exported, tmp_path, name, content, words):
    file = shutil.copytree(exported, tmp_path / "model") / name
    shutil.rmtree(file.parent / ".checksums")  # as in an export of 0.2
    file.write_text(content) if content else file.unlink()
    with pytest.raises(stepweave.InputError, match=words):
        stepweave.load(file.parent)


@pytest.mark.parametrize("name", ["model.safetensors", "stepweave.json"])
def test_a_changed_byte_in_an_export_is_named(exported, tmp_path, name):
    change_a_byte(file := shutil.copytree(exported, tmp_path / "model") / name)
    with pytest.raises(stepweave.InputError, match=f"{file} is damaged"):
        stepweave.load(file.parent)


def test_a_model_with_zeroed_weights_neither_generates_nor_exports(trained, tmp_path, capsys):
    project = trained.project.copy(tmp_path / "copy")
    [file] = project.workspace.glob("trials/*/model.safetensors")
    file.write_bytes(file.read_bytes()[:-4096] + bytes(4096))
    for command, argument in [("generate", trained.case()[0][0]), ("export", str(tmp_path / "model"))]:
        assert main([command, trained.run_id, argument, "--workspace", str(project.workspace)]) == 2
        assert str(file) in capsys.readouterr().err
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("old", "resizing"),
    [
        ({"version": 1}, {"edge": 256, "resampling": "bilinear"}),
        ({"version": 2, "as_timm": True}, {"edge": 235, "resampling": "bicubic"}),
    ],
)
def test_an_old_export_keeps_its_resizing_when_it_is_exported_again(exported, tmp_path, old, resizing):
    folder = shutil.copytree(exported, tmp_path / "old", ignore=shutil.ignore_patterns(".checksums"))
    description = json.loads((folder / "stepweave.json").read_text())
    del description["resizing"]
    description["settings"]["encoder"] = "resnet50"
    (folder / "stepweave.json").write_text(json.dumps(description | old))
    again = json.loads((stepweave.load(folder).export(tmp_path / "new") / "stepweave.json").read_text())
    assert (again["version"], again["resizing"]) == (3, resizing)
