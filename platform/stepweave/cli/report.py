"""Write a run's tables and figures, or one table of several runs, as HTML, Markdown, LaTeX, CSV and PDF."""

import argparse

from stepweave.cli.options import RUN, add_workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        metavar="RUN",
        nargs="+",
        help=f"the runs to report on. For each, give {RUN}. STUDY:key=value selects one setting of a study",
    )
    parser.add_argument(
        "--out", metavar="DIR", help="the folder to write the report to (default: a folder in the workspace)"
    )
    parser.add_argument(
        "--metrics", metavar="a,b", help="the scores to show as table columns, such as bleu4,rouge_l"
    )
    add_workspace(parser)


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.jobs.reporting import report

    print(
        report(*arguments.runs, out=arguments.out, metrics=arguments.metrics, workspace=arguments.workspace)
    )
    return 0
