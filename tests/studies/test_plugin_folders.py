"""Plugins of several files."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import pytest

import stepweave
from stepweave.jobs.running import load
from stepweave.jobs.submitting import _within_reach
from stepweave.plugins import archive, load_plugin, use_plugins
from stepweave.progress import Progress
from stepweave.storage import DiskLocation
from stepweave.workspace import Workspace
from tests.training.bench import train_and_record

METRIC = "import stepweave\n{}\n@stepweave.metric('mine')\ndef mine():\n    {}\n    return {}\n"
MINE = {"score.py": METRIC.format("import utils", "", "utils.VALUE"), "utils.py": "VALUE = 1"}
GRU = (Path(__file__).parents[2] / "examples/plain_gru.py").read_text()
GENERATOR = {
    "model.py": "from utils import LAYERS\n" + GRU.replace('int(plan.arguments["layers"])', "LAYERS"),
    "utils.py": "from pathlib import Path\nLAYERS = int(Path(__file__).with_name('layers.txt').read_text())",
    "layers.txt": "2",
}


@pytest.fixture(autouse=True)
def _apart(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.getbasetemp()))
    yield
    use_plugins([], only=True)


def written(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder


def loaded(path):
    return load_plugin(DiskLocation(path), is_new=True)


def value(path):
    return loaded(path).metrics["mine"].function()


@pytest.mark.parametrize("start", [{}, {"__init__.py": ""}])
@pytest.mark.parametrize(
    ("statement", "expression"),
    [
        ("import utils", "utils.VALUE"),
        ("from . import utils", "utils.VALUE"),
        ("import parts.deep", "parts.deep.VALUE"),
        ("from parts.deep import VALUE", "VALUE"),
        ("import my_idea.utils", "my_idea.utils.VALUE"),
        ("from my_idea.parts import deep", "deep.VALUE"),
    ],
)
def test_two_versions_never_mix_even_where_a_notebook_has_them_on_its_path(
    tmp_path, monkeypatch, start, statement, expression
):
    files = {"my-score.py": METRIC.format("", statement, expression), "parts/deep.py": "from utils import *"}
    folder = written(tmp_path / "my_idea", start | files | {"utils.py": "VALUE = 1", "go.py": "1 / 0"})
    for each in (folder, tmp_path):
        monkeypatch.syspath_prepend(each)
    first = loaded(folder).metrics["mine"].function
    written(folder, {"utils.py": "VALUE = 2"})
    assert (value(folder), first()) == (2, 1)
    assert not sys.modules.keys() & {"utils", "parts", "my_idea"}


def test_only_in_a_package_does_a_library_come_before_a_module_of_its_name(tmp_path):
    files = {"score.py": METRIC.format("import numpy, json", "", "numpy.pi, json.dumps(0)")}
    written(tmp_path, files | {"numpy.py": "pi = 3", "json.py": ""})
    assert value(tmp_path) == (3, "0")
    assert value(written(tmp_path, {"__init__.py": "from .score import mine"}))[0] > 3


def test_every_file_counts_but_for_caches_backups_and_stepweaves_own_folders(tmp_path):
    key = loaded(folder := written(tmp_path / "mine", MINE)).key
    assert key == "a1fe22f611740b53bfca0c1a.zip"  # another one would train every stored folder's trials again
    junk = [
        ".git/HEAD",
        ".utils.py.swp",
        "utils.py~",
        "#utils.py#",
        "utils.py.bak",
        "__pycache__/a.pyc",
        "a.ipynb",
    ]
    junk += ["out/workspace.json", "out/runs/a.json", "data/guides/procedures.jsonl", "data/guides/a.jpg"]
    assert loaded(written(shutil.copytree(folder, tmp_path / "renamed"), dict.fromkeys(junk, "("))).key == key
    keys = {key, *(loaded(written(folder, {"data/words.txt": text})).key for text in "ab")}
    (folder / "data/words.txt").rename(folder / "words.txt")
    assert len(keys | {loaded(folder).key}) == 4


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"workspace.json": ""}, "is a workspace"),
        ({"procedures.jsonl": ""}, "is a corpus"),
        ({"a/" * 9 + "b.txt": ""}, "more than 8 folders deep"),
        ({f"{number}.txt": "" for number in range(999)}, "1,000 files"),
        ({"big.txt": "x" * 21 * 10**6}, "20 MB, and with big.txt"),
        ({"utils.py": "\ndef f(:"}, "utils.py, line 2: SyntaxError"),
        ({"utils.py": "\n1 / 0"}, "utils.py, line 2: ZeroDivisionError"),
        ({"old.py": MINE["score.py"]}, "defines mine twice"),
        ({"score.py": ""}, "has no @stepweave"),
        ({"utils.py": "def f(): import common", "../common.py": ""}, "utils.py, line 1 imports common"),
        ({"more.py": "import importlib\nimportlib.import_module('utils')"}, "Use an import statement"),
    ],
)
def test_a_faulty_folder_is_refused(tmp_path, files, words):
    with pytest.raises(stepweave.InputError, match=words):
        loaded(written(tmp_path / "mine", MINE | files))


def test_links_are_followed_but_no_circle_and_no_pipe(tmp_path):
    folder = written(tmp_path / "mine", {"score.py": MINE["score.py"], "../utils.py": "VALUE = 7"})
    (folder / "utils.py").symlink_to("../utils.py")
    assert value(folder) == 7
    os.mkfifo(folder / "pipe")
    with pytest.raises(stepweave.InputError, match="no ordinary file"):
        loaded(folder)
    (folder / "again").symlink_to(".")
    with pytest.raises(stepweave.InputError, match="folders deep"):
        loaded(folder)


@pytest.mark.parametrize("place", ["beside", "beside, on the path", "elsewhere, on the path"])
@pytest.mark.parametrize("lines", [("import helper_of_mine", ""), ("", "from helper_of_mine import x")])
def test_one_file_that_imports_the_users_other_code_is_refused(tmp_path, monkeypatch, place, lines):
    helper = written(tmp_path / place.partition(",")[0], {"helper_of_mine.py": "x = 1"})
    file = written(tmp_path / "beside", {"score.py": METRIC.format(*lines, repr(place))}) / "score.py"
    if "path" in place:
        monkeypatch.syspath_prepend(helper)
    with pytest.raises(stepweave.InputError, match=r"imports helper_of_mine.* give that folder"):
        stepweave.run("train", corpus="synthetic:20", plugins=[file], workspace=tmp_path / "workspace")
    sys.modules.pop("helper_of_mine", None)


@pytest.mark.parametrize("is_editable", [True, False])
def test_an_installed_package_is_a_library_unless_it_is_editable(tmp_path, monkeypatch, is_editable):
    facts = {"METADATA": "Name: my_lab", "RECORD": "my_lab/__init__.py,,"}
    facts["direct_url.json"] = json.dumps({"dir_info": {"editable": is_editable}})
    files = {f"my_lab-1.dist-info/{name}": text for name, text in facts.items()} | {"my_lab/__init__.py": ""}
    monkeypatch.syspath_prepend(written(tmp_path / "site", files))
    file = (
        written(tmp_path / "own", {"score.py": METRIC.format("", "import my_lab", is_editable)}) / "score.py"
    )
    with pytest.raises(stepweave.InputError, match="imports my_lab") if is_editable else nullcontext():
        assert load_plugin(DiskLocation(file), is_new=True).metrics


def test_a_changed_copy_on_the_disk_is_not_used(tmp_path):
    source = loaded(written(tmp_path, MINE | {"words.txt": "changed copy"})).source
    shared = archive.on_disk(source)
    assert archive.on_disk(source) == shared
    (shared / "words.txt").write_text("other")
    assert (archive.on_disk(source) / "words.txt").read_text() == "changed copy"


def test_a_folder_keys_its_trials_and_travels_to_a_cluster_and_into_an_export(prepared, tmp_path):
    folder = written(tmp_path / "mine", GENERATOR)
    trial = prepared.trial([str(folder)], model="plain_gru", epochs=1)
    job = load("train", prepared.keys, {"plugins": [folder], "model": "plain_gru"})
    shipped = _within_reach(job, Workspace.locate(prepared.workspace), Progress()).options.plugins
    written(folder, {"layers.txt": "1"})
    assert prepared.trial([str(folder)], model="plain_gru", epochs=1).key != trial.key
    shutil.rmtree(folder)
    assert prepared.trial(shipped, model="plain_gru", epochs=1).key == trial.key

    use_plugins([], only=True)
    model = stepweave.load(train_and_record(trial).run_id, workspace=prepared.workspace)
    assert len(model._engine.bundle.model.generator.encoder.forwards) == 2
    export = model.export(tmp_path / "export")
    with pytest.raises(stepweave.InputError, match=r"plugin\.zip.*--trust-code"):
        stepweave.load(export)
    script = f"import stepweave; print(stepweave.load({str(export)!r}, trust_code=True).generate([None]))"
    elsewhere = os.environ | {"TMPDIR": str(written(tmp_path / "other", {"empty": ""}))}
    printed = subprocess.check_output([sys.executable, "-c", script], env=elsewhere, text=True)
    assert printed.strip() == str(model.generate([None]))
