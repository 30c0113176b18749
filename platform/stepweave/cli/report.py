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
        "--metrics", metavar="a,b", help="the scores that tables and figures show, such as bleu4,rouge_l"
    )
    parser.add_argument(
        "--reference",
        metavar="ROW",
        help="the row that the others are tested against: a setting such as model=xe, or one of the RUNs",
    )
    add_workspace(parser)


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.jobs.reporting import report

    options = {name: getattr(arguments, name) for name in ("out", "metrics", "reference", "workspace")}
    print(report(*arguments.runs, **options))
    return 0
