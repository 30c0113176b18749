"""Write a trained model to a folder that stands alone, and that MLflow can load and serve."""

import argparse

from stepweave.cli.options import add_run, add_workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("folder", metavar="DIR", help="a new folder")
    add_workspace(parser)


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.cli.output import plain
    from stepweave.jobs.loading import load

    print(plain(load(arguments.run, workspace=arguments.workspace).export(arguments.folder)))
    return 0
