"""Annotate a corpus with merging trees in the browser."""

import argparse

from stepweave.cli.options import add_listening, add_workspace
from stepweave.cli.output import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", metavar="CORPUS", help="the corpus folder, which holds procedures.jsonl")
    parser.add_argument(
        "--suggest",
        metavar="rules|RUN",
        help="start each tree from a suggestion: `rules` derives it from the text; RUN uses the trees "
        "that this run's model predicts for the training split, the least confident first",
    )
    add_listening(parser, 8600)
    add_workspace(parser)


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.jobs.annotating import annotate
    from stepweave.web.server import Server

    with Server(arguments.host, arguments.port) as server:
        annotate(arguments.corpus, server, say, suggest=arguments.suggest, workspace=arguments.workspace)
    return 0
