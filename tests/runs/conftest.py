import os
from unittest.mock import patch

import pytest

import stepweave
from stepweave.cli.main import main
from tests.commands import without_ray
from tests.runs.study import NAME, STUDY


@pytest.fixture(scope="session")
def studied(after_prepare, programs_but_java, tmp_path_factory):
    """A project with two studies that share a trial, and the first's result. The second was interrupted."""
    project = after_prepare[0].copy(tmp_path_factory.mktemp("studied") / "copy")

    def interrupted(experiment, *_):
        experiment.next_trial()
        raise KeyboardInterrupt

    with without_ray(), patch.dict(os.environ, PATH=programs_but_java):
        first = stepweave.run(*STUDY, *project.keys, "space.infill=[0,1]", name=NAME)
        with patch("stepweave.studies.running.run_trials", interrupted):
            assert main(["run", *STUDY, *project.keys, "space.infill=[0,2]"]) == 1
    return project, first


@pytest.fixture
def project(studied, in_this_process, tmp_path, monkeypatch):
    monkeypatch.chdir((project := studied[0].copy(tmp_path / "copy")).folder)
    return project


@pytest.fixture
def first(studied):
    return studied[1]
