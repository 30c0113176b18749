"""No way into a job learns from what it tests."""

import json
import shutil
from unittest.mock import Mock

import pytest

import stepweave
from stepweave import InputError
from stepweave.corpus.records import SPLITS, hashed_split
from stepweave.features.snapshot import Snapshot, take_snapshot
from stepweave.features.sources import upload_corpus
from stepweave.jobs import running
from stepweave.jobs.submitting import submit
from stepweave.migration import open_store
from stepweave.progress import Progress
from stepweave.runs.selectors import find_run
from stepweave.settings.schema import Options
from stepweave.storage import DiskLocation
from stepweave.studies.planner import Planner
from stepweave.workspace import Workspace
from tests.commands import QUICK as SETTINGS
from tests.commands import Project

pytestmark = pytest.mark.usefixtures("in_this_process")

QUICK = ["model=xe", "epochs=1", "metrics=[rouge_l]"]
SHARED = (
    "The splits leak, which can raise scores: 5 of the 5 test procedures share a group with train or val."
)


def number(record):
    return int(record["id"][-2:])


def share_photos(project, pairs):
    """Each key's recipe gets the first photo of its value's. Numbers that end in 8 are val, and in 9 test."""

    def change(record):
        if number(record) in pairs:
            record["steps"][0]["image"] = f"images/synthetic-{pairs[number(record)]:05d}-0.png"

    project.edit(change)


def five_products(project):
    project.edit(lambda record: record.update(group=f"g{number(record) // 10}"))


def numbers(planner):
    entries = planner.snapshot.entries
    return {
        name: {int(each.procedure.id[-2:]) for each in entries(planner.workspace, name)} for name in SPLITS
    }


def test_sound_splits_keep_their_keys(project):
    planner = project.planner()
    assert planner.snapshot == take_snapshot(DiskLocation(project.corpus), planner.workspace)
    assert project.planner(allow_leaks=True).snapshot == planner.snapshot
    assert "shared" not in planner.snapshot.summary()


def test_test_stays_whole_and_check_tells_what_is_left_out(project):
    before = numbers(project.planner())
    # Recipe 2 shares only with a validation recipe that is itself left out.
    share_photos(project, {0: 9, 1: 8, 18: 19})
    project.edit(lambda record: number(record) in (2, 18) and record.update(group="g"))
    planner = project.planner()
    assert numbers(planner) == {
        "train": before["train"] - {0, 1},
        "val": before["val"] - {18},
        "test": before["test"],
    }
    assert "shared" not in planner.snapshot.summary()
    [note] = planner.snapshot.leaks
    assert note.startswith("2 of the 40 train procedures share")
    assert note in stepweave.run("train", *project.keys, *QUICK, dry_run=True)["notes"]
    checked = stepweave.check(project.corpus)
    assert (checked["problems"], checked["left_out"], checked["warnings"][-1]["message"]) == (
        [],
        [1, 2, 19],
        note,
    )


@pytest.mark.parametrize("job", ["train", "prepare", "infill_schedule"])
def test_splits_that_leave_too_little_are_refused(project, job):
    five_products(project)
    [problem] = stepweave.check(project.corpus)["problems"]
    with pytest.raises(InputError, match=r"folds=5.*allow_leaks=true") as error:
        stepweave.run(job, *project.keys)
    assert problem["message"] in str(error.value)


def test_allowed_leaks_train_on_everything_and_say_so(project):
    key = project.trial(model="xe").key
    five_products(project)
    planner = project.planner(allow_leaks=True)
    assert planner.snapshot.summary()["shared"] == SHARED
    assert planner.trial(SETTINGS).key == key


def test_a_snapshot_that_an_earlier_release_stored_with_leaks_says_so(project):
    planner = project.planner()
    stored = planner.snapshot.to_json() | {"leaks": ['Give those that share them one "group".']}
    del stored["shared"]
    opened = Snapshot.from_json(stored, planner.workspace)
    assert (opened.leaks, opened.summary()["shared"][:15]) == ([], "The splits leak")


def test_an_uploaded_corpus_is_split_as_the_folder_would_be(project):
    share_photos(project, {0: 9})
    expected, workspace = numbers(project.planner()), Workspace.locate(project.folder / "other")
    workspace.create()
    folder = upload_corpus(take_snapshot(DiskLocation(project.corpus), workspace), workspace, Progress())
    shutil.rmtree(project.corpus)
    assert numbers(Planner(Options(corpus=str(folder)), workspace, Progress())) == expected


def test_submit_refuses_before_it_uploads(project):
    five_products(project)
    with pytest.raises(InputError, match="folds=5"):
        submit(running.load("train", project.keys, {}), Mock(), "train", Progress())
    assert not (project.workspace / "uploads").exists()


def test_a_hashed_split_that_is_empty_gets_a_group(project):
    names = [name for name in map("g{}".format, range(100)) if hashed_split(name) == "train"]
    project.edit(lambda record: record.update(group=names[number(record) // 5], split=None))
    assert [len(each) for each in numbers(project.planner()).values()] == [40, 5, 5]
    assert stepweave.check(project.corpus)["problems"] == []


def test_hashed_splits_keep_together_what_shares_a_photo(project):
    project.edit(lambda record: record.update(split=None))
    hashed = numbers(project.planner())
    assert hashed == {
        name: {n for n in range(50) if hashed_split(f"synthetic-{n:05d}") == name} for name in SPLITS
    }
    pair = min(hashed["train"]), max(hashed["test"])
    share_photos(project, dict([pair]))
    splits = numbers(project.planner())
    assert any(own >= set(pair) for own in splits.values())
    assert sum(map(len, splits.values())) == 50
    checked = stepweave.check(project.corpus)
    assert (checked["leaks"], checked["splits"]) == ([], {name: len(own) for name, own in splits.items()})


def test_a_given_split_without_photos_is_refused_and_a_hashed_one_gets_some(project):
    def blind(record):
        if record["split"] == "test" or hashed_split(record["id"]) == "test":
            record["steps"] = [{"text": step["text"]} for step in record["steps"]]

    project.edit(blind)
    with pytest.raises(InputError, match="no step in test has a photo"):
        project.planner(allow_leaks=True)
    project.edit(lambda record: record.update(split=None))
    assert all(each.without_photos < each.size for each in project.planner().snapshot.splits.values())


@pytest.mark.parametrize("folds", [None, 2])
def test_a_tree_that_began_as_a_runs_suggestion_is_trained_on_and_never_scored(project, folds):
    project.edit(
        lambda record: record["tree"].update(started_from="run abc" if number(record) < 20 else "rules")
    )
    options = Options(corpus=str(project.corpus), folds=folds)
    for planner in Planner.for_each_fold(options, Workspace.locate(project.workspace), Progress()):
        for split in SPLITS:
            for each in planner.snapshot.entries(planner.workspace, split):
                assert (each.procedure.tree is None) == (split != "train" and each.procedure.line <= 20)


def test_a_model_is_scored_on_what_it_has_seen_only_if_that_is_allowed(project, tmp_path):
    run = stepweave.run("train", *project.keys, *QUICK)["run_id"]
    shutil.copytree(project.corpus, (other := Project(tmp_path / "other")).corpus)
    other.edit(lambda record: number(record) == 0 and record.update(split="test", id="renamed"))
    keys = {"run": run, "corpus": str(other.corpus), "workspace": str(project.workspace)}
    with pytest.raises(
        InputError, match=r"1 of the 6 test procedures share text or a photo.*allow_leaks=true"
    ):
        stepweave.run("evaluate", **keys)
    assert "1 of the 6 test" in shared_in(stepweave.run("evaluate", **keys, allow_leaks=True), project)

    # Where the other corpus leaks only within itself, the floors keep to the model's training split.
    shutil.copy(project.corpus / "procedures.jsonl", other.corpus)
    five_products(other)
    result = stepweave.run("evaluate", **keys)
    assert any("only its test split is used" in note for note in result["notes"])
    assert shared_in(result, project) is None


def shared_in(result, project):
    return find_run(open_store(project.workspace), result["run_id"]).corpus.get("shared")


def test_another_system_may_have_trained_on_what_the_floors_leave_out(project):
    lines = [{"id": each["id"], "steps": ["Stir."] * len(each["steps"])} for each in project.records("test")]
    (file := project.folder / "theirs.jsonl").write_text("\n".join(map(json.dumps, lines)))
    keys = [*project.keys[:2], "encoder=pixels", f"predictions={file}", "metrics=[rouge_l]"]
    share_photos(project, {0: 9})
    assert "may have trained on them" in shared_in(stepweave.run("evaluate", *keys), project)
    five_products(project)
    with pytest.raises(InputError, match="allow_leaks=true"):
        stepweave.run("evaluate", *keys)


def test_the_chat_export_has_a_jobs_splits(project, ask):
    def export(name, *flags, status=0):
        return ask("export", project.corpus, project.folder / name, "--format", "chat", *flags, status=status)

    def sizes(name):
        return [len((project.folder / name / f"{split}.jsonl").read_text().splitlines()) for split in SPLITS]

    share_photos(project, {0: 9})
    export("fair")
    five_products(project)
    assert "--allow-leaks" in export("refused", status=2)
    export("whole", "--allow-leaks")
    assert (sizes("fair"), sizes("whole")) == ([39, 5, 5], [40, 5, 5])
    assert "The splits leak" in (project.folder / "whole/README.md").read_text()
