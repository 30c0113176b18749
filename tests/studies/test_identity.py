"""Which changes make a new trial, which only new predictions or scores, and which nothing."""

import pytest

from stepweave.digests import own_source, source_digest
from stepweave.studies.identity import result_key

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
        ({}, {"min_count": 2}, "training"),
        ({}, {"infill": "0-1"}, "training"),
        ({}, {"infill": "0-0"}, None),
        ({}, {"tau": 5, "labeled_ratio": 0.5, "lambda_tc": 1}, None),
        ({}, {"gpus": 0}, None),
        ({}, {"beam": 1}, "decoding"),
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
    ("file", "stage"),
    [
        ("lstm.py", "training"),
        ("loop.py", "training"),
        ("collate.py", "training"),
        ("decoding.py", "decoding"),
        ("overlap.py", "scoring"),
        ("ray_train.py", None),
        ("reports/tables.py", None),
    ],
)
def test_a_change_of_code_redoes_only_what_runs_it(project, monkeypatch, file, stage):
    before = project.trial(**FULL)
    keys = before.key, before.decoding_key, result_key(before)
    [name] = (name for name in own_source() if name.endswith(f"/{file}"))
    with monkeypatch.context() as patched:
        patched.setitem(own_source(), name, f"{own_source()[name]}# an edit")
        source_digest.cache_clear()
        after = project.trial(**FULL)
        changed = [
            a != b for a, b in zip(keys, (after.key, after.decoding_key, result_key(after)), strict=True)
        ]
    source_digest.cache_clear()
    stages = zip(("training", "decoding", "scoring"), changed, strict=True)
    assert next((name for name, differs in stages if differs), None) == stage
