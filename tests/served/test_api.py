"""`model=api` as a generator like the others."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import stepweave
from stepweave.errors import InputError, JobError
from stepweave.features.rows import photos_of
from stepweave.features.swapping import Donors, swapper
from stepweave.jobs import running, submitting
from stepweave.progress import Progress
from stepweave.storage.integrity import read_checked_table
from tests.served.mock import KEY, completion, error, files_with_the_key, parts, usual_text

pytestmark = pytest.mark.usefixtures("in_this_process")

API = {"model": "api", "model_args.name": "some/model", "model_args.resolution": 32, "meaning_model": None}


def keys(project, **more):
    return {"corpus": project.corpus, "workspace": project.workspace, "encoder": "pixels"} | API | more


def typed(project, **more):
    return [f"{key}={'null' if value is None else value}" for key, value in keys(project, **more).items()]


def texts(file):
    return {each["id"]: each["steps"] for each in map(json.loads, Path(file).read_text().splitlines())}


def test_a_run_goes_on_after_a_failure_and_counts_its_requests_tokens_and_faults(project, server, ask):
    command = ["run", "train", *typed(project, name="asked", swap_photos=True, hide_step=1)]
    due = ask(*command, "--dry-run", "--json")["requests"]
    assert not server.asked

    def script(request):
        if "Photo: none" in "".join(parts(request, "text")):
            return completion("UNFINISHED", "length")
        return f"<think>REASONING</think>{usual_text(request)}"

    server.script = lambda request: error(401) if len(server.asked) > 30 else script(request)
    assert "refuses the key" in ask(*command, status=2)
    assert f"Requests to send: at most {due - len(server.paid)}." in ask(*command, "--dry-run")

    server.script = script
    result, cut = ask(*command, "--json"), len(project.records("test"))
    assert len(server.paid) == due
    assert result["answers"] == {
        "requests": due,
        "refused": 0,
        "empty": 0,
        "cut": result["answers"]["cut"],
        "sampled": 0,
        "prompt_tokens": 100 * due,
        "completion_tokens": 7 * due,
    }
    [hidden] = result["results"]
    assert [steps[1] for steps in texts(hidden["predictions"]).values()] == [""] * cut
    assert 0 < result["answers"]["cut"] <= cut
    assert {len(steps) for steps in texts(result["predictions"]).values()} == {
        len(each["steps"]) for each in project.records("test")
    }
    assert (result["val"]["loss"], result["parameters"], result["reused"]) == (None, None, False)
    assert result["swapped"]["length"] == result["test"]["length"] > 0
    assert "nearest_photo" in result["floors"]
    page = Path(result["report"]).read_text()
    assert f"({result['answers']['cut']} cut)" in page
    assert not [word for word in ("REASONING", "UNFINISHED") if word in page]
    figures = project.mlflow()[1][result["run_id"]].data.metrics
    assert (figures["answers/prompt_tokens"], "val/loss" in figures) == (100 * due, False)

    # The answers outlive their run.
    assert ask(*command, "--json")["reused"]
    ask("clean", "--workspace", project.workspace)
    ask("clean", "asked", "--yes", "--workspace", project.workspace)
    assert not list(project.workspace.glob("trials/*/trained.json"))
    assert ask(*command, "--json")["test"] == result["test"]
    assert len(server.paid) == due
    assert not files_with_the_key(project.folder)


def test_a_study_over_prompts_and_folds_stands_beside_a_trained_model(project, server):
    def script(request):
        return (
            "Cut the onion into small pieces." if "Be exact." in parts(request, "text")[-1] else "Hm, well."
        )

    server.script, space = script, {"model_args.prompt": ["Guess.", "Be exact."], "model": ["xe", "api"]}
    given = keys(project, epochs=1, size="tiny", min_words=0, no_repeat=0, max_steps=2, folds=2, seeds=[0, 1])
    del given["model"]
    (file := project.folder / "prompts.yaml").write_text(json.dumps({"space": space}))
    due = stepweave.run(file, dry_run=True, **given)["requests"]
    study = stepweave.run(file, **given)

    assert (len(server.paid), server.paid_twice()) == (due, 0)
    assert {each["status"] for each in study["trials"]} == {"finished"}
    asked = [each for each in study["trials"] if each["params"]["model"] == "api"]
    assert [each["reused"] for each in asked] == [each["seed"] == 1 for each in asked]
    scores = {tuple(each["params"].values()): each["test"]["rouge_l"] for each in study["pooled"]}
    assert scores["Be exact.", "api"] > scores["Guess.", "api"]
    assert "XE" in Path(study["report"]).read_text()
    assert sum("prompt tokens" in note for note in study["notes"]) == 2


def test_a_sampled_study_asks_each_draw_in_its_turn_and_selects_on_validation(project, server):
    space = {"model_args.history": [0, 3, 9], "model_args.shots": [0, 1]}
    given = keys(project, trials=2, seeds=[0], max_steps=2)
    (file := project.folder / "prompts.yaml").write_text(json.dumps({"space": space}))
    due = stepweave.run(file, dry_run=True, **given)["requests"]
    study = stepweave.run(file, **given)
    assert 0 < len(server.paid) <= due
    assert study["best"] == max(study["trials"], key=lambda each: each["val"]["bleu4"])["params"]


def test_the_server_sees_training_examples_and_its_own_text_but_no_held_out_text(project, server):
    def mark(record):
        for step in record["steps"]:
            step["text"] = f"{record['split'].upper()}TEXT {step['text']}"

    project.edit(mark)
    given = keys(project, **{"model_args.shots": 2, "model_args.history": 20, "model_args.title": True})
    due = stepweave.run("train", dry_run=True, **given)["requests"]
    written = texts(stepweave.run("train", **given)["predictions"])
    said = ["".join(parts(request, "text")) for request in server.asked]
    assert 0 < len(said) <= due
    assert {(each.count("TRAINTEXT"), "VALTEXT" in each, "TESTTEXT" in each) for each in said} == {
        (2, False, False)
    }
    for record in project.records("test"):
        assert any(record["title"] in each and f"So far: {written[record['id']][0]}" in each for each in said)


def test_swapped_photos_are_those_that_a_trained_model_gets(prepared):
    shards = prepared.trial().prepared
    entries, donors = list(shards.snapshot.entries(shards.workspace, "test")), Donors(shards, "test")
    rows = read_checked_table(shards.shard("test", 0)).to_pylist()
    vectors = {
        name: vector
        for entry, row in zip(entries, rows, strict=True)
        for name, vector in zip(entry.photos, photos_of(row), strict=True)
    }
    swap = swapper(shards.snapshot, shards.workspace, "test")
    for entry, row in zip(entries, rows, strict=True):
        photos = swap(row["id"], shards.snapshot.photos_of(entry))
        assert np.array_equal([vectors[each.name] for each in photos], photos_of(donors.swap(row)))


def test_a_run_writes_for_new_photos_and_only_through_the_named_server(project, server, ask, monkeypatch):
    result = stepweave.run("train", **keys(project, name="asked"))
    record, where = project.records("test")[0], ["--workspace", project.workspace]
    photos = [project.corpus / step["image"] for step in record["steps"]]
    command = ["generate", "asked", *photos, "--materials", ",".join(record["materials"]), *where]
    paid = len(server.paid)
    assert ask(*command, "--json")["steps"] == texts(result["predictions"])[record["id"]]
    assert len(server.paid) == paid
    model = stepweave.load("asked", workspace=project.workspace)
    assert model.generate([photos[0], None])["steps"] == list(map(usual_text, server.paid[paid:]))

    of_corpus = ["run", "generate", "run=asked", f"corpus={project.corpus}", f"workspace={project.workspace}"]
    written = texts(ask(*of_corpus, "--json")["predictions"])
    assert list(written) == [each["id"] for each in project.records()]
    assert texts(result["predictions"]).items() <= written.items()
    hiding = ["run", "evaluate", "run=asked", "meaning_model=null", f"workspace={project.workspace}"]
    assert ask(*hiding, "hide_step=0", "--json")["results"][0]["test"]["length"]
    assert not server.paid_twice()

    assert "no weights to export" in ask("export", "asked", project.folder / "out", *where, status=2)
    assert "beam has no meaning" in ask(*command, "--beam", 2, status=2)
    assert "beam has no meaning" in ask(*hiding, "beam=2", status=2)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.address}/other")
    asked = len(server.asked)
    for refused in (command, [*hiding, "hide_step=1"]):
        assert f"asks the server {server.address}, which" in ask(*refused, status=2)
    assert len(server.asked) == asked
    assert stepweave.run("train", dry_run=True, **keys(project))["to_train"] == 1


def test_a_model_that_answers_nothing_is_not_scored_and_is_asked_again(project, server):
    server.script = lambda request: completion("")
    with pytest.raises(JobError, match=r"no whole answer \(\d+ empty\)"):
        stepweave.run("train", **keys(project, max_steps=1))
    assert len(server.asked) < 16  # too few to give up on before the end
    server.script = lambda request: None
    assert stepweave.run("train", **keys(project, max_steps=1))["answers"]["empty"] == 0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_args.name": ...}, "needs model_args.name"),
        ({"model_args.max_tokens": 0}, "max_tokens is 0"),
        ({"model_args.resolution": 3}, "photo's own"),
        ({"select": "tree_total"}, "predicts no tree"),
    ],
)
def test_bad_settings_are_refused_before_any_request(project, server, change, words):
    with pytest.raises(InputError, match=words):
        stepweave.run("train", **{key: each for key, each in keys(project, **change).items() if each != ...})
    assert not server.asked


def test_it_needs_an_address_and_photos(project, server, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    with pytest.raises(InputError, match="OPENAI_BASE_URL is not set"):
        stepweave.run("train", **keys(project))
    project.edit(lambda record: [step.update(image=None) for step in record["steps"]])
    with pytest.raises(InputError, match="has no photo"):
        stepweave.run("train", **keys(project))


def test_a_submitted_job_takes_the_address_and_the_name_as_they_are_and_no_key(project, server):
    (folder := project.folder / "weights").mkdir()
    (folder / "config.json").write_text("{}")
    sent = {}

    def submit(job_id, entrypoint, environment, command):
        shipped = Path(environment["working_dir"])
        sent.update(environment, job=(shipped / "job.json").read_text(), leaks=files_with_the_key(shipped))

    job = running.load("train", [], keys(project, **{"model_args.name": folder}))
    submitting.submit(job, SimpleNamespace(submit=submit, page=str), "train", Progress())
    assert sent["env_vars"]["OPENAI_BASE_URL"] == server.address
    assert json.loads(sent["job"])["job"]["given"]["model_args.name"] == str(folder)
    assert (KEY in str(sent), sent["leaks"]) == (False, [])
