"""Free disk space in a workspace by removing files that can be recomputed, or by deleting one study."""

import argparse

from stepweave.cli.options import RUN, add_json, add_workspace
from stepweave.cli.output import print_json, print_table, say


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
        help="show what takes up space and what would be removed, but remove nothing",
    )
    add_json(parser)
    add_workspace(parser)


def execute(arguments: argparse.Namespace) -> int:
    from rich.filesize import decimal

    from stepweave.jobs.cleaning import clean
    from stepweave.workspace import Workspace

    document = clean(arguments.run, Workspace.locate(arguments.workspace), arguments.dry_run)
    if arguments.json:
        print_json(document)
        return 0
    rows = [
        [part["name"], part["holds"], decimal(part["bytes"]), decimal(part["freed"]) if part["freed"] else ""]
        for part in document["parts"]
        if part["holds"] or part["freed"] or part["bytes"] >= 0.01 * document["bytes"]
    ]
    print_table(["part", "holds", "size", "to free" if arguments.dry_run else "freed"], rows, labels=2)
    verb = "Without --dry-run, this would free" if arguments.dry_run else "Freed"
    say(f"\n{verb} {decimal(document['freed'])} of {decimal(document['bytes'])}.")
    for note in document["notes"]:
        say(note)
    if not arguments.run:
        say("`stepweave clean RUN` removes a study and its models. `stepweave runs` lists them.")
    return 0
