"""A private Ray on this machine's loopback, which asks nothing of any other address."""

import logging
import os
import re
import secrets
import shutil
import signal
import site
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from stepweave.addresses import LOOPBACK
from stepweave.cluster.placement import granted_cpus
from stepweave.cluster.shipping import copy_code
from stepweave.errors import JobError
from stepweave.private_hooks import ray_on_loopback
from stepweave.services import environment_variables

ON_LOOPBACK = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this keeps Linux on 127.0.0.1 too
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # one per process: Ray never forgets the first that it reads
}

_SHORT_FOLDER = "/tmp"
_LONGEST_FOLDER = 32  # bytes. A socket's path may have 103 on macOS, and Ray adds about 68.
_LAST_LINE_OF_A_TRACEBACK = re.compile(r"^Traceback .*\n(?:\s.*\n)+(\S.*)\n", re.MULTILINE)


def private_home(folder: Path) -> dict[str, str]:
    """Ray asks the cloud metadata addresses who it is, unless its home holds a cluster file."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    for name in (".aws", ".cache", "nltk_data"):  # for S3's profiles, pretrained weights and WordNet
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(Path.home() / name)
    return {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}


def start_embedded(scratch: Path, stack: ExitStack, meanwhile: Callable[[], object]) -> Path:
    """Returns the file that its workers' errors go to. `stack` lasts as long as Ray does."""
    import ray

    copy_code(code := scratch / "code", with_bytecode=True)
    path = os.pathsep.join(filter(None, [str(code), os.environ.get("PYTHONPATH")]))
    # Ray's own count heeds a container's quota, but not what Slurm or `taskset` grants.
    cpus = granted_cpus() if granted_cpus() < (os.cpu_count() or 1) else None
    # There is no dashboard. Ray Train would still ask one's usual port, where anyone may listen.
    closed = stack.enter_context(socket.socket())
    closed.bind((LOOPBACK, 0))  # and it never listens
    variables = {"PYTHONPATH": path, "RAY_API_SERVER_ADDRESS": f"http://{LOOPBACK}:{closed.getsockname()[1]}"}
    variables |= private_home(scratch / "home") | _room_for_sockets(stack)
    stack.enter_context(ray_on_loopback())
    processes: set[psutil.Process] = set()
    stack.callback(_shut_down, processes)  # while its folder is still there
    thread = stack.enter_context(ThreadPoolExecutor(1))
    with _uninterrupted(), environment_variables(variables):
        others, started = psutil.Process().children(), thread.submit(meanwhile)
        try:
            context: Any = ray.init(
                "local", num_cpus=cpus, include_dashboard=False, logging_level=logging.INFO
            )
        except Exception as error:  # Ray raises the base class itself when its start times out
            cause = str(error).strip().partition("\n")[0]
            raise JobError(
                f"Ray did not start: {cause}\nIf this machine is busy, run the same command again."
            ) from None
        finally:
            processes.update(each for each in psutil.Process().children() if each not in others)
    errors = Path(context.address_info["session_dir"]) / "logs" / "raylet.err"
    answer = ray.remote(num_cpus=0)(lambda: None).remote()
    while not ray.wait([answer], timeout=1)[0]:
        require_no_failed_start(errors)
    started.exception()  # waits for it, and ignores its error
    return errors


def _shut_down(processes: set[psutil.Process]) -> None:
    """Ray leaves what a failed start began and, on a busy machine, its raylet's children."""
    import ray

    with _uninterrupted():
        for process in list(processes):
            with suppress(psutil.Error):
                processes.update(process.children(recursive=True))
                if process.exe() == psutil.Process().exe():  # Ray would wait a second for its monitors
                    process.kill()
        ray.shutdown()
        for process in processes:
            with suppress(psutil.Error):
                process.kill()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C takes effect afterwards. A notebook's process lives on, and must be able to start Ray again."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    before = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
        if caught:
            signal.raise_signal(signal.SIGINT)


def _room_for_sockets(stack: ExitStack) -> dict[str, str]:
    """Ray's sockets lie in its temporary folder. Slurm's is often so deep that their paths pass the limit."""
    folder = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or _SHORT_FOLDER
    if len(os.fsencode(folder)) <= _LONGEST_FOLDER:
        return {}
    link = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sw", dir=_SHORT_FOLDER)), "t")
    link.symlink_to(Path(folder).absolute() if "RAY_TMPDIR" in os.environ else tempfile.gettempdir())
    return {"RAY_TMPDIR": str(link)}


def require_no_failed_start(errors: Path) -> None:
    """Ray starts a worker that fails again and again, and tells only its log."""
    text = errors.read_text(errors="replace") if errors.exists() else ""
    if found := _LAST_LINE_OF_A_TRACEBACK.search(text):
        way_out = "Put bash on the PATH" if not shutil.which("bash") else "Mend that"
        raise JobError(
            f"Ray cannot start a worker process: {found[1]}\n{way_out}, and run the same command again. The "
            f"whole error is in {errors.resolve()}"
        )
