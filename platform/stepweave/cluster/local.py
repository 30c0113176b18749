"""A cluster to try things on: Ray nodes, an MLflow server and an S3 server, all on loopback."""

import os
import secrets
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from stepweave.addresses import LOOPBACK
from stepweave.cluster.embedded import ON_LOOPBACK, private_home
from stepweave.errors import InputError
from stepweave.services import Service, free_ports, http_status, mlflow_server

BUCKET = "stepweave"

_READY = "All nodes are up."
_OBJECT_STORE = 2**29  # bytes on each node. By default each would claim a third of the machine.


class LocalCluster:
    """A context: leaving it ends all that it started. Each part has its own folder below `folder`."""

    def __init__(self, folder: Path, nodes: int = 2, cpus: int = 1, gpus: int = 0) -> None:
        self._folder, self._size = folder, nodes
        self._resources = cpus, gpus
        self._stack = ExitStack()
        self._gcs, self._dashboard, self._tracking, self._s3, *self._spare = free_ports(11)
        self.address = f"http://{LOOPBACK}:{self._dashboard}"  # of the Jobs API
        self.head_address = f"{LOOPBACK}:{self._gcs}"
        # What a user's shell needs. The keys are made up here, and good for nothing else.
        self.environment = {
            "STEPWEAVE_WORKSPACE": f"s3://{BUCKET}/workspace",
            "MLFLOW_TRACKING_URI": f"http://{LOOPBACK}:{self._tracking}",
            "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{self._s3}",
            "AWS_ACCESS_KEY_ID": secrets.token_hex(10),
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(20),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            # Without it, a driver swaps 127.0.0.1 for the machine's own address.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        self.s3 = self._s3_server()
        options = [
            "--backend-store-uri=sqlite:///mlflow.db",
            f"--artifacts-destination=s3://{BUCKET}/artifacts",
        ]
        self.mlflow = mlflow_server(self._tracking, options, folder / "mlflow/log.txt", self.environment)

    def __enter__(self) -> Self:
        with self._stack:
            # Ray's sockets lie in here, and a socket's path may have only about 100 bytes.
            self._sessions = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp"))
            self._start(self.s3)
            self._start(self.mlflow)
            self.s3.wait_until_ready()
            self.mlflow.wait_until_ready()
            # Last and alone, since a node whose agents take over 15 s to start gives up (ray#65983).
            self.ray = self._ray_nodes()
            self._start(self.ray)
            self.ray.wait_until_ready()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _ray_nodes(self) -> Service:
        """Nodes get the keys but no address: those must come with a job."""
        keys = {name: each for name, each in self.environment.items() if "://" not in each}
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])  # for `python`
        environment = ON_LOOPBACK | keys | private_home(self._folder / "ray")
        environment |= {
            "PATH": path,
            "RAY_TMPDIR": self._sessions,
            "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",
        }
        numbers = map(str, (self._gcs, self._dashboard, self._size, *self._resources))
        (log := self._folder / "ray/log.txt").write_text("")
        command = [sys.executable, "-m", __name__, *numbers]
        return Service("Ray", command, log, lambda: _READY in log.read_text(), environment)

    def s3_client(self) -> Any:
        return boto3.Session().client(
            "s3",
            region_name=self.environment["AWS_DEFAULT_REGION"],
            endpoint_url=self.environment["AWS_ENDPOINT_URL"],
            aws_access_key_id=self.environment["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.environment["AWS_SECRET_ACCESS_KEY"],
            config=Config(retries={"total_max_attempts": 1}, read_timeout=5),
        )

    def _start(self, service: Service) -> None:
        self._stack.callback(service.stop)
        service.start()

    def _s3_server(self) -> Service:
        if weed := shutil.which("weed"):
            ports = {"s3.port": self._s3, "s3.port.iceberg": 0, "s3.port.grpc": self._spare.pop()}
            for part in ("master", "volume", "filer"):
                ports |= {f"{part}.port": self._spare.pop(), f"{part}.port.grpc": self._spare.pop()}
            command = [
                *(weed, "server", "-s3", "-dir=.", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}"),
                *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256"),
                *("-volume.max=0", "-volume.preStopSeconds=0"),
                *(f"-{name}={port}" for name, port in ports.items()),
            ]
        elif find_spec("moto") and find_spec("flask_cors"):
            command = [sys.executable, "-m", "moto.server", f"--host={LOOPBACK}", f"--port={self._s3}"]
        else:
            raise InputError(
                "There is no S3 server to start. Put SeaweedFS's `weed` on the PATH (conda-forge has it as "
                "seaweedfs), or run: pip install 'moto[server]'"
            )
        return Service(
            "The S3 server", command, self._folder / "s3/log.txt", self._takes_writes, self.environment
        )

    def _takes_writes(self) -> bool:
        if http_status(self._s3, "/") is None:
            return False
        client = self.s3_client()
        try:
            if BUCKET not in [bucket["Name"] for bucket in client.list_buckets().get("Buckets", [])]:
                client.create_bucket(Bucket=BUCKET)
            client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
        except (BotoCoreError, ClientError):
            return False
        return True


def _serve_nodes(gcs_port: int, dashboard_port: int, nodes: int, cpus: int, gpus: int) -> None:
    """`ray start` refuses to join a head on loopback, so Ray's class for a cluster on one machine does it."""
    from ray.cluster_utils import Cluster

    cluster: Any = Cluster()
    head = {"gcs_server_port": gcs_port, "dashboard_host": LOOPBACK, "dashboard_port": dashboard_port}
    for number, agent_port in enumerate(free_ports(nodes)):
        # In a shared folder, a node that unpacks a job's code would delete it under the other nodes.
        own_folder = {"temp_dir": f"{os.environ['RAY_TMPDIR']}/node-{number}"}
        cluster.add_node(
            num_cpus=cpus,
            num_gpus=gpus,
            object_store_memory=_OBJECT_STORE,
            node_ip_address=LOOPBACK,
            dashboard_agent_listen_port=agent_port,
            **(own_folder if number else head | {"include_dashboard": True}),
        )
    print(_READY, flush=True)
    signal.pause()


if __name__ == "__main__":
    _serve_nodes(*map(int, sys.argv[1:]))
