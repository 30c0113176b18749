"""Start Ray nodes, an MLflow server and an S3 server on this machine, for trying out `submit`."""

import argparse
import shlex
import time
from contextlib import suppress
from pathlib import Path

from stepweave.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--nodes", metavar="N", type=int, default=2, help="the number of Ray nodes (default: 2)"
    )
    parser.add_argument(
        "--cpus", metavar="N", type=int, default=1, help="the number of CPUs on each node (default: 1)"
    )
    parser.add_argument(
        "--gpus",
        metavar="N",
        type=int,
        default=0,
        help="the number of GPUs that each node declares to Ray, whether or not they exist (default: 0)",
    )
    parser.add_argument(
        "--dir",
        default="local-cluster",
        help="the folder for the cluster's data and logs (default: ./local-cluster)",
    )


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.cluster.local import LocalCluster

    if not (1 <= arguments.nodes <= 16 and arguments.cpus >= 1 and arguments.gpus >= 0):
        raise InputError("Give --nodes from 1 to 16, --cpus from 1 and --gpus from 0.")
    folder = Path(arguments.dir).expanduser().resolve()
    cluster, settings = (
        LocalCluster(folder, arguments.nodes, arguments.cpus, arguments.gpus),
        folder / "env.sh",
    )
    print(f"Starting {arguments.nodes} Ray nodes, an MLflow server and an S3 server in {folder}", flush=True)
    try:
        with cluster:
            settings.unlink(missing_ok=True)
            settings.touch(0o600)  # only this user may read the token and the keys
            settings.write_text(
                "".join(f"export {name}={each}\n" for name, each in cluster.environment.items())
            )
            print(
                f"Ready. Ctrl-C ends it all. In another terminal:\n\n  source {shlex.quote(str(settings))}\n"
                f"  stepweave submit demo --address {cluster.address} --wait\n",
                flush=True,
            )
            with suppress(KeyboardInterrupt):
                while True:  # A part that ends is no reason to end the others: faults are there to be tried.
                    time.sleep(3600)
            print("Stopping, which takes some seconds.", flush=True)
    except KeyboardInterrupt:
        pass
    finally:
        settings.unlink(missing_ok=True)
    return 0
