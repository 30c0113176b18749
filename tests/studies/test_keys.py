"""Which changes make a new trial, which only new predictions or scores, and which nothing."""

import json
import pickle
from dataclasses import dataclass, field, replace
from importlib import metadata

import pytest

from stepweave import keys
from stepweave.errors import InputError
from stepweave.settings.schema import Settings
from stepweave.training.trial import Trial
from stepweave.training.trial_keys import decoding_key, result_key, training_key
from stepweave_models.config import GENERATORS

FITTED = {"min_words": "auto", "no_repeat": "auto"}
PRIOR, RETRIEVAL = {"model": "word_prior"}, {"model": "retrieval"}
FULL = {"model": "images2seq", "variant": "full", "labeled_ratio": "1/2"}


def redone(before, after):
    """The first stage that must run again."""
    if before.key != after.key:
        return "training"
    if before.decoding_key != after.decoding_key:
        return "decoding"
    return "scoring" if result_key(before) != result_key(after) else None


@pytest.mark.parametrize(
    ("base", "change", "stage"),
    [
        ({}, {"seed": 1}, "training"),
        ({}, {"lr": 0.01}, "training"),
        ({}, {"workers": 2}, "training"),
        ({}, {"width": 64, "dropout": 0, "weight_decay": 0, "label_smoothing": 0, "clip": 10}, None),
        (PRIOR | {"size": "small"}, {"width": 256, "dropout": 0.5}, None),
        ({}, {"width": 256}, "training"),
        ({"size": "small"}, {"dropout": 0}, "training"),
        ({}, {"weight_decay": 0.1}, "training"),
        ({}, {"label_smoothing": 0.1}, "training"),
        ({}, {"clip": 0}, "training"),
        (RETRIEVAL, {"width": 8, "dropout": 0.1, "weight_decay": 1, "label_smoothing": 0.1, "clip": 1}, None),
        ({"model": "tree_only"}, {"label_smoothing": 0.1}, None),
        ({}, {"min_count": 2}, "training"),
        ({}, {"infill": "0-1"}, "training"),
        ({}, {"infill": "0-0"}, None),
        ({}, {"tau": 5, "labeled_ratio": 0.5, "lambda_tc": 1}, None),
        ({}, {"gpus": 0}, None),
        ({}, {"beam": 1}, "decoding"),
        ({}, FITTED, "decoding"),
        ({}, {"decoding": "rerank"}, "decoding"),
        ({}, {"samples": 8, "top_p": 0.5}, None),
        (PRIOR, {"samples": 8}, "decoding"),
        (PRIOR, {"top_p": 0.5}, "decoding"),
        (PRIOR, {"decoding": "beam"}, "decoding"),
        ({"decoding": "sample"}, {"samples": 8, "beam": 1}, None),
        (RETRIEVAL, {"seed": 1, "epochs": 3, "beam": 1, "min_count": 2}, None),
        (RETRIEVAL, {"use_materials": True}, "training"),
        ({}, {"score_by": "group"}, "scoring"),
        ({"select": "rouge_l"}, {"beam": 1}, "training"),
        (FULL, {"tau": 5}, "training"),
        (FULL, {"tau": 0.5}, None),
        (FULL, {"labeled_ratio": 0.25}, "training"),
        (FULL, {"labeled_ratio": 0.501}, None),
        (FULL, {"lambda_s2i": 1}, "training"),
        (FULL | {"variant": "half"}, {"lambda_s2i": 1}, None),
        (FULL | {"labeled_ratio": 1}, {"lambda_t2i": 1}, None),
        ({"model": "tree_only"}, {"variant": "full", "beam": 1}, None),
    ],
)
def test_a_setting_redoes_only_what_it_affects(project, base, change, stage):
    assert redone(project.trial(**base), project.trial(**base | change)) == stage


def reword(record):
    record["steps"][0]["text"] += " Enjoy."


def drop_photo(record):
    record["steps"][0]["image"] = None


def drop_tree(record):
    record.pop("tree")


def rename_material(record):
    record["materials"][0] = "salt"


def regroup(record):
    record["group"] = f"{record['split']} {record['id'][-1]}"


def retitle(record):
    record["title"] = "Supper"


@pytest.mark.parametrize(
    ("settings", "edit", "split", "stage"),
    [
        ({}, reword, "train", "training"),
        ({}, reword, "val", "training"),
        ({}, drop_photo, "train", "training"),
        ({}, drop_photo, "test", "decoding"),
        ({}, drop_tree, "train", None),
        ({}, rename_material, "train", "scoring"),
        ({}, retitle, None, None),
        (PRIOR, regroup, "train", "training"),
        (RETRIEVAL, reword, "train", "training"),
        (FULL, drop_tree, "train", "training"),
        (FULL, rename_material, "train", "training"),
        (FULL, rename_material, "test", "decoding"),
        (FULL, drop_tree, "test", "scoring"),
    ],
)
def test_an_edit_of_the_corpus_redoes_only_what_reads_it(project, settings, edit, split, stage):
    before = project.trial(**settings)
    project.edit(edit, split)
    assert redone(before, project.trial(**settings)) == stage


def test_a_moved_corpus_and_workspace_keep_their_trials(project, tmp_path_factory):
    moved = project.copy(tmp_path_factory.mktemp("moved") / "there")
    assert redone(project.trial(**FULL), moved.trial(**FULL)) is None


@pytest.mark.parametrize(
    ("settings", "raised", "stage"),
    [
        ({}, "photos", "training"),
        ({}, "shards", "training"),
        ({}, "training", "training"),
        ({}, "xe", "training"),
        ({}, "decoding", "decoding"),
        ({}, "scoring", "scoring"),
        ({}, "glac", None),
        ({}, "floors", None),
        ({}, "fitted", None),
        ({"decoding": "rerank"}, "fitted", "decoding"),
        (PRIOR, "fitted", "training"),
        (FULL, "fitted", "training"),
        (FULL, "tree_rules", None),
        ({"select": "rouge_l"}, "decoding", "training"),
        ({"select": "rouge_l"}, "scoring", "training"),
    ],
)
def test_a_raised_version_redoes_only_what_depends_on_it(project, monkeypatch, settings, raised, stage):
    before = all_keys(project.trial(**settings))
    monkeypatch.setitem(keys.GENERATOR_VERSIONS if raised in GENERATORS else keys.STAGE_VERSIONS, raised, 2)
    after = all_keys(project.trial(**settings))
    assert next((name for name in before if before[name] != after[name]), None) == stage


def all_keys(trial):
    return {"training": trial.key, "decoding": trial.decoding_key, "scoring": result_key(trial)}


def test_new_tree_rules_retrain_a_model_that_learns_from_derived_trees(project, monkeypatch):
    project.edit(drop_tree)
    before = project.trial(**FULL)
    monkeypatch.setitem(keys.STAGE_VERSIONS, "tree_rules", 2)
    assert redone(before, project.trial(**FULL)) == "training"


def test_every_generator_has_a_version():
    built_in = {name for name, traits in GENERATORS.items() if traits.paper != "plugin"}
    assert keys.GENERATOR_VERSIONS.keys() == built_in


def test_a_new_setting_counts_only_away_from_its_default(project, monkeypatch):
    @dataclass(frozen=True)
    class Later(Settings):
        patience_steps: int | None = field(default=0, metadata={"trains": True})
        contrast: float = field(default=0.0, metadata={"trains": False})

    def later(**values):
        changed = replace(trial, settings=Later(**vars(trial.settings), **values))
        return training_key(changed), decoding_key(changed)

    trial = project.trial()
    monkeypatch.setattr(keys, "SEARCH_KEYS", (*keys.SEARCH_KEYS, "contrast"))
    assert later() == later(patience_steps=None) == (trial.key, trial.decoding_key)
    assert [key in later() for key in later(patience_steps=5)] == [False, True]
    assert [key in later() for key in later(contrast=0.5)] == [True, False]


def installing(monkeypatch, **versions):
    """None uninstalls a library."""
    real = metadata.version

    def version(library):
        if (found := versions.get(library, real(library))) is None:
            raise metadata.PackageNotFoundError(library)
        return found

    monkeypatch.setattr(metadata, "version", version)
    monkeypatch.setattr("stepweave.evaluation.scoring._version", version)


@pytest.mark.parametrize(
    ("versions", "stage"),
    [
        ({"fugashi": None, "unidic-lite": None}, None),
        ({"rjieba": "99"}, None),
        # Signatures print these, and stored scores must stay comparable with new ones.
        ({"nltk": "99"}, "scoring"),
        ({"textblob": "99"}, "scoring"),
    ],
)
def test_what_is_installed_retrains_nothing(project, monkeypatch, versions, stage):
    before = all_keys(trial := project.trial(select="rouge_l"))
    installing(monkeypatch, **versions)
    after = all_keys(again := project.trial(select="rouge_l"))
    assert next((name for name in before if before[name] != after[name]), None) == stage
    assert again.prepared.key == trial.prepared.key


def test_a_trial_travels_whole_as_a_pickle_and_as_json(project):
    trial = project.trial(**FULL, select="rouge_l")
    stored = json.loads(json.dumps(trial.to_json()))
    for copy in (pickle.loads(pickle.dumps(trial)), Trial.from_json(stored, trial.prepared.workspace)):
        assert (copy.to_json(), copy.settings, copy.prepared) == (stored, trial.settings, trial.prepared)
        assert training_key(copy) == trial.key
    assert str(project.workspace) not in json.dumps(stored)
    with pytest.raises(InputError, match="newer Stepweave"):
        Trial.from_json(stored | {"version": 4}, trial.prepared.workspace)
