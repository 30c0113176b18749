"""Runs the loop on Ray Train, whose workers get their rows from Ray Data if they cannot hold them all.

Only the workers import torch. Train's controller and Ray Data's tasks load this file too, and torch would
cost each of them seconds. That is also why the trainer is TorchTrainer's base class.
"""

import os
import socket
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import psutil
import pyarrow as pa
import ray
import ray.data
import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from stepweave.cluster.gpus import require_usable_gpu
from stepweave.corpus.records import SPLITS
from stepweave.errors import InputError, JobError
from stepweave.features.rows import Row
from stepweave.garbage import collect_seldom
from stepweave.private_hooks import pause_ray_data_scheduler
from stepweave.storage import location_of
from stepweave.training.coordinator import RETRIES, Reporter
from stepweave.training.data import WorkerRows
from stepweave.training.trial import Trial

_READ_AHEAD, _BLOCK = 2**27, 2**23  # bytes
# Workers wait in a collective while one of them decodes or scores, and NCCL would give up after ten minutes.
# A worker that dies is noticed by Train, whatever this is.
_PATIENCE = timedelta(days=7)


def train_on_ray(trial: Trial, name: str, gpus: float, reporter: Reporter) -> None:
    """Returns when the trial has ended. If it failed, the reporter has told the cause."""
    # The controller notices the end at its next poll, which by default is 2 s away.
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.1")
    os.environ.setdefault("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", "600")
    # One process less to start: the loop saves every epoch, and has no use for a warning of preemption.
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
    # Train needs a folder, but not a shared one: the loop keeps its checkpoints in the workspace.
    with tempfile.TemporaryDirectory(prefix="stepweave-") as scratch:
        trainer = DataParallelTrainer(
            partial(_on_each_worker, trial, reporter),
            backend_config=_ProcessGroupConfig(),
            datasets=_lists_of_shards(trial),
            dataset_config=_ExactShares(trial),
            scaling_config=ray.train.ScalingConfig(
                num_workers=trial.settings.workers,
                use_gpu=gpus > 0,
                resources_per_worker={"CPU": trial.settings.cpus, "GPU": gpus},
            ),
            run_config=ray.train.RunConfig(
                name=name,
                storage_path=scratch,
                failure_config=ray.train.FailureConfig(max_failures=RETRIES),
                callbacks=list[Any]([_OutOfMemory(reporter)]),
            ),
        )
        try:
            trainer.fit()
        except ray.train.TrainingFailedError as error:
            print(error)  # the whole traceback, for the log
            cause = next(iter(getattr(error, "worker_failures", {}).values()), error)
            if not reporter.has_failed():
                reporter.fail(str(cause).strip().splitlines()[-1])


class _OutOfMemory(ray.train.UserCallback):
    """Train restarts the workers after any error. Once they find the trial failed, they return at once."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter

    def after_exception(self, run_context: Any, worker_exceptions: dict[int, Exception]) -> None:
        # The cause comes wrapped, by torch's class or Ray's, which have this name in common.
        if any("OutOfMemoryError" in f"{each!r} {each}" for each in worker_exceptions.values()):
            self._reporter.fail(
                "a worker ran out of memory. Lower batch_size, and raise accumulate to match, or lower "
                "max_parallel. For model=vlm, also try precision=bf16 or a lower model_args.resolution."
            )


def _on_each_worker(trial: Trial, reporter: Reporter) -> None:
    if reporter.has_failed():
        return
    collect_seldom()
    import torch

    from stepweave.training import distributed
    from stepweave.training.loop import PluginError, train_and_predict

    torch.set_num_threads(trial.settings.cpus)
    device = torch.device("cpu")
    if ray.get_gpu_ids() and torch.cuda.is_available():
        from ray.train.torch import get_device

        torch.cuda.set_device(device := get_device())
    context, streamed = ray.train.get_context(), _streamed_splits(trial)
    place = context.get_world_rank(), context.get_world_size()
    shares = {
        each: (_RowsFromRayData if each in streamed else WorkerRows)(trial, each, *place) for each in SPLITS
    }
    reporter.start(device.type)
    try:
        if ray.get_gpu_ids():  # on a node that came up after the job began
            distributed.on_every_rank(require_usable_gpu)
        train_and_predict(trial, shares, device, reporter)
    except (InputError, JobError) as error:  # all workers meet these together, and a retry would too
        reporter.fail(str(error))
        if isinstance(error, PluginError) and distributed.size() > 1:
            raise  # so that Train ends the workers that wait for this one


def _streamed_splits(trial: Trial) -> list[str]:
    """A worker reads the others once, by itself, as Ray Data would start five processes for that."""
    return [split for split in SPLITS if WorkerRows(trial, split, 0, trial.settings.workers).is_streamed]


def _lists_of_shards(trial: Trial) -> dict[str, Any]:
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.target_max_block_size = _BLOCK
    context.execution_no_progress_timeout_s = -1  # the stream rests while the worker validates
    context.execution_options.preserve_order = True
    limits = ray.data.ExecutionResources.for_limits(object_store_memory=_READ_AHEAD)
    context.execution_options.resource_limits = limits
    pause_ray_data_scheduler(context)
    return {
        split: ray.data.from_arrow(pa.table({"shard": list(map(str, trial.prepared.shards(split)))}))
        for split in _streamed_splits(trial)
    }


class _ExactShares(ray.train.DataConfig):
    """Gives each worker its own share, in the order of data.py.

    Train's own splitter drops the rows that do not divide evenly, and its order depends on timing. Each epoch
    has another order, so a streamed training share is one long dataset, over all epochs that are left.
    """

    def __init__(self, trial: Trial) -> None:
        super().__init__()
        self._trial = trial

    def configure(
        self,
        datasets: dict[str, ray.data.Dataset],
        world_size: int,
        worker_handles: Any,
        worker_node_ids: Any,
        **_: Any,
    ) -> list[dict[str, ray.data.DataIterator]]:
        """Train calls this again when it restarts the workers."""
        return [
            {split: self._read(shards, split, rank, worker_node_ids) for split, shards in datasets.items()}
            for rank in range(world_size)
        ]

    def _read(self, shards: ray.data.Dataset, split: str, rank: int, nodes: Sequence[str]) -> Any:
        share = WorkerRows(self._trial, split, rank, len(nodes))
        epochs: Sequence[int | None] = [None]
        if split == "train" and share.is_streamed:
            epochs = range(self._trial.epochs_saved(), self._trial.settings.epochs)

        def read_share(listed: pa.Table) -> Iterator[pa.Table]:
            files = list(map(location_of, listed["shard"].to_pylist()))
            for epoch in epochs:
                for each in share.order(epoch):
                    yield each.read(files).append_column("epoch", pa.array([epoch] * each.size, pa.int32()))

        # The task runs beside its worker, and reserves no CPU: the workers may hold them all.
        place: dict[str, Any] = {"num_cpus": 0, "label_selector": {"ray.io/node-id": nodes[rank]}}
        return shards.map_batches(read_share, batch_size=None, batch_format="pyarrow", **place).iterator()


class _RowsFromRayData(WorkerRows):
    def __init__(self, trial: Trial, split: str, rank: int, workers: int) -> None:
        super().__init__(trial, split, rank, workers)
        self._dataset: Any = ray.train.get_dataset_shard(split)

    def read(self, epoch: int | None) -> Iterator[Row]:
        return self._execute() if epoch is None else self._epoch(epoch)

    def _epoch(self, epoch: int) -> Iterator[Row]:
        # A second job may have stored later epochs since the dataset was made, or removed them all.
        for row in islice(dropwhile(lambda row: row["epoch"] < epoch, self._all_epochs), self.size):
            assert row["epoch"] == epoch, "the dataset starts after this epoch, so Train must make it anew"
            yield row

    @cached_property
    def _all_epochs(self) -> Iterator[Row]:
        return self._execute()

    def _execute(self) -> Iterator[Row]:
        tables = self._dataset.iter_batches(batch_size=None, batch_format="pyarrow")
        return (row for table in tables for row in table.to_pylist())


class _ProcessGroup(Backend):
    """Ray's own torch backend listens for the rendezvous on every interface, even for one worker."""

    share_cuda_visible_devices = True  # NCCL must see the other GPUs of its node

    def on_start(self, worker_group: Any, backend_config: BackendConfig) -> None:
        workers = len(worker_group)
        if workers == 1:
            return
        # On one node a file will do. A TCP store would ask the name server who its peers are.
        on_one_node = len(set(worker_group.execute(lambda: ray.get_runtime_context().get_node_id()))) == 1
        place = worker_group.execute_single(0, _new_file if on_one_node else lambda: _open_store(workers))
        ray.get(
            [worker_group.execute_single_async(rank, _join, place, rank, workers) for rank in range(workers)]
        )


@dataclass
class _ProcessGroupConfig(BackendConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _ProcessGroup


_stores: list[Any] = []  # rank 0's must live as long as its process


def _open_store(workers: int) -> tuple[str, int]:
    from torch.distributed import TCPStore  # type: ignore[attr-defined]

    host = ray.util.get_node_ip_address()
    listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    port = listener.getsockname()[1]
    _stores.append(
        TCPStore(
            host, port, workers, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
        )
    )
    return host, port


def _new_file() -> str:
    return str(Path(tempfile.gettempdir()) / f"stepweave-{uuid.uuid4().hex}")


def _join(place: str | tuple[str, int], rank: int, workers: int) -> None:
    import torch
    from torch.distributed import FileStore, TCPStore, init_process_group  # type: ignore[attr-defined]

    os.environ.setdefault("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1")  # a lost peer raises instead of hanging
    if interface := _interface_of(ray.util.get_node_ip_address()):
        # Gloo would go by the host's name, which Debian and Ubuntu resolve to a loopback address.
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    backend = "nccl" if ray.get_gpu_ids() and torch.cuda.is_available() else "gloo"
    store = FileStore(place, workers) if isinstance(place, str) else TCPStore(*place, workers)
    init_process_group(backend, store=store, rank=rank, world_size=workers, timeout=_PATIENCE)


def _interface_of(address: str) -> str | None:
    interfaces = psutil.net_if_addrs().items()
    return next((name for name, held in interfaces if any(each.address == address for each in held)), None)
