"""Servers that Stepweave starts on this machine. Each leads a process group, and its children end with it."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from stepweave.addresses import LOOPBACK
from stepweave.errors import JobError

_START_SECONDS = 180
_STOP_SECONDS = 10


@dataclass
class Service:
    name: str
    command: Sequence[str]
    log: Path  # it runs in this file's folder
    is_ready: Callable[[], bool]
    environment: Mapping[str, str] = field(default_factory=dict)
    _process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("a") as output:
            self._process = subprocess.Popen(
                self.command,
                cwd=self.log.parent,
                env={**os.environ, **self.environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not self.is_ready():
            self.check()
            if time.monotonic() > deadline:
                raise JobError(f"{self.name} did not start in {_START_SECONDS} s. Its log is {self.log}")
            time.sleep(0.2)

    def check(self) -> None:
        if self._process and self._process.poll() is not None:
            raise JobError(f"{self.name} ended by itself. Its log is {self.log}")

    def send(self, number: int) -> None:
        if self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)

    def stop(self) -> None:
        if self._process:
            self.send(signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_SECONDS)
            self.send(signal.SIGKILL)
            self._process.wait()
            self._process = None


def mlflow_server(
    port: int, options: Sequence[str], log: Path, environment: Mapping[str, str] | None = None
) -> Service:
    address = [f"--host={LOOPBACK}", f"--port={port}"]
    command = [sys.executable, "-m", "mlflow", "server", *address, "--workers=1", *options]
    variables = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    variables.update(environment or {})
    return Service("MLflow's server", command, log, lambda: http_status(port, "/health") == 200, variables)


@contextmanager
def environment_variables(variables: Mapping[str, str]) -> Iterator[None]:
    """Sets them for this process, and for those that it starts meanwhile."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def http_status(port: int, path: str) -> int | None:
    with closing(HTTPConnection(LOOPBACK, port, timeout=5)) as connection, suppress(OSError, HTTPException):
        connection.request("GET", path)
        return connection.getresponse().status
    return None


def free_ports(count: int) -> list[int]:
    listeners = [socket.create_server((LOOPBACK, 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports
