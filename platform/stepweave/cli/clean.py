"""Free disk space in a workspace by removing files that can be recomputed, or by deleting one study."""

import argparse
import sys
from typing import Any

from stepweave.cli.options import RUN, add_json, add_workspace
from stepweave.cli.output import plain, print_json, print_table, say
from stepweave.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run",
        metavar="RUN",
        nargs="?",
        help=f"a study or run to delete permanently, with the models that nothing else uses. Give {RUN}. "
        "Without RUN, only preprocessed data, logs and the checkpoints of pruned trials are removed",
    )
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="show what takes up space and list the files that would be removed, but remove nothing",
    )
    parser.add_argument(
        "--yes", action="store_true", help="delete without asking, where RUN is not a full name or a full id"
    )
    add_json(parser)
    add_workspace(parser)


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.jobs.cleaning import clean
    from stepweave.migration import open_store
    from stepweave.runs.selectors import find_run

    store = open_store(arguments.workspace)
    run = find_run(store, arguments.run) if arguments.run else None
    if run and arguments.run not in (run.name, run.run_id) and not (arguments.yes or arguments.dry_run):
        _confirm(clean(store, run, dry_run=True), run.run_id)
    document = clean(store, run, arguments.dry_run)
    (print_json if arguments.json else _print)(document)
    if not (arguments.json or run):
        say("`stepweave clean RUN` removes a study and its models. `stepweave runs` lists them.")
    return 0


def _confirm(preview: dict[str, Any], run_id: str) -> None:
    """`last` or the start of an id may mean another run than the user has in mind."""
    what = preview["notes"][0]
    if not sys.stdin.isatty():
        raise InputError(
            f"{what} To confirm that, add --yes, or give the run's full name or its id, {run_id}."
        )
    print(plain(f"{what} This cannot be undone. Delete them? [y/N] "), end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was deleted.")


def _print(document: dict[str, Any]) -> None:
    from rich.filesize import decimal

    if dry_run := document["dry_run"]:
        say("".join(f"{path}\n" for path in document["paths"]))
    rows = [
        [part["name"], part["holds"], decimal(part["bytes"]), decimal(part["freed"]) if part["freed"] else ""]
        for part in document["parts"]
        if part["holds"] or part["freed"] or part["bytes"] >= 0.01 * document["bytes"]
    ]
    print_table(["part", "holds", "size", "to free" if dry_run else "freed"], rows, labels=2)
    verb = "Without --dry-run, this would free" if dry_run else "Freed"
    say(f"\n{verb} {decimal(document['freed'])} of {decimal(document['bytes'])}.")
    for note in document["notes"]:
        say(note)
