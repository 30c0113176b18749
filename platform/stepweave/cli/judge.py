"""Let people compare two runs' texts blind in the browser, and report which they prefer."""

import argparse

from stepweave.cli.options import RUN, add_listening, add_workspace
from stepweave.cli.output import print_table, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        metavar="RUN",
        nargs=2,
        help=f"the two runs to compare. For each, give {RUN}. STUDY:key=value selects one setting of a study",
    )
    parser.add_argument(
        "--overall",
        action="store_true",
        help="ask for one overall preference instead of separate ones for fluency, ingredient use and fit "
        "to the photos",
    )
    parser.add_argument(
        "--pairs",
        metavar="N",
        type=int,
        default=120,
        help="the number of text pairs that each judge sees (default: 120)",
    )
    parser.add_argument(
        "--report",
        action="store_true",
        help="report the judgments collected so far, without starting the server",
    )
    add_listening(parser, 8601)
    add_workspace(parser)


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.jobs.judging import Judging
    from stepweave.web.server import Server

    judging = Judging(arguments.runs, arguments.overall, arguments.pairs, arguments.workspace)
    if arguments.report:
        judging.require_judgments()
    else:
        with Server(arguments.host, arguments.port) as server:
            judging.serve(server, say)
    if not (published := judging.publish()):
        say("No pair has been judged yet.")
        return 0
    table = published.table
    say(f"\n{table.caption}\n")
    rows = [
        [row.label, *(f"{cell.text} {cell.interval}".strip() for cell in row.cells)] for row in table.rows
    ]
    print_table([table.corner, *table.header], rows)
    say(f"\nReport: {published.page}\nMLflow run: {published.run_id}")
    return 0
