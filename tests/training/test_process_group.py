"""How the workers of one Ray Train run join each other. This starts no Ray."""

import os
from datetime import timedelta
from unittest.mock import patch

import pytest
import torch

from stepweave.cluster.shipping import runtime_environment
from stepweave.training import ray as training


@pytest.fixture
def joined(tmp_path):
    with (
        patch.dict(os.environ),
        patch("ray.get_gpu_ids", return_value=[]),
        patch("ray.util.get_node_ip_address", return_value="127.0.0.1"),
    ):
        os.environ.pop("GLOO_SOCKET_IFNAME", None)
        training._join(str(tmp_path / "store"), 0, 1)
        yield torch.distributed.group.WORLD._get_backend(torch.device("cpu"))
        torch.distributed.destroy_process_group()


def test_they_wait_for_days_while_one_of_them_scores(joined):
    assert joined.options._timeout >= timedelta(days=1)


def test_they_talk_at_the_address_that_ray_uses_whatever_the_hosts_name_says(joined):
    assert os.environ["GLOO_SOCKET_IFNAME"] in ("lo", "lo0")


def test_they_get_the_checksum_settings_of_another_s3_server(tmp_path, monkeypatch):
    settings = {
        f"AWS_{name}": "when_required"
        for name in ("REQUEST_CHECKSUM_CALCULATION", "RESPONSE_CHECKSUM_VALIDATION")
    }
    for name, value in (settings | {"AWS_SECRET_ACCESS_KEY": "hidden"}).items():
        monkeypatch.setenv(name, value)
    assert runtime_environment(tmp_path)["env_vars"] == settings
