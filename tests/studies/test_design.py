"""What a study will train, seen through `--dry-run`."""

import pytest

import stepweave
from stepweave.cli.main import main

pytestmark = pytest.mark.usefixtures("no_ray")


def dry_run(project, job, *arguments):
    keys = (key for key in project.keys if not key.startswith("model="))
    return stepweave.run(job, *keys, *arguments, dry_run=True)


def without_trees(project):
    project.edit(lambda record: record.pop("tree"))


def test_a_dry_run_lists_every_seed_of_every_setting_and_the_baseline(project):
    plan = dry_run(project, "labeled_ratio", "seeds=[3,4]")
    settings = [{"labeled_ratio": ratio} for ratio in (0, 0.125, 0.25, 0.5, 1)]
    settings.append({"labeled_ratio": None, "variant": "original"})
    assert plan["trials"] == [
        {"params": params, "seed": seed, "reused": False} for params in settings for seed in (3, 4)
    ]
    assert (plan["to_train"], plan["estimated_seconds"]) == (12, None)
    assert not (project.workspace / "trials").exists()


def test_a_setting_given_as_a_flag_gets_a_hint(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["run", "train", "--epochs", "2"])
    assert "as in epochs=2" in capsys.readouterr().err


def test_each_generator_gets_its_own_baseline(project):
    plan = dry_run(project, "labeled_ratio", "seeds=[0]", "space.model=[glac,ssid]")
    assert [trial["params"]["model"] for trial in plan["trials"] if "variant" in trial["params"]] == [
        "glac",
        "ssid",
    ]


def test_the_variants_of_tree_only_are_one_trial(project):
    plan = dry_run(project, "ablation", "seeds=[0]")
    assert (len(plan["trials"]), plan["to_train"]) == (26, 26)
    assert "beam" not in " ".join(plan["notes"])


def test_a_lambda_grid_says_when_two_of_its_weights_cannot_matter(project):
    whole, half = (dry_run(project, "lambda_grid", "seeds=[0]", f"labeled_ratio={r}") for r in (1, 0.5))
    assert (whole["to_train"], half["to_train"]) == (3, 27)
    assert ["have no effect" in " ".join(plan["notes"]) for plan in (whole, half)] == [True, False]
    for keys in ([], ["lambda_s2i=0.1"]):
        notes = dry_run(project, "temperature", "seeds=[0]", "labeled_ratio=1", *keys)["notes"]
        assert ("have no effect" in " ".join(notes)) == bool(keys)


def test_a_corpus_without_trees_gets_derived_ones_and_says_so(project):
    without_trees(project)
    notes = " ".join(dry_run(project, "labeled_ratio")["notes"])
    assert "training trees are derived from the text by rules" in notes
    assert "scores are against rule-derived trees" in notes


@pytest.mark.parametrize(("trees", "labels"), [(None, 1), ("person", 1), ("rules", 39), ("any", 40)])
def test_derived_trees_never_replace_a_persons_and_by_default_give_way(project, trees, labels):
    drawn = project.records("train")[0]
    project.edit(lambda record: record["tree"].update(by="person") if record == drawn else record.pop("tree"))
    trial = project.trial(variant="half", trees=trees)
    assert trial.labels == labels
    assert list(trial.truths("train")[0].tree.materials) == drawn["tree"]["materials"]


def test_truncation_is_reported(project):
    cut = sum(len(record["steps"]) > 4 for record in project.records("train"))
    assert any(
        f"cuts {cut} of 40 train" in note for note in dry_run(project, "train", "max_steps=4")["notes"]
    )


@pytest.mark.parametrize(
    ("command", "has_trees", "words"),
    [
        ("temperature variant=original", True, "variant=original has no merging tree"),
        ("labeled_ratio trees=person", False, "(there are: rules)"),
        ("infill_schedule space.infill=[1,1-1]", True, "they come to the same thing"),
        ("train model=tree_only labeled_ratio=0", False, "learns from trees alone"),
        ("train variant=half trees=person", True, "(there are: synthetic)"),
        ("train hide_step=9", True, "Give a position from 0 to"),
        ("train encoder=resnet18 weights=missing.pth", True, "Supply them in one of three ways"),
        ("train tagger=missing", True, "missing"),
    ],
)
def test_a_job_that_makes_no_sense_on_this_corpus_is_refused(project, capsys, command, has_trees, words):
    if not has_trees:
        without_trees(project)
    job, *arguments = command.split()
    assert main(["run", job, *project.keys, *arguments]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("edit", "split", "words"),
    [
        (lambda record: record.update(id="same"), "val", "procedures.jsonl:19: duplicate id"),
        (lambda record: record["steps"][0].update(image="gone.png"), "val", ':9: steps[0].image "gone.png"'),
        (lambda record: record["steps"][0].update(image="procedures.jsonl"), "test", "procedures.jsonl:10: "),
        (lambda record: record["tree"]["steps"].reverse(), "val", "procedures.jsonl:9: tree"),
        (lambda record: record.update(split="train"), "val", "val"),
    ],
    ids=["duplicate id", "missing photo", "no photo", "invalid tree", "empty split"],
)
def test_a_faulty_corpus_is_refused_with_its_line(project, capsys, edit, split, words):
    project.edit(edit, split)
    assert main(["run", "train", *project.keys]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("infill_schedule epochs=2", "infill=0-1-2-2 comes to 0-2"),
        ("temperature space.use_materials=[true,false]", "Only some settings read the materials"),
        ("temperature minutes=5", "synthetic"),
    ],
)
def test_what_would_mislead_gets_a_note(project, command, words):
    assert words in " ".join(dry_run(project, *command.split())["notes"])
