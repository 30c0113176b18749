"""Write the tables and figures of a run, or one table of several: HTML, Markdown, LaTeX, CSV and PDF."""

import argparse

from stepweave.cli.options import RUN, add_workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        metavar="RUN",
        nargs="+",
        help=f"{RUN}; or STUDY:key=value for one setting",
    )
    parser.add_argument("--out", metavar="DIR", help="by default a folder in the workspace")
    parser.add_argument("--metrics", metavar="a,b", help="the tables' columns, such as bleu4,rouge_l")
    add_workspace(parser)


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.jobs.reporting import report

    print(
        report(*arguments.runs, out=arguments.out, metrics=arguments.metrics, workspace=arguments.workspace)
    )
    return 0
