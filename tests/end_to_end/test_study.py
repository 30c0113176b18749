"""One study on Ray Tune, killed and run again, and all that a user then does with it."""

import json
import shutil
import socket
from pathlib import Path

import optuna
import pytest
import torch

import stepweave
from stepweave.storage import DiskLocation
from stepweave.storage.integrity import write_checked_json
from stepweave.training.trial import TEST
from tests.training.bench import score_trial, train


def test_it_has_the_scores_of_a_plain_undisturbed_loop(killed_and_resumed, prepared):
    result = killed_and_resumed[2]
    torch.set_num_threads(1)  # as a worker with cpus=1 has
    for each in result["trials"]:
        trial = prepared.trial(epochs=60, lr=0.01, **each["params"])
        train(trial)
        assert (each["status"], each["reused"], each["epochs"]) == ("finished", False, 60)
        assert each["test"] == score_trial(trial, TEST).values
        assert each["val"]["loss"] == min(row["val/loss"] for row in trial.read_record()["history"])
    assert result["best"] == min(result["trials"], key=lambda each: each["val"]["loss"])["params"]
    assert set(result["floors"]) == {
        "random_text",
        "nearest_photo",
        "constant_text",
        "without_photos",
        "chain",
    }


def test_mlflow_has_one_closed_run_for_the_study_and_one_for_each_trial(killed_and_resumed):
    project, _, result = killed_and_resumed
    client, runs = project.mlflow()
    assert set(runs) == {result["run_id"], *(each["run_id"] for each in result["trials"])}
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    assert "report/report.html" in [file.path for file in client.list_artifacts(result["run_id"], "report")]
    for each in result["trials"]:
        data = runs[each["run_id"]].data
        assert data.tags["mlflow.parentRunId"] == result["run_id"]
        assert data.tags["corpus.synthetic"] == "true"
        assert data.tags["version.torch"] in torch.__version__
        assert data.params["infill"] == each["params"]["infill"]
        assert data.metrics["test/bleu4"] == each["test"]["bleu4"]
        assert data.metrics["speed/tokens_per_second"] > 0 < data.metrics["speed/data_wait_share"] < 1
        assert data.metrics["speed/peak_memory_mb"] > 100
        curve = client.get_metric_history(each["run_id"], "curve/val/loss")
        assert [point.step for point in curve] == list(range(1, 61))
        assert {"checkpoint", "predictions"} <= {file.path for file in client.list_artifacts(each["run_id"])}


def test_a_repeat_and_another_job_reuse_its_trials_without_ray(killed_and_resumed):
    project, command, result = killed_and_resumed
    logs = set((project.workspace / "logs").iterdir())
    again = project.json(*command)
    assert again == result | {"trials": [each | {"reused": True} for each in result["trials"]]}
    single = project.json("run", "train", *project.keys, "epochs=60", "lr=0.01", "infill=1-1", "tau=5")
    assert (single["reused"], single["run_id"]) == (True, result["trials"][1]["run_id"])
    assert set((project.workspace / "logs").iterdir()) == logs


@pytest.mark.slow
def test_the_studys_best_trial_writes_a_corpus_that_has_no_text(killed_and_resumed, tmp_path):
    project, result = killed_and_resumed[0].copy(tmp_path / "copy"), killed_and_resumed[2]
    [best] = (each for each in result["trials"] if each["params"] == result["best"])
    stored = Path(project.mlflow()[0].download_artifacts(best["run_id"], "predictions/test.jsonl", tmp_path))
    unwritten = [
        {"id": record["id"], "steps": [{"image": step["image"]} for step in record["steps"]]}
        for record in project.records("test")
    ]
    (project.corpus / "procedures.jsonl").write_text("\n".join(map(json.dumps, unwritten)))
    written = project.json("run", "generate", f"run={result['run_id']}", f"corpus={project.corpus}")
    assert Path(written["predictions"]).read_text() == stored.read_text()


def test_its_trials_ran_without_ray_train_and_optuna_opens_their_curves(killed_and_resumed):
    project, _, result = killed_and_resumed
    assert not any("TrainController" in log.read_text() for log in project.workspace.glob("logs/*/ray.log"))
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{Path(result['report']).parent}/optuna.db")
    assert [(each.params, each.value, each.user_attrs["run_id"]) for each in study.trials] == [
        (each["params"], each["val"]["loss"], each["run_id"]) for each in result["trials"]
    ]
    assert [list(each.intermediate_values) for each in study.trials] == [list(range(1, 61))] * 2
    assert study.best_params == result["best"]


def test_trials_of_different_versions_get_a_note(killed_and_resumed, tmp_path):
    project, command, result = killed_and_resumed
    assert "different versions" not in " ".join(result["notes"])
    copy = project.copy(tmp_path / "copy")
    file = next(copy.workspace.glob("trials/*/trained.json"))
    record = json.loads(file.read_text())
    write_checked_json(DiskLocation(file), record | {"versions": record["versions"] | {"torch": "1.0"}})
    again = stepweave.run(*command[1:], *copy.keys)
    words = f"torch 1.0 (1 of them) and {record['versions']['torch']} (1 of them)."
    assert words in " ".join(again["notes"])
    assert words in Path(again["report"]).read_text()


def test_a_dry_run_finds_only_the_new_seed_to_train(killed_and_resumed):
    plan = stepweave.run(*killed_and_resumed[1][1:], "seeds=[0,1]", dry_run=True)
    assert [(each["seed"], each["reused"]) for each in plan["trials"]] == [(0, True), (1, False)] * 2
    assert plan["estimated_seconds"] > 0


def test_report_and_compare_need_the_records_alone(killed_and_resumed, tmp_path):
    project, _, result = killed_and_resumed
    copy = project.copy(tmp_path / "copy")
    for folder in ("trials", "scores", "prepared", "snapshots", "reports", "../kitchen"):
        shutil.rmtree(copy.workspace / folder)
    own = Path(result["report"]).parent  # the tables' labels have their folder's name
    page = stepweave.report(result["run_id"], out=tmp_path / own.name, workspace=copy.workspace)
    tables = [
        file.name for pattern in ("table-*.tex", "means.csv", "trials.csv") for file in own.glob(pattern)
    ]
    assert len(tables) > 2
    assert all(Path(page).with_name(name).read_bytes() == (own / name).read_bytes() for name in tables)
    assert "Sample outputs" in Path(page).read_text()  # what gained most needs all the texts

    first, second = result["trials"]
    by_id = copy.json("compare", first["run_id"], second["run_id"])
    by_setting = (f"{result['run_id']}:infill={infill}" for infill in (0, 1))
    assert stepweave.compare(*by_setting, workspace=copy.workspace) == by_id
    assert by_id["rouge_l"]["delta"] == pytest.approx(second["test"]["rouge_l"] - first["test"]["rouge_l"])
    assert by_id["rouge_l"]["seeds"] == 1

    floor = f"{result['run_id']}:floor=nearest_photo"
    gain = second["test"]["rouge_l"] - result["floors"]["nearest_photo"]["rouge_l"]
    assert copy.json("compare", floor, second["run_id"])["rouge_l"]["delta"] == pytest.approx(gain)
    for sides, hidden, message in [
        ((floor + "s", second["run_id"]), None, "Give one of: .*nearest_photo"),
        ((floor, second["run_id"]), 30, "again with hide_step=30"),
        ((first["run_id"], floor), 30, "again with hide_step=30"),
    ]:
        with pytest.raises(stepweave.InputError, match=message):
            stepweave.compare(*sides, hide_step=hidden, workspace=copy.workspace)


def test_evaluate_hides_each_photo_and_trains_nothing(killed_and_resumed, tmp_path):
    project, _, result = killed_and_resumed
    copy = project.copy(tmp_path / "copy")
    models = {file: file.stat().st_mtime_ns for file in copy.workspace.glob("trials/*/model.safetensors")}
    run = result["trials"][0]["run_id"]
    results = copy.json("run", "evaluate", f"run={run}", "hide_step=each", "beam=1")["results"]
    steps = {record["id"]: len(record["steps"]) for record in copy.records("test")}
    assert [each["hide_step"] for each in results] == list(range(max(steps.values())))
    for each in results:
        lines = map(json.loads, Path(each["predictions"]).read_text().splitlines())
        assert [(line["id"], len(line["steps"])) for line in lines] == list(steps.items())
    assert models == {file: file.stat().st_mtime_ns for file in models}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_finds_the_study_in_mlflows_ui(killed_and_resumed):
    from playwright.sync_api import expect, sync_playwright

    project, _, result = killed_and_resumed
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with project.start("ui", "--port", port) as server, sync_playwright() as playwright:
        try:
            [address] = (word for word in server.stdout.readline().split() if word.startswith("http"))
            # The page may ask for fonts or news. No name but loopback's resolves.
            only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=[only_loopback, "--disable-quic"]
            )
            (page := browser.new_page()).goto(address)
            expect(page.get_by_text("infill_schedule").first).to_be_visible(timeout=120_000)
            page.goto(address.replace("/runs", f"/runs/{result['trials'][0]['run_id']}"))
            expect(page.get_by_text("test/bleu4").first).to_be_visible(timeout=120_000)
        finally:
            server.terminate()
    assert server.returncode == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


@pytest.mark.slow
def test_a_further_seed_trains_after_an_edit_of_the_test_split(prepared):
    keys = ["temperature", *prepared.keys, "space.tau=[1]", "baseline=null", "epochs=1"]
    prepared.json("run", *keys, "seeds=[0]")
    prepared.edit(lambda record: record["steps"][0].update(text="Wash it all."), "test")
    trials = prepared.json("run", *keys, "seeds=[0,1]")["trials"]
    assert [(trial["status"], trial["reused"]) for trial in trials] == [
        ("finished", True),
        ("finished", False),
    ]
