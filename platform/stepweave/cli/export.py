"""Export a trained model as a folder that MLflow can serve, or a corpus as chats for fine-tuning."""

import argparse

from stepweave.cli.options import add_workspace
from stepweave.cli.output import plain
from stepweave.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run",
        metavar="RUN",
        help="the model to export: a trial, a study (for its best trial), STUDY:key=value or an exported "
        "folder. With --format chat, give a corpus instead",
    )
    parser.add_argument("folder", metavar="DIR", help="the new folder to write")
    parser.add_argument(
        "--format",
        choices=["chat"],
        help="export a corpus instead of a model, as JSONL files of chat messages and images",
    )
    parser.add_argument(
        "--folds",
        metavar="K",
        help="with --format chat, write the splits of each cross-validation fold; K is a number of folds, "
        "or `domain` for one fold per domain",
    )
    parser.add_argument(
        "--materials", action="store_true", help="with --format chat, list the materials in each user message"
    )
    parser.add_argument(
        "--per-step",
        action="store_true",
        help="with --format chat, write one chat for each step, with the prompt of model=vlm and model=api",
    )
    parser.add_argument(
        "--allow-leaks",
        action="store_true",
        help="with --format chat, keep the splits as they are even where they share groups, text or photos",
    )
    add_workspace(parser)


def execute(arguments: argparse.Namespace) -> int:

    if arguments.format:
        from stepweave.cli.display import progress_display
        from stepweave.jobs.chat_export import export_chat
        from stepweave.settings.schema import read_value

        folds = read_value("folds", arguments.folds, "--folds")
        with progress_display() as progress:
            folder = export_chat(
                arguments.run,
                arguments.folder,
                folds,
                arguments.materials,
                progress,
                arguments.allow_leaks,
                arguments.per_step,
            )
    elif arguments.folds or arguments.materials or arguments.allow_leaks or arguments.per_step:
        raise InputError(
            "--folds, --materials, --per-step and --allow-leaks are for a corpus. Add --format chat, or "
            "leave them out."
        )
    else:
        from stepweave.jobs.loading import load

        folder = load(arguments.run, workspace=arguments.workspace).export(arguments.folder)
    print(plain(folder))
    return 0
