"""Run a job: demo, prepare, train, evaluate, generate, tagger, a study, or your own YAML file."""

import argparse
import logging
import os
from contextlib import nullcontext
from typing import Any

from stepweave.cli.options import add_json, add_keys
from stepweave.cli.output import print_json, print_table
from stepweave.errors import InputError, JobError
from stepweave.progress import Progress

_STUDIES = "labeled_ratio, temperature, lambda_grid, infill_schedule, ablation, search"


def run(
    job: str | os.PathLike[str], *arguments: str, dry_run: bool = False, progress: bool = True, **keys: Any
) -> dict[str, Any]:
    """Run a bundled job or a YAML file, as in `run("train", "epochs=5", corpus=folder)`.

    A study's space is a mapping: `space={"infill": [0, 1]}`. A study returns even if some trials failed.
    """
    from stepweave.cli.display import notes_on_stderr, progress_display
    from stepweave.jobs import running

    with notes_on_stderr():
        loaded = running.load(job, arguments, keys)
        try:
            with progress_display() if progress else nullcontext(Progress()) as display:
                result = running.execute(loaded, dry_run, display)
        except KeyboardInterrupt:  # without the pages of Ray's frames that a notebook would show
            raise KeyboardInterrupt("The same call goes on from where this one stopped.") from None
        if result.failure:
            logging.getLogger("stepweave").warning("%s", result.failure)
    return result.document


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "job",
        metavar="JOB",
        nargs="?",
        help="the job to run: demo, prepare, train, evaluate, generate, tagger, your own YAML file, or one "
        f"of the studies {_STUDIES}",
    )
    add_keys(parser)
    parser.add_argument("--dry-run", action="store_true", help="list the job's trials without training them")
    add_json(parser)
    parser.add_argument(
        "--keys",
        dest="list_keys",
        action="store_true",
        help="list every setting with its default and meaning, and exit",
    )


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.settings.schema import key_table

    if arguments.list_keys:
        print_table(["key", "default", "meaning"], key_table(), labels=3)
        return 0
    if arguments.job is None:
        raise InputError("Name a job, as in `stepweave run demo` or `stepweave run train corpus=DIR`.")

    from stepweave.cli.display import progress_display
    from stepweave.cli.outcome import print_result, resumable
    from stepweave.jobs import running

    job = running.load(arguments.job, arguments.keys, {})
    with resumable(job), progress_display() as progress:
        result = running.execute(job, arguments.dry_run, progress)
    if arguments.json:
        print_json(result.document)
    else:
        print_result(job, arguments.dry_run, result)
    if result.failure:
        raise JobError(result.failure)
    return 0
