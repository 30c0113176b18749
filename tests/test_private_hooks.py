"""The private parts of libraries that we use are where we expect them, and are used in one file alone."""

import inspect
import re
import subprocess
import sys

from stepweave.private_hooks import pause_ray_data_scheduler
from tests.manual import ROOT

ASKS_FOR_RAYS_ADDRESS = """
import socket, ray
from stepweave.private_hooks import ray_on_loopback
socket.socket.connect = None  # so that a failure reaches nobody
ray._private.services.node_ip_address_from_perspective = lambda *_: "an outer address"
with ray_on_loopback():
    print(ray.util.get_node_ip_address())
"""


def test_no_other_file_uses_a_private_part_or_a_mock():
    private = re.compile(
        r"\._(internal|private)\b|unittest|mlflow\.store|\b(UPDATE|SELECT) .*(experiments|runs)"
    )
    files = [*(ROOT / "platform").rglob("*.py"), *(ROOT / "models").rglob("*.py")]
    files = [file for file in files if file.parent.name != "migration"]  # it reads old databases as they are
    assert [file.name for file in files if private.search(file.read_text())] == ["private_hooks.py"]


def test_a_ray_that_was_imported_earlier_still_takes_the_loopback_address():
    done = subprocess.run([sys.executable, "-c", ASKS_FOR_RAYS_ADDRESS], capture_output=True, text=True)
    assert done.stdout == "127.0.0.1\n", done.stderr


def test_ray_datas_scheduler_calls_our_pause():
    from ray.data import DataContext
    from ray.data._internal.execution.streaming_executor import StreamingExecutor

    pause_ray_data_scheduler(context := DataContext())
    [pause] = context.custom_execution_callback_classes
    assert pause in context.execution_callback_classes
    assert "callback.on_execution_step(self)" in inspect.getsource(StreamingExecutor.run)
