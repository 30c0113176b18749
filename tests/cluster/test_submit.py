"""A study through the Jobs API, with its corpus and workspace on S3, and how a wrong address is answered."""

import json
import os
import socket

import pytest
import requests

from stepweave.cli.main import main
from stepweave.errors import InputError
from stepweave.features.snapshot import take_snapshot
from stepweave.features.sources import upload_corpus, uploaded_snapshot
from stepweave.progress import Progress
from stepweave.storage import DiskLocation, location_of, parse_location
from stepweave.workspace import Workspace
from tests.cluster.rig import local_scores
from tests.corpus.samples import noise

OWN_STUDY = "defaults: [labeled_ratio]\nbaseline: null\nepochs: 3\nspace: {labeled_ratio: [1/4, 1]}\n"


@pytest.fixture(scope="module")
def submitted(rig):
    corpus = location_of("s3://stepweave/my corpora/kitchen")
    files = [file for file in rig.project.corpus.rglob("*") if file.is_file()]
    corpus.map(lambda f: (corpus / str(f.relative_to(rig.project.corpus))).write_bytes(f.read_bytes()), files)
    (rig.project.folder / "ratios.yaml").write_text(OWN_STUDY)
    submission = rig.submission("ratios.yaml", f"corpus={corpus}", "model=images2seq", "seeds=[0]")
    out, err = rig.project.command(*submission, "--wait", "--json")
    return json.loads(out), err


@pytest.mark.slow
def test_it_gives_the_scores_of_the_same_study_on_this_machine(rig, submitted, prepared):
    result, err = submitted
    assert [trial["params"] for trial in result["trials"]] == [{"labeled_ratio": 0.25}, {"labeled_ratio": 1}]
    for trial in result["trials"]:
        assert trial["test"] == local_scores(
            prepared, model="images2seq", variant="full", epochs=3, **trial["params"]
        )
        rig.assert_recorded_once(trial)
    assert b"labeled ratio" in location_of(result["report"]).read_bytes().lower()
    assert f"{rig.address}/#/jobs/stepweave-" in err
    assert f"{rig.environment['MLFLOW_TRACKING_URI']}/#/experiments/" in err
    assert not rig.project.workspace.exists()


@pytest.mark.slow
def test_the_job_is_listed_with_its_output_and_shows_no_secret(rig, submitted):

    [job] = json.loads(rig.jobs("list", "--json")[0])["jobs"]
    assert (job["status"], job["command"].split()[0]) == ("succeeded", "ratios.yaml")
    output = rig.jobs("logs", job["job_id"])[0]
    assert "floor: nearest_photo" in output
    assert "has no job" in rig.jobs("stop", "stepweave-none", status=2)[1]

    token = {"Authorization": f"Bearer {rig.environment['RAY_AUTH_TOKEN']}"}
    shown = [
        output,
        *submitted[1:],
        repr(rig.runs()[1]),
        requests.get(f"{rig.address}/api/jobs/", headers=token).text,
    ]
    assert "AWS_ENDPOINT_URL" in shown[-1]
    [logs] = (rig.workspace / "logs").children()
    shown += [
        (logs / "ray.log").read_bytes().decode(),
        location_of(submitted[0]["report"]).read_bytes().decode(),
    ]
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "RAY_AUTH_TOKEN"):
        assert rig.environment[name] not in "".join(shown)


def test_a_local_corpus_is_uploaded_once_by_content(rig, project, monkeypatch):
    workspace, written = Workspace(rig.workspace / "another"), []
    write = type(rig.workspace).write_bytes
    monkeypatch.setattr(
        type(rig.workspace), "write_bytes", lambda to, data: (written.append(to), write(to, data))
    )

    def upload():
        written.clear()
        snapshot = take_snapshot(DiskLocation(project.corpus), workspace)
        there = uploaded_snapshot(upload_corpus(snapshot, workspace, Progress()), workspace)
        assert there.digest == snapshot.digest
        return there, sum("/uploads/photos/" in str(file) for file in written)

    assert upload()[1] == len(list(project.corpus.glob("images/*")))
    assert upload()[1] == 0
    noise().save(changed := project.corpus / project.records()[0]["steps"][0]["image"])
    content, (there, count) = changed.read_bytes(), upload()
    changed.unlink()
    first = next(there.entries(workspace, "train"))
    assert (count, there.read_photo(first.procedure.steps[0].image, first.photos[0])) == (1, content)


@pytest.fixture
def silent_port():
    """It accepts connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("RAY_AUTH_TOKEN", "another", "wants the cluster's token"),
        ("STEPWEAVE_WORKSPACE", "s3://no-such-bucket/work", "has no such bucket"),
        ("STEPWEAVE_WORKSPACE", "s3://key:hidden@stepweave/work", "has no bucket's name"),
        ("AWS_ENDPOINT_URL", "http://me:hidden@127.0.0.1:{port}", "Check AWS_ENDPOINT_URL"),
        ("MLFLOW_TRACKING_URI", "127.0.0.1:{port}", "Write http://127.0.0.1:"),
    ],
)
def test_a_wrong_setting_of_the_shell_is_named(rig, monkeypatch, silent_port, variable, value, words):
    monkeypatch.setenv(variable, value.format(port=silent_port))
    err = rig.project.command(*rig.submission("train"), status=2)[1]
    assert words in err
    assert "hidden" not in err


def test_a_wrong_address_is_named(rig, silent_port, capsys):
    for address in (f"127.0.0.1:{silent_port}", os.environ["MLFLOW_TRACKING_URI"]):
        assert main(["jobs", "list", "--address", address]) == 2
        assert "Give the URL of Ray's dashboard" in capsys.readouterr().err


def test_s3_behaves_as_a_disk_does(rig, tmp_path):
    data = os.urandom(1_300_000)
    for root in (DiskLocation(tmp_path), rig.workspace / "contract"):
        assert (root / "absent").children() == []
        with pytest.raises(FileNotFoundError):
            (root / "absent").open()
        for name, content in {"b/ご +%20.bin": data, "b/empty": b"", "a": b"1", "a.json": b"[]"}.items():
            (root / name).write_bytes(content)
        assert [(each.name, each.is_folder()) for each in root.children()] == [
            ("a", False),
            ("a.json", False),
            ("b", True),
        ]
        with (root / "b/ご +%20.bin").open() as stream:
            stream.seek(-10, os.SEEK_END)
            assert stream.read() == data[-10:]
            stream.seek(5)
            assert stream.read() == data[5:]
        with (root / "b/empty").open() as stream:
            assert stream.read() == b""
        before = root.stamps()("a")
        (root / "a").write_bytes(b"2")
        assert None is not before != root.stamps()("a")
        (root / "a").remove()
        assert (root.stamps()("a"), (root / "a").exists(), (root / "b").exists()) == (None, False, True)
        assert location_of(str(root / "b")) == root / "b"


def test_a_listing_runs_past_its_first_page(rig):
    folder, names = rig.workspace / "many", [f"{number:04}" for number in range(1010)]
    folder.map(lambda name: (folder / name).write_bytes(b""), names)
    assert [child.name for child in folder.children()] == names
    assert folder.stamps()(names[-1])


def test_other_kinds_of_address_are_refused():
    with pytest.raises(InputError, match="gs:// is not supported"):
        parse_location("gs://bucket/folder")
