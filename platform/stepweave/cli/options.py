"""Options that several commands share."""

import argparse


def add_workspace(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workspace", metavar="DIR", help="by default $STEPWEAVE_WORKSPACE, else ./workspace"
    )


def add_keys(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "keys", metavar="key=value", nargs="*", default=[], help="such as corpus=DIR epochs=5"
    )


def add_address(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--address", metavar="URL", required=True, help="of Ray's dashboard, such as http://127.0.0.1:8265"
    )


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run", metavar="RUN", help="a run's id, a study's for its best trial, or an exported folder"
    )
