"""A study on two nodes, with MLflow's server on a real PostgreSQL and its artifacts on S3."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import sqlalchemy

from stepweave.runs.records import Run
from stepweave.services import Service, free_ports
from stepweave.tracking.tracker import Tracker
from stepweave.workspace import Workspace
from tests.cluster.rig import local_scores, running_rig

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def postgres():
    """Its address. Debian keeps the server's programs off the PATH, and they refuse to run as root."""
    found = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if not found:
        pytest.skip("needs PostgreSQL")
    programs, [port] = Path(found).resolve().parent, free_ports(1)
    as_user = ["setpriv", "--reuid=nobody", "--clear-groups", "--regid=65534"] * (os.getuid() == 0)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if as_user:
            shutil.chown(folder, "nobody")
        initialise = [*as_user, programs / "initdb", "--username=mlflow", "--encoding=UTF8", "data"]
        subprocess.run(initialise, cwd=folder, check=True, capture_output=True)
        command = [
            *as_user,
            programs / "postgres",
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-k",
            "",
        ]
        log = Path(folder) / "log"
        server = Service(
            "PostgreSQL", command, log, lambda: "ready to accept" in log.read_text(), {"LC_ALL": "C"}
        )
        server.start()
        try:
            server.wait_until_ready()
            yield f"postgresql+psycopg2://mlflow@127.0.0.1:{port}/postgres"
        finally:
            server.stop()


@pytest.fixture(scope="module")
def rig(postgres, after_prepare, tmp_path_factory):
    with running_rig(after_prepare[0], tmp_path_factory.mktemp("cluster"), database=postgres) as rig:
        yield rig


def test_a_study_gives_the_local_scores_and_its_report_comes_back_from_s3(rig, postgres, prepared, tmp_path):
    result = rig.result(rig.submit("infill_schedule", "space.infill=[0,1]", "seeds=[0]", "epochs=3"))
    for trial in result["trials"]:
        assert trial["test"] == local_scores(prepared, epochs=3, **trial["params"])
        rig.assert_recorded_once(trial)
    runs = rig.runs()[1]
    assert len({runs[trial["run_id"]].data.tags["stepweave.workers"] for trial in result["trials"]}) == 2
    with sqlalchemy.create_engine(postgres, poolclass=sqlalchemy.NullPool).connect() as connection:
        assert set(connection.scalars(sqlalchemy.text("SELECT run_uuid FROM runs"))) >= runs.keys()
    stored = rig.s3_client().list_objects_v2(Bucket="stepweave", Prefix="artifacts/")["Contents"]
    assert any(each["Key"].endswith(f"{result['run_id']}/artifacts/report/report.html") for each in stored)
    rig.project.command("report", result["run_id"], "--out", tmp_path / "paper")
    assert "V-Infill" in (tmp_path / "paper/report.html").read_text()


def test_a_run_may_have_a_longer_name_than_postgresql_holds(rig):
    with Tracker(Workspace.locate(None)) as tracker:
        run = tracker.open(Run("長" * 300, key="0" * 24, job="study", params={"corpus": "x" * 1000}))
    assert rig.runs()[1][run.run_id].info.run_name == "長" * 250
