import json
import os
import shutil
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import matplotlib
import pytest

import stepweave.tracking
from stepweave.cli.main import main
from stepweave.corpus.synthetic import draw_kitchen
from stepweave.features import floor_texts
from stepweave.garbage import collect_seldom
from stepweave.reports.document import Figure
from stepweave.reports.plotting import Canvas
from stepweave.storage import DiskLocation
from tests.commands import Project, without_ray


def pytest_configure():
    collect_seldom()


@pytest.fixture(scope="session", autouse=True)
def _own_machine():
    """No test reaches the cluster, the bucket, the tracking server or the workspace of whoever runs it."""
    with patch.dict(os.environ):
        for name in list(os.environ):
            if name.startswith(("AWS_", "OPENAI_")) or name in (
                "RAY_ADDRESS",
                "MLFLOW_TRACKING_URI",
                "STEPWEAVE_WORKSPACE",
            ):
                del os.environ[name]
        os.environ.update(AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
        os.environ.update(AWS_EC2_METADATA_DISABLED="true")
        yield


@pytest.fixture(scope="session", autouse=True)
def _no_work_twice():
    """Many tests' workspaces have the same training texts, and many commands a new home without fonts."""
    search, found = floor_texts.paragraphs, {}

    def paragraphs(procedures, language, tokenizer, max_steps):
        words = [tokenizer.split(step.text) for each in procedures for step in each.steps]
        if (key := repr((procedures, words, language, tokenizer.signature, max_steps))) not in found:
            found[key] = search(procedures, language, tokenizer, max_steps)
        return found[key]

    with (
        patch.object(floor_texts, "paragraphs", paragraphs),
        patch.dict(os.environ, MPLCONFIGDIR=matplotlib.get_cachedir()),
    ):
        yield


@pytest.fixture(scope="session")
def rendered():
    return set()


@pytest.fixture(scope="module", autouse=True)
def _figures_where_they_are_looked_at(request, rendered):
    """Rendering is a third of a small job's time. Other folders of tests render each kind of figure once."""
    folder, render = request.path.parent.name, Canvas.figure

    def figure(canvas, title, caption):
        if (folder, canvas._name) in rendered:
            return Figure(canvas._name, title, caption, "<svg/>", "", b"%PDF")
        rendered.add((folder, canvas._name))
        return render(canvas, title, caption)

    is_looked_at = folder in ("tests", "corpus", "end_to_end", "reports", "web")
    with nullcontext() if is_looked_at else patch.object(Canvas, "figure", figure):
        yield


@pytest.fixture(scope="session")
def programs_but_java(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    for program in (each for place in os.get_exec_path() for each in Path(place).glob("*")):
        if program.name != "java" and not (folder / program.name).is_symlink():
            (folder / program.name).symlink_to(program)
    return str(folder)


@pytest.fixture(scope="module", autouse=True)
def _java_only_for_its_own_tests(request, programs_but_java):
    """METEOR's jar takes ten seconds to start, in every process that scores."""
    with patch.dict(
        os.environ, {} if request.path.parent.name == "evaluation" else {"PATH": programs_but_java}
    ):
        yield


@pytest.fixture(scope="session")
def shared():
    """Real corpora and reference scores, which belong to others and are kept beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the third-party data in ../shared")
    return folder


@pytest.fixture(scope="session")
def drawn_kitchen(tmp_path_factory):
    """A synthetic corpus of 40 training, 5 validation and 5 test recipes."""
    folder = tmp_path_factory.mktemp("corpus") / "kitchen"
    draw_kitchen(DiskLocation(folder), 50)
    return folder


@pytest.fixture
def project(drawn_kitchen, tmp_path):
    """A user's folder with that corpus, and no workspace yet."""
    shutil.copytree(drawn_kitchen, tmp_path / "kitchen")
    return Project(tmp_path)


@pytest.fixture(scope="session")
def after_prepare(drawn_kitchen, tmp_path_factory):
    """Such a folder once it is prepared, and what `prepare` then prints. This starts no Ray."""
    project = Project(tmp_path_factory.mktemp("prepared"))
    shutil.copytree(drawn_kitchen, project.corpus)
    project.prepare_here(model="ssil", photo_features="joint")
    return project, stepweave.run("prepare", *project.keys, model="ssil", photo_features="joint")


@pytest.fixture
def prepared(after_prepare, tmp_path):
    """A copy of it, which a test may change."""
    return after_prepare[0].copy(tmp_path / "copy")


@pytest.fixture(scope="module")
def in_this_process():
    with without_ray():
        yield


@pytest.fixture
def ask(capsys):
    """Runs a command in this process, and gives its JSON or else all that it printed."""

    def command(*arguments, status=0):
        capsys.readouterr()
        found = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert found == status, err
        return json.loads(out) if "--json" in arguments and out else out + err

    return command
