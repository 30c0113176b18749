"""A job's result as a person reads it."""

import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stepweave.cli.output import duration, plain, print_table, say
from stepweave.jobs.result import JobResult
from stepweave.reports.comparison import Comparison
from stepweave.reports.terminal import terminal_blocks
from stepweave.settings.job import Job
from stepweave.settings.schema import describe
from stepweave.workspace import Workspace

Document = Mapping[str, Any]


def print_result(job: Job, dry_run: bool, result: JobResult) -> None:
    document = result.document
    if dry_run:
        _dry_run(job, document)
        return
    if result.comparison:
        print_comparison(result.comparison)
    else:
        {"prepare": _prepare, "generate": _generate, "tagger": _tagger}[job.kind](document)
        print()
    paths = {
        key: document[key] for key in ("report", "checkpoint", "predictions", "tagger") if key in document
    }
    if job.name == "train" and not job.space and document.get("pooled"):
        paths["predictions"] = document["pooled"][0]["predictions"][0]
    lines: dict[str, str] = {"run": document["run_id"], **{key: _short(path) for key, path in paths.items()}}
    if lines.get("report", "").startswith("s3://"):
        lines["to read it"] = _command(job, "report", document["run_id"], "--out", "report")
    for name, value in (lines | {"MLflow": _runs_page(job)}).items():
        print(f"{name + ':':<13}{plain(value)}")


def print_comparison(comparison: Comparison) -> None:
    for block in terminal_blocks(comparison):
        if isinstance(block, str):
            say(block)
        else:
            print_table(block[0], block[1:])
            print()


@contextmanager
def resumable(job: Job) -> Iterator[None]:
    """An interruption carries the command that goes on from it."""
    try:
        yield
    except KeyboardInterrupt:
        workspace = [shlex.quote(f"workspace={job.options.workspace}")] if job.options.workspace else []
        raise KeyboardInterrupt(" ".join([job.again, *workspace])) from None


def _prepare(document: Document) -> None:
    kind = "synthetic procedures" if document["synthetic"] else "procedures"
    print(f"{document['procedures']:,} {kind}, and a vocabulary of {document['vocabulary']:,} words.")
    print(f"Encoded {document['encoded']:,} of {document['images']:,} images; the cache had the rest.")
    if joint := document.get("joint"):
        print(f"Joint embedding, on validation: {describe(joint)}")


def _generate(document: Document) -> None:
    print(f"Wrote {document['procedures']:,} procedures.")


def _tagger(document: Document) -> None:
    rows = [
        [kind, each["entities"], *(_figure(each[name]) for name in ("precision", "recall", "f1"))]
        for kind, each in document["test"].items()
    ]
    print_table(["held-out entities", "count", "precision", "recall", "F1"], rows)


def _dry_run(job: Job, document: Document) -> None:
    rows = [
        [
            describe(trial["params"] | {"fold": trial.get("fold")}) or job.name,
            trial["seed"],
            "done" if trial["reused"] else "to train",
        ]
        for trial in document["trials"]
    ]
    print_table(["setting", "seed", "state"], rows, labels=3)
    count, seconds = document["to_train"], document["estimated_seconds"]
    undrawn = f", {document['to_draw']} of them yet to be drawn" if document["to_draw"] else ""
    print(f"\nTrials to train: {count}{undrawn}.")
    if "requests" in document:
        print(f"Requests to send: at most {document['requests']:,}.")
    if job.options.minutes:
        print(f"New settings are drawn until {duration(60 * job.options.minutes)} are spent.")
    if memory := document["estimated_memory"]:
        print(
            f"A worker needs about {memory['least_gb']} GB of {memory['device'].upper()} memory, and "
            f"takes up to {memory['most_gb']} GB where that is free."
        )
    if seconds is None:
        print("There is no estimate of the time, as this workspace has not yet trained a model of that size.")
    elif seconds:
        bound = "At most" if job.options.prune or job.given.get("patience") else "About"
        print(f"{bound} {duration(seconds)} of training, going by earlier trials in this workspace.")


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _short(path: str) -> str:
    return str(Path(path).relative_to(Path.cwd())) if Path(path).is_relative_to(Path.cwd()) else path


def _runs_page(job: Job) -> str:
    from stepweave.tracking.ui import server_page  # a dry run does without MLflow

    return server_page(Workspace.locate(job.options.workspace)) or _command(job, "ui")


def _command(job: Job, *arguments: str) -> str:
    """As this user can type it: the environment may not be active."""
    beside_python = Path(sys.executable).with_name("stepweave")
    on_path = shutil.which("stepweave") == str(beside_python) or not beside_python.exists()
    workspace = ["--workspace", job.options.workspace] if job.options.workspace else []
    return shlex.join(["stepweave" if on_path else _short(str(beside_python)), *arguments, *workspace])
