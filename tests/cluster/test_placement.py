import tomllib
from pathlib import Path

import pytest
import yaml

from stepweave.cluster.placement import (
    Node,
    granted_cpus,
    launchers_nodes,
    runs_the_head_holds,
    trials_at_once,
)
from stepweave.errors import InputError
from stepweave.settings.defaults import resolve

HEAD, ONE_GPU, FOUR_GPUS = Node(2, 0), Node(8, 1), Node(6, 4)


@pytest.mark.parametrize(
    ("settings", "nodes", "trials"),
    [
        ({}, [HEAD, HEAD], 4),
        ({"cpus": 2, "workers": 2}, [Node(3, 0)] * 4, 2),
        ({}, [HEAD, ONE_GPU, FOUR_GPUS], 5),
        ({"gpus": 0}, [HEAD, ONE_GPU], 10),
        ({"gpus": 0.3}, [ONE_GPU], 3),
        ({"gpus": 0.25}, [HEAD, ONE_GPU, FOUR_GPUS], 4 + 6),
        ({"workers": 2}, [ONE_GPU, FOUR_GPUS], 2),
    ],
)
def test_trials_are_packed_as_far_as_each_node_allows(settings, nodes, trials):
    assert trials_at_once(resolve(settings), nodes) == trials


@pytest.mark.parametrize("settings", [{"workers": 6}, {"cpus": 9}])
def test_a_trial_that_can_never_fit_is_refused(settings):
    with pytest.raises(InputError, match="does not fit: there are 16 CPUs and 5 GPUs"):
        trials_at_once(resolve(settings), [HEAD, ONE_GPU, FOUR_GPUS])


def test_only_the_cpus_that_slurm_or_taskset_grant_count(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 2, 4}, raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "8")
    assert granted_cpus() == 3
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "2")
    assert granted_cpus() == 2


def test_a_job_on_the_aws_head_counts_the_gpus_that_may_be_started(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert launchers_nodes() == []
    (file := tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    assert launchers_nodes() == []
    file.write_text((Path(__file__).parents[2] / "cluster.yaml").read_text())
    assert launchers_nodes() == [HEAD, *[ONE_GPU] * 8]


def test_the_aws_file_fits_rays_schema_and_opens_no_port():
    from ray.autoscaler._private.util import validate_config

    config = yaml.safe_load((Path(__file__).parents[2] / "cluster.yaml").read_text())
    validate_config(config)
    kinds = config["available_node_types"]
    assert "security_group" not in config["provider"]
    assert "0.0.0.0" not in str(config)
    assert (kinds["gpu"]["min_workers"], "GPU" in kinds["head"]["resources"]) == (0, False)
    assert all("IamInstanceProfile" in kind["node_config"] for kind in kinds.values())
    assert "RAY_AUTH_MODE=token" in " ".join(config["setup_commands"])


def test_the_aws_file_mounts_what_an_install_needs_and_no_environment():
    root = Path(__file__).parents[2]
    config = yaml.safe_load((root / "cluster.yaml").read_text())
    wheel = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    mounted = [root / source for place, source in config["file_mounts"].items() if "stepweave" in place]
    for needed in [
        *wheel["packages"],
        *wheel["force-include"],
        "pyproject.toml",
        "README.md",
        "constraints.txt",
    ]:
        assert any((root / needed).is_relative_to(each) for each in mounted)
    assert not any((root / ".venv").is_relative_to(each) for each in mounted)


def test_the_heads_memory_limits_the_runs_but_never_to_none():
    assert [runs_the_head_holds(gigabytes * 1e9) for gigabytes in (0.1, 11)] == [1, 13]
