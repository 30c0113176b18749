"""`stepweave.run` in a real Jupyter kernel, on Ray."""

import json
import os
import time
from contextlib import suppress

import psutil
import pytest
from jupyter_client.manager import start_new_kernel

from stepweave.storage import DiskLocation
from stepweave.training.checkpoint import read_tensors

METRIC = 'import stepweave\n@stepweave.metric("own")\ndef own(*_):\n    return {}\n'


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def run(self, code, interrupt_when=None):
        """The cell's outputs by kind, such as `stream` or `error`."""
        asked, outputs = self.client.execute(code), {}
        if interrupt_when:
            deadline = time.monotonic() + 600
            while not interrupt_when():
                assert time.monotonic() < deadline
                time.sleep(0.05)
            for _ in range(2):  # as an impatient user does
                self.manager.interrupt_kernel()
                time.sleep(0.2)
        while True:
            message = self.client.get_iopub_msg(timeout=600)
            kind, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") == asked and content.get("execution_state") == "idle":
                return outputs
            if kind not in ("status", "execute_input"):
                text = content.get("text") or content.get("data", {}).get("text/plain")
                outputs.setdefault(kind, []).append(
                    text or f"{content.get('ename')}: {content.get('evalue')}"
                )

    def ray_processes(self):
        """Found by the kernel's folder, since a worker may outlive its parent."""
        kernel, found = psutil.Process(self.manager.provisioner.pid), []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process != kernel and process.cwd() == kernel.cwd():
                    found.append(process.name())
        return found


@pytest.fixture
def kernel(prepared):
    (home := prepared.folder / "home").mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # as `Project.start` does
    manager, client = start_new_kernel(600, cwd=prepared.folder, env=os.environ | {"HOME": str(home)})
    yield Kernel(manager, client)
    client.stop_channels()
    manager.shutdown_kernel()


@pytest.mark.slow
def test_a_study_shows_progress_is_interrupted_and_resumes(prepared, kernel):
    def assert_leaves_nothing(outputs):
        assert "KeyboardInterrupt" in str(outputs)
        deadline = time.monotonic() + 60  # a killed process takes a moment to end
        while left := kernel.ray_processes():
            assert time.monotonic() < deadline, left
            time.sleep(0.1)

    def checkpoints():
        return sorted(prepared.workspace.glob("trials/*/epochs/0*"))

    (plugin := prepared.folder / "own.py").write_text(METRIC.format(1))
    keys = [*prepared.keys, "seeds=[0,1]", "epochs=20", "patience=20", "beam=1", "plugins=[own.py]"]
    call = f"import stepweave; study = stepweave.run('train', *{keys})"
    own_scores = "print(set(stepweave.examples(study['run_id']).own))"

    assert_leaves_nothing(kernel.run(call, lambda: "gcs_server" in kernel.ray_processes()))
    assert_leaves_nothing(kernel.run(call, lambda: any(each.name >= "00002" for each in checkpoints())))
    saved = max(checkpoints(), key=lambda each: each.name)
    assert not (saved.parents[1] / "trained.json").exists()
    history = read_tensors(DiskLocation(saved))[1]["history"]

    outputs = kernel.run(call)
    assert outputs.keys() == {"display_data", "update_display_data", "stream"}
    assert any("of 2 trials done" in each for each in outputs["update_display_data"])
    assert "note: The corpus is synthetic." in "".join(outputs["stream"])
    resumed = json.loads((saved.parents[1] / "trained.json").read_text())["history"]
    assert resumed[: len(history)] == history  # with the seconds that each of those epochs took
    assert not any("Logging error" in log.read_text() for log in prepared.workspace.glob("logs/*/ray.log"))
    assert kernel.run(own_scores) == {"stream": ["{1.0}\n"]}

    plugin.write_text(METRIC.format(2))
    assert "error" not in kernel.run(call)
    assert kernel.run(own_scores) == {"stream": ["{2.0}\n"]}
