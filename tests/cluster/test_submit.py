"""A study through the Jobs API, with its corpus and workspace on S3, and how a wrong shell is answered."""

import json

import pytest
import requests

from stepweave.storage import location_of
from tests.cluster.rig import local_scores

pytestmark = pytest.mark.slow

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
