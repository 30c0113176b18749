"""A job's hold on Ray: the cluster that `RAY_ADDRESS` names, or else an embedded one."""

import os
import signal
import socket
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TextIO
from urllib.parse import urlsplit

from stepweave.addresses import LOOPBACK
from stepweave.cluster.embedded import ON_LOOPBACK, require_no_failed_start, start_embedded
from stepweave.cluster.gpus import require_usable_gpu, smallest_gpu, usable_gpus
from stepweave.cluster.placement import Node, granted_cpus, granted_memory, launchers_nodes, trials_at_once
from stepweave.cluster.shipping import runtime_environment
from stepweave.cluster.spreading import outcome_of, raised
from stepweave.errors import InputError
from stepweave.progress import Progress
from stepweave.services import environment_variables
from stepweave.settings.schema import Settings
from stepweave.storage import DiskLocation, Location
from stepweave.storage.integrity import write_checked
from stepweave.workspace import Workspace

# Ray reads some of these as it is imported, so modules that import Ray are loaded after `connect`.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # a job resumes from the workspace, not from Tune's snapshots
}
_LEAVING = 12  # seconds. Slurm kills a job 30 s after it has cancelled it.
_IN_A_SUBMITTED_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"


class _Output:
    """The running job's log, or else stderr. Libraries keep the stream that they found in the first job."""

    log: TextIO | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.log or sys.stderr, name)


_OUTPUT: Any = _Output()


class Cluster:
    """Connects on first use, so that a job with nothing left to compute never starts Ray."""

    def __init__(self, workspace: Workspace, progress: Progress) -> None:
        self.log_file = workspace.logs(f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}") / "ray.log"
        self.autoscales = self.is_embedded = False
        self.ends_with_the_job = True  # unless the user's program has started or joined Ray itself
        self._workspace, self._progress = workspace, progress
        self._stack = ExitStack()
        self._nodes: list[Node] = []
        self._worker_errors: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def connect(self, meanwhile: Callable[[], object] = object) -> list[Node]:
        """The nodes that there are, or all that the autoscaler may start.

        `meanwhile` runs in a thread while an embedded Ray starts. Its errors are ignored.
        """
        if not self._nodes:
            self._progress.begin("Joining Ray" if _address() else "Starting Ray")
            self.scratch = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="stepweave-")))
            self._send_output_to_log()
            self._start_or_join(meanwhile)
            possible = launchers_nodes() if _address() else []
            self.autoscales, self._nodes = bool(possible), possible or self.live_nodes()
            self.require_shared(self._workspace.marker, "workspace")
        return self._nodes

    def live_nodes(self) -> list[Node]:
        nodes = [Node.having(node["Resources"]) for node in _alive()]
        return (
            nodes
            if _address()
            else [replace(each, memory=min(each.memory, granted_memory())) for each in nodes]
        )

    def head_memory(self) -> float:
        """The bytes that Ray may use there, beside its object store."""
        resources = (node["Resources"] for node in _alive())
        return float(next(each for each in resources if "node:__internal_head__" in each).get("memory", 0))

    def require_shared(self, file: Location, key: str) -> None:
        def require_in_sight() -> None:
            if not file.exists():
                raise InputError(
                    f"{key}: the node {socket.gethostname()} cannot see {file}. Put the {key} on S3, "
                    "or on a disk that all nodes mount at that path."
                )

        if isinstance(file, DiskLocation) and _address():
            _ask(_alive(), require_in_sight)

    def require_workers_can_start(self) -> None:
        """Of the embedded Ray, before any trial has run. Later, its log may hold errors that it got over."""
        if self._worker_errors:
            require_no_failed_start(self._worker_errors)

    def require_usable_gpus(self) -> None:
        """On every node that has any, before a trial waits for one."""
        _on_gpu_nodes(require_usable_gpu)

    def check_early(self, settings: Settings) -> int | None:
        """How many such trials this machine holds, found without Ray. A remote cluster is asked later."""
        if _address():
            return None
        gpus = usable_gpus() if settings.gpus else 0
        return trials_at_once(settings, [Node(granted_cpus(), gpus)])

    def _send_output_to_log(self) -> None:
        if isinstance(self.log_file, DiskLocation):
            write_checked(self.log_file, b"")  # which records it as ours, for `clean`
            path = self.log_file.path
        else:  # S3 cannot append
            path = self.scratch / "ray.log"
            self._stack.callback(self._store_log, path)
        _OUTPUT.log = self._stack.enter_context(path.open("a", buffering=1, encoding="utf-8"))
        self._stack.callback(setattr, _OUTPUT, "log", None)
        self._stack.enter_context(redirect_stdout(_OUTPUT))
        self._stack.enter_context(redirect_stderr(_OUTPUT))

    def _store_log(self, path: Path) -> None:
        with suppress(InputError, OSError):  # a job that S3 has failed must end with its own error, and soon
            self.log_file.check_reachable()
            write_checked(self.log_file, path.read_bytes())

    def _start_or_join(self, meanwhile: Callable[[], object]) -> None:
        address = _address()
        self._stack.enter_context(environment_variables(_QUIET | ({} if address else ON_LOOPBACK)))
        import ray

        if ray.is_initialized():
            self.ends_with_the_job = False
            return
        on_sigterm = signal.getsignal(signal.SIGTERM)
        if address:
            self._stack.callback(_leave)
            _join(address, self.scratch / "code")
        else:
            self._worker_errors = start_embedded(self.scratch, self._stack, meanwhile)
            self.is_embedded = True
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray has put its own in place


def is_remote() -> bool:
    return _address() is not None


def gpus_of_nodes() -> list[tuple[int, bool] | None]:
    """`smallest_gpu` of each node that Ray gives GPUs, if this job has joined a cluster."""
    import ray

    return _on_gpu_nodes(smallest_gpu) if ray.is_initialized() else []


def _address() -> str | None:
    address = os.environ.get("RAY_ADDRESS")
    return None if address in ("", "local") else address


def _alive() -> list[dict[str, Any]]:
    import ray

    return [node for node in ray.nodes() if node["Alive"]]


def _on_gpu_nodes(question: Callable[[], Any]) -> list[Any]:
    with_gpus = [node for node in _alive() if node["Resources"].get("GPU")]
    return _ask(with_gpus, question, max_calls=1)  # a process that has loaded CUDA must not stay


def _ask(nodes: list[dict[str, Any]], question: Callable[[], Any], **options: Any) -> list[Any]:
    import ray

    task: Any = ray.remote(num_cpus=0, **options)(lambda: outcome_of(question))
    asked = [task.options(label_selector={"ray.io/node-id": node["NodeID"]}).remote() for node in nodes]
    return list(map(raised, ray.get(asked)))


def _join(address: str, scratch: Path) -> None:
    import ray

    way_out = "Give the head's host:6379 from one of its nodes, use `stepweave submit`, or unset RAY_ADDRESS."
    if "://" in address:
        raise InputError(f"RAY_ADDRESS is a URL, but `run` must be on the cluster itself. {way_out}")
    try:
        if address != "auto":  # Ray would try for minutes
            head = urlsplit(f"//{address}")
            is_local = head.hostname in (LOOPBACK, "localhost", "::1")  # Ray swaps those for its own address
            host = ray.util.get_node_ip_address() if is_local else head.hostname
            socket.create_connection((host, head.port or 0), timeout=5).close()
        ray.init(
            address, runtime_env=None if _IN_A_SUBMITTED_JOB in os.environ else runtime_environment(scratch)
        )
    except ray.exceptions.AuthenticationError:
        raise InputError(
            f"The cluster at {address} refuses this machine's token. Put its own in ~/.ray/auth_token or "
            "RAY_AUTH_TOKEN."
        ) from None
    except (OSError, ValueError, OverflowError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"RAY_ADDRESS is {address}, which we cannot join ({error}). {way_out}") from None


def _leave() -> None:
    """Ray waits for minutes on a head that is gone, as after `scancel`. The job must still close its runs."""
    import ray

    if ray.is_initialized():
        (releasing := threading.Thread(target=_release_reservations, daemon=True)).start()
        releasing.join(_LEAVING)
        if not releasing.is_alive():
            ray.shutdown()


def _release_reservations() -> None:
    """A Train run that is cut off keeps its CPUs and GPUs reserved, even once its job has ended."""
    import ray
    from ray.util.placement_group import PlacementGroup, placement_group_table, remove_placement_group

    job = ray.get_runtime_context().get_job_id()  # it ends the id of each group that the job has made
    for _ in range(5):  # a run may reserve anew in the moment before it ends
        table = placement_group_table()
        held = [name for name, group in table.items() if name.endswith(job) and group["state"] != "REMOVED"]
        if not held:
            return
        for name in held:
            remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(name)))
        time.sleep(1)
