"""What the commands that serve a page share."""

import argparse

from stepweave.cli.output import plain
from stepweave.services import LOOPBACK


def add_listening(parser: argparse.ArgumentParser, port: int) -> None:
    parser.add_argument("--port", metavar="N", type=int, default=port, help=f"by default {port}; 0 for any")
    parser.add_argument(
        "--host", metavar="ADDRESS", default=LOOPBACK, help=f"by default {LOOPBACK}; others need a token"
    )


def say(line: str) -> None:
    print(plain(line), flush=True)
