"""Let people in the browser, or a served model, compare two runs' texts blind, and report their choice."""

import argparse

from stepweave.cli.options import RUN, add_listening, add_workspace
from stepweave.cli.output import print_table, say
from stepweave.errors import InputError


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
    model = parser.add_argument_group("a model as the judge")
    model.add_argument(
        "--model", metavar="NAME", help="ask this model on the server at $OPENAI_BASE_URL instead of people"
    )
    model.add_argument("--dry-run", action="store_true", help="count the requests without sending them")
    model.add_argument(
        "--max-tokens", metavar="N", help="the most tokens for an answer, with its reasoning (default: 1024)"
    )
    model.add_argument("--max-parallel", metavar="N", help="the most requests at once (default: 8)")
    add_listening(parser, 8601)
    add_workspace(parser)


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.cli.display import progress_display
    from stepweave.jobs.judging import Judging
    from stepweave.reports.document import Table
    from stepweave.served.answers import AT_ONCE
    from stepweave.settings.values import TEXT, whole
    from stepweave.web.server import Server
    from stepweave_models.config import GENERATORS

    model = None if arguments.model is None else TEXT.read(arguments.model, "--model")
    if (arguments.dry_run or arguments.max_tokens or arguments.max_parallel) and (
        arguments.report or not model
    ):
        raise InputError("--dry-run, --max-tokens and --max-parallel need --model, and no --report.")
    max_tokens = whole(1).read(
        arguments.max_tokens or GENERATORS["api"].arguments["max_tokens"], "--max-tokens"
    )
    at_once = whole(1, 1000).read(arguments.max_parallel or AT_ONCE, "--max-parallel")

    judging = Judging(arguments.runs, arguments.overall, arguments.pairs, arguments.workspace, model)
    if arguments.report:
        judging.require_judgments()
    elif arguments.dry_run:
        say(f"Requests to send: {judging.requests_due(max_tokens):,}.")
        return 0
    elif model:
        with progress_display() as progress:
            judging.ask_model(max_tokens, at_once, progress)
    else:
        with Server(arguments.host, arguments.port) as server:
            judging.serve(server, say)
    if not (published := judging.publish()):
        say("No pair has been judged yet.")
        return 0
    for block in published.blocks:
        if isinstance(block, Table):
            say(f"\n{block.caption}\n")
            rows = [[row.label, *(f"{c.text} {c.interval}".strip() for c in row.cells)] for row in block.rows]
            print_table([block.corner, *block.header], rows)
        else:
            say(f"\n{block.text}")
    say(f"\nReport: {published.page}\nMLflow run: {published.run_id}")
    return 0
