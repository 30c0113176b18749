"""List the runs in a workspace, or show one run's results and the command that resumes it."""

import argparse
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from stepweave.cli.options import RUN, add_json, add_workspace
from stepweave.cli.output import print_json, print_table, say

Row = Mapping[str, Any]

_WIDEST = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run",
        metavar="RUN",
        nargs="?",
        help=f"the run to show. Give {RUN}. Without this argument, all runs are listed, newest first",
    )
    add_json(parser)
    add_workspace(parser)


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.jobs.listing import run_document, trial_documents
    from stepweave.migration import open_store
    from stepweave.runs.selectors import find_run

    store = open_store(arguments.workspace)
    if arguments.run is None:
        documents = [run_document(each, store.workspace) for each in store.jobs()]
        (print_json if arguments.json else _print_list)(documents)
        return 0

    from stepweave.cli.outcome import print_comparison
    from stepweave.jobs.reporting import with_floors
    from stepweave.reports.comparison import Comparison

    record = with_floors(store, find_run(store, arguments.run))
    run = run_document(record, store.workspace) | {"trials": trial_documents(record)}
    if arguments.json:
        print_json(run)
        return 0
    done = f", {_trials(run)} trials done" if _trials(run) else ""
    say(f"{run['name']}: {run['job']} on {_corpus(run) or 'no corpus'}, {run['state']}{done}, {_date(run)}\n")
    if run["trials"]:
        print_comparison(Comparison.of(record, is_over=record.has_ended or record.status == "finished"))
    for cause in dict.fromkeys(each["cause"] for each in run["trials"] if "cause" in each):
        say(f"failed:      {cause}")
    say(f"run:         {run['run_id']}")
    if run["command"]:
        say(
            f"{'to resume:' if run['state'] in ('interrupted', 'failed') else 'command:':<13}{run['command']}"
        )
    return 0


def _print_list(runs: list[dict[str, Any]]) -> None:
    if not runs:
        say("No job has run here yet. `stepweave run demo` runs one.")
        return
    header = ["name", "id", "job", "corpus", "started", "state", "trials", "best score", "best setting"]
    rows = [
        [
            " ".join(run["name"].split()),
            run["run_id"][:8],
            *map(_short, (run["job"], _corpus(run), _date(run), run["state"], _trials(run), _score(run))),
            _short(run["best"] or ""),
        ]
        for run in runs
    ]
    print_table(header, rows, labels=len(header))
    say("\n`stepweave runs NAME` shows a run's table, and the command that resumes it.")


def _corpus(run: Row) -> str:
    is_unsaid = run["synthetic"] and "synthetic" not in run["corpus"]
    return f"{run['corpus']} (synthetic)" if is_unsaid else run["corpus"] or ""


def _date(run: Row) -> str:
    return f"{datetime.fromisoformat(run['started']).astimezone():%Y-%m-%d %H:%M}"


def _trials(run: Row) -> str:
    return "" if run["trials_done"] is None else f"{run['trials_done']} of {run['trials_planned']}"


def _score(run: Row) -> str:
    """The figure that picked the best. Another system has none, and so shows a test score."""
    if run["objective"] is not None:
        return f"val {run['select']} {run['objective']:.3f}"
    return next((f"test {metric} {value:.1f}" for metric, value in run["test"].items()), "")


def _short(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _WIDEST else f"{line[: _WIDEST - 1]}…"
