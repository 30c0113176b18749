"""Filters, trees, splits and the command, on a corpus as the source."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from stepweave.cli import import_
from stepweave.cli.main import main
from stepweave.corpus.check import check
from stepweave.corpus.records import hashed_split
from stepweave.errors import InputError
from stepweave.importers import archives, detection, downloads, source
from tests.corpus.samples import jsonl, npy, record
from tests.importers.sources import imported, photo, write

MANUAL = (Path(__file__).parents[2] / "docs/importing.md").read_text(encoding="utf-8")
CHAIN = {"materials": [0, 1], "steps": [1, None]}


def dish(name, *images, materials=("2 tbsp of oil", "1 cup oil"), **fields):
    steps = [{"text": f"Stir {name}.", "image": image} for image in images or (None, None)]
    return {"id": name, "materials": materials, "steps": steps, **fields}


def test_filters_leave_neither_procedures_nor_their_photos(tmp_path):
    dishes = [
        dish("kept", "a.png", "a.png", rating=5, tree=CHAIN),
        dish("short", "b.png"),
        dish("bare", "b.png", "b.png", materials=["oil"]),
        dish("gap", "b.png", None),
        dish("broken", "b.png", "cut.png"),
    ]
    files = {
        "procedures.jsonl": jsonl(*dishes),
        "a.png": photo(1),
        "b.png": photo(2),
        "cut.png": photo()[:99],
    }
    corpus = imported(
        tmp_path, files, all_photos=True, min_steps=2, min_materials=2, normalize_materials=True
    )
    [kept] = corpus.records
    assert (kept["materials"], kept["original_materials"]) == (["oil", "oil"], ["2 tbsp of oil", "1 cup oil"])
    assert (kept["rating"], kept["tree"]) == (5, CHAIN)
    assert [file.read_bytes() for file in corpus.folder.rglob("*.png")] == [photo(1)]
    assert [corpus.skipped("procedure", word) for word in ("2 steps", "2 materials", "photo")] == [1, 1, 2]
    assert corpus.skipped("photo", "broken") == 1
    assert len((corpus.folder / "skipped.jsonl").read_text().splitlines()) == 5


def test_bad_lines_are_skipped_with_their_places(tmp_path):
    lines = jsonl(record("a"), "{broken", record("a"), record("b", split="soon"), record("c"))
    corpus = imported(tmp_path, {"mine.jsonl": lines}, language="en")
    assert [(each["id"], each["language"]) for each in corpus.records] == [("a", "en"), ("c", "en")]
    places = [kind["examples"][0].split(": ")[0] for kind in corpus.result["skipped"]]
    assert places == ["mine.jsonl:2", "mine.jsonl:3", "mine.jsonl:4"]


def test_vectors_follow_the_photos_paths_and_must_have_one_width(tmp_path):
    files = {"a.jsonl": jsonl(dish("a", "images/x/1.jpg", "images/y/1.jpg", "images/z/1.jpg"))}
    pickled = npy(np.array([{"a": 1}], dtype=object))
    features = write(tmp_path / "vectors", {"x/1.npy": npy(np.ones(3)), "y/1.npy": pickled})
    assert imported(tmp_path, files, features=features).photos == [npy(np.ones(3)), None, None]
    write(features, {"z/1.npy": npy(np.ones(4))})
    with pytest.raises(InputError, match=r"procedure 'a': .*one encoder"):
        imported(tmp_path, files, features=features)


def test_trees_are_joined_by_id_and_never_replace_a_persons(tmp_path):
    drawn = {"materials": [1, 1], "steps": [1, None], "by": "person"}
    dishes = jsonl(dish("1"), dish("2"), dish("3"), dish("4", tree=drawn))
    trees = [
        {"id": 1, "tree": drawn},
        {"id": "2", **CHAIN},
        {"id": "3", "steps": [None]},
        {"id": "4", **CHAIN},
    ]
    write(tmp_path, {"trees.jsonl": jsonl(*trees, {"id": "5", **CHAIN})})
    corpus = imported(tmp_path, {"a.jsonl": dishes}, trees=tmp_path / "trees.jsonl")
    assert [each.get("tree") for each in corpus.records] == [drawn, CHAIN, None, drawn]
    assert [corpus.skipped("tree", word) for word in ("not fit", "person's", "has its id")] == [1, 1, 1]


def test_procedures_with_trees_get_their_own_shares_and_take_their_groups_along(tmp_path):
    labeled = [dish(f"t{n}", tree=CHAIN, group=f"g{n}", split="train") for n in range(20)]
    others = [dish(f"o{n}", group=f"g{n}") for n in range(60)]
    records = imported(tmp_path, {"a.jsonl": jsonl(*labeled, *others)}, tree_splits="50/25/25").records
    splits = [each["split"] for each in records]
    assert Counter(splits[:20]) == {"train": 10, "val": 5, "test": 5}
    assert splits[20:40] == splits[:20]
    assert splits[40:] == [hashed_split(f"g{n}") for n in range(20, 60)]


@pytest.mark.parametrize("split", ["train", "val"])
def test_three_procedures_fill_three_splits(tmp_path, split):
    names = [name for name in map(str, range(99)) if hashed_split(name) == split][:3]
    corpus = imported(tmp_path, {"a.jsonl": jsonl(*map(record, names))})
    assert corpus.result["splits"] == {"train": 1, "val": 1, "test": 1}
    assert check(corpus.folder)["problems"] == []
    assert "test would be empty" in corpus.result["warnings"][-1]["message"]


@pytest.mark.parametrize("fields", [{"split": "train"}, {"group": "one"}])
def test_given_splits_and_groups_are_not_broken_to_fill_a_split(tmp_path, fields):
    result = imported(tmp_path, {"a.jsonl": jsonl(*(record(name, **fields) for name in "abcd"))}).result
    assert sorted(result["splits"].values()) == [0, 0, 4]
    assert ["split is empty" in problem["message"] for problem in result["problems"]] == [True, True]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--format", "pdf"], "--format is 'pdf'"),
        (["--language", "Klingon!"], "--language is"),
        (["--encoding", "hex"], "--encoding is"),
        (["--tree-splits", "80/20"], "such as 76/12/12"),
        (["--tree-splits", "8/1/1"], "no procedure has a tree"),
        (["--features", "nowhere"], "no such folder"),
        (["--trees", "in/b.csv"], "invalid JSON"),
        (["--min-steps", "2"], "Skipped 1 procedure: it has fewer than 2 steps"),
    ],
)
def test_bad_flags_are_named_and_leave_nothing(tmp_path, monkeypatch, capsys, flags, cause):
    monkeypatch.chdir(write(tmp_path, {"in/a.jsonl": jsonl(record()), "in/b.csv": "id,text\n1,Boil.\n"}))
    assert main(["import", "in/a.jsonl", "out", *flags]) == 2
    assert cause in capsys.readouterr().err
    assert [child.name for child in tmp_path.iterdir()] == ["in"]


def test_a_folder_of_two_formats_needs_a_choice(tmp_path):
    files = {"a.csv": "id,text\n1,Boil.\n", "b.md": "1. Pour."}
    with pytest.raises(InputError, match=r"table \(a.csv\), markdown \(b.md\)"):
        imported(tmp_path, files)
    assert imported(tmp_path, files, format="markdown").texts == [["Pour."]]


def test_the_manuals_table_imports_and_json_is_what_check_says(tmp_path, monkeypatch, capsys):
    table = re.search(r"```csv\n(.*?)```", MANUAL, re.DOTALL)[1] + "toast,1,Toast it.,,\negg,1,Boil it.,,\n"
    monkeypatch.chdir(write(tmp_path, {"steps.csv": table}))
    assert main(["import", "steps.csv", "out", "--json"]) == 0
    result, checked = json.loads(capsys.readouterr().out), check("out")
    assert (result["format"], result["procedures"], result["problems"]) == ("table", 3, [])
    assert all(result[key] == value for key, value in checked.items() if key != "warnings")
    assert main(["import", "steps.csv", "out", "--overwrite"]) == 0
    assert capsys.readouterr().out.startswith(
        "Read as table.\nSkipped 2 photos: there is no such file, so it counts as missing\n"
        '    steps.csv:2, step 1: "photos/tea-1.jpg"\n'
    )


def test_the_help_and_the_manual_state_the_real_formats_and_limits():
    assert import_.FORMATS == detection.CHOICES
    assert all(f"| `{name}` |" in MANUAL for name in detection.FORMATS)
    stated = [
        f"{source.DOCUMENT_BYTES // 10**6} MB",
        f"{archives.ARCHIVE_BYTES // 10**9} GB and {archives.ARCHIVE_FILES:,} files",
        f"{archives.ARCHIVE_RATIO} times its packed size",
        f"{downloads.DOWNLOAD_TRIES} tries of {downloads.DOWNLOAD_SECONDS} seconds",
    ]
    assert [limit for limit in stated if limit not in MANUAL] == []
