"""Serve the MLflow web UI for a workspace, reachable only from this machine."""

import argparse

from stepweave.cli.options import add_workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port", metavar="N", type=int, default=5000, help="the port to listen on (default: 5000)"
    )
    add_workspace(parser)


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.migration import open_store
    from stepweave.tracking.ui import serve

    serve(open_store(arguments.workspace).workspace, arguments.port, lambda line: print(line, flush=True))
    return 0
