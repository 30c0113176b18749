"""The only uses of a library's private parts. Each keeps a promise for which there is no public way.

When a new version of a library moves one, a test fails: in tests/test_private_hooks.py or, for MLflow, in
tests/runs.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_PAUSE = 0.05  # seconds


@contextmanager
def ray_on_loopback() -> Iterator[None]:
    """An embedded Ray listens on loopback alone.

    The public switch is an environment variable that Ray reads as it is imported. That is too late for a
    program which imported Ray before it called Stepweave.
    """
    from ray._private import ray_constants

    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


def pause_ray_data_scheduler(context: Any) -> None:
    """Streaming costs training next to nothing.

    Once Ray Data has read far enough ahead, its scheduler loops without waiting. In a worker's process it
    then keeps Python's lock from training, and in one of its own it takes a whole core. It has no setting.
    """
    from ray.data._internal.execution.execution_callback import ExecutionCallback

    class Pause(ExecutionCallback):
        def on_execution_step(self, executor: Any) -> None:
            time.sleep(_PAUSE)

    context.custom_execution_callback_classes = [Pause]


def move_mlflow_artifacts(database_uri: str, experiment_id: str, before: str, after: str) -> None:
    """A workspace can be moved or copied. MLflow stores absolute paths, and has no call to change them."""
    from mlflow.store.tracking.dbmodels.models import SqlExperiment, SqlRun
    from sqlalchemy import NullPool, create_engine, func, update

    with create_engine(database_uri, poolclass=NullPool, connect_args={"timeout": 20}).begin() as connection:
        for table, column in (SqlExperiment, "artifact_location"), (SqlRun, "artifact_uri"):
            moved = {column: func.replace(getattr(table, column), before, after)}
            connection.execute(update(table).where(table.experiment_id == int(experiment_id)).values(moved))
