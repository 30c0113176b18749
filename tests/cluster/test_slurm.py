"""The sbatch script on a real Slurm."""

import json

import pytest

from stepweave.storage.integrity import safetensors_header
from tests.cluster.rig import local_scores, pacing, processes_in, wait_until
from tests.cluster.slurm import running_slurm

pytestmark = pytest.mark.slow
SETTINGS = {"epochs": 40, "select": "paced", "beam": 1}


@pytest.fixture
def slurm():
    with running_slurm() as slurm:
        yield slurm


def saved_histories(project):
    """By trial. An epoch that was trained again would have other timings."""
    histories = {}
    for file in sorted(project.workspace.glob("trials/*/epochs/0*")):
        with file.open("rb") as stream:
            stored = json.loads(safetensors_header(stream)[1]["__metadata__"]["stepweave"])
        histories[file.parents[1]] = stored["history"]
    return histories


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_study_outlives_scancel_and_a_time_limit_and_gives_the_local_scores(
    slurm, nodes, prepared, tmp_path
):
    plain = prepared.copy(tmp_path / "plain")
    plugin, slowly = pacing(prepared)
    keys = [f"{key}={value}" for key, value in SETTINGS.items()]
    keys += [f"plugins=[{plugin}]", "space.infill=[0,1]", "seeds=[0]", "hide_step=null"]
    job = slurm.submit(prepared.folder, nodes, "infill_schedule", *prepared.keys, *keys, "--json")
    log, saved = prepared.folder / f"slurm-{job}.out", []

    def checkpoints():
        assert slurm.state(job) in ("PENDING", "RUNNING"), log.read_text()
        return set(prepared.workspace.glob("trials/*/epochs/0*"))

    def runs():
        return prepared.mlflow()[1].values()

    # The script is signalled two minutes before the limit, which the second command brings that near.
    known = set()
    for ending in (["scancel", job], ["scontrol", "update", f"JobId={job}", "TimeLimit=3"]):
        known |= wait_until(lambda known=known: checkpoints() - known)
        slurm.ask(*ending)
        assert slurm.wait_for_end(job) == ("CANCELLED" if "scancel" in ending else "FAILED"), log.read_text()
        assert {run.data.tags["stepweave.status"] for run in runs()} == {"interrupted"}, log.read_text()
        wait_until(lambda: not processes_in(prepared.folder), 30)
        saved.append(saved_histories(prepared))
        known |= set(prepared.workspace.glob("trials/*/epochs/0*"))
        slurm.requeue(job)
    slowly.unlink()
    assert slurm.wait_for_end(job) == "COMPLETED", log.read_text()

    output = log.read_text()
    assert (output.count("Interrupted."), output.count("Traceback")) == (2, 0), output
    for folder, history in (each for histories in saved for each in histories.items()):
        assert json.loads((folder / "trained.json").read_text())["history"][: len(history)] == history
    trials = json.JSONDecoder().raw_decode(output, output.index('{\n  "run_id"'))[0]["trials"]
    assert [trial["test"] for trial in trials] == [
        local_scores(plain, plugins=[str(plugin)], infill=infill, **SETTINGS) for infill in (0, 1)
    ]
    assert [run.info.status for run in runs()] == ["FINISHED"] * 3
