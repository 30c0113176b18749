"""A job's result as a person reads it."""

import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from stepweave.addresses import without_secrets
from stepweave.cli.output import duration, plain, print_table
from stepweave.errors import InputError, JobError
from stepweave.jobs.result import Result
from stepweave.reports.study import Study
from stepweave.reports.summary import short_verdict, summary
from stepweave.runs.records import Run as StudyRecord
from stepweave.settings.job import Job
from stepweave.settings.schema import describe
from stepweave.workspace import Workspace, tracking_server

Document = Mapping[str, Any]

_BESIDE_HIDDEN = ("bleu1", "bleu4", "rouge_l", "cider", "meteor_hter", "meaning", "grounding", "tree_steps")


def print_result(job: Job, dry_run: bool, result: Result) -> None:
    document = result.document
    if dry_run:
        _dry_run(job, document)
        return
    if result.record and result.record.kind == "study":
        trials = document["trials"]
        _print_study(result.record, [(each["reused"], each["status"]) for each in trials])
    elif result.record and result.record.kind == "system":
        _evaluate(document, result.record.name)
        print()
    else:
        _PRINTERS[job.kind](document)
        print()
    for sentence in short_verdict(result.record) if result.record else ():
        print(plain(sentence))
    paths = {
        key: document[key] for key in ("report", "checkpoint", "predictions", "tagger") if key in document
    }
    if job.name == "train" and document.get("pooled"):
        paths["predictions"] = document["pooled"][0]["predictions"][0]
    lines: dict[str, str] = {"run": document["run_id"], **{key: _short(path) for key, path in paths.items()}}
    if lines.get("report", "").startswith("s3://"):
        lines["to read it"] = _command(job, "report", document["run_id"], "--out", "report")
    for name, value in (lines | {"MLflow": _runs_page(job)}).items():
        print(f"{name + ':':<13}{plain(value)}")


def print_record(record: StudyRecord, is_over: bool) -> None:
    """A run's table again. Until a study is over, it is of the trials so far, and has no verdict."""
    _print_study(record, [(trial.reused, trial.status) for trial in record.trials] if is_over else None)
    for sentence in (
        short_verdict(record)
        if is_over
        else ["The best setting may yet change. Pruned trials are not shown."]
    ):
        print(plain(sentence))


@contextmanager
def resumable(job: Job) -> Iterator[None]:
    """An interruption carries the command that goes on from it."""
    try:
        yield
    except KeyboardInterrupt:
        workspace = [shlex.quote(f"workspace={job.options.workspace}")] if job.options.workspace else []
        raise KeyboardInterrupt(" ".join([job.again, *workspace])) from None


def _print_study(record: StudyRecord, trials: Sequence[tuple[bool, str]] | None) -> None:
    """`trials` has whether each was reused, and its status."""
    print_table(*summary(record))
    how = "are means ± their 95% confidence margins" if len(record.seeds) > 1 else "come from a single seed"
    pooled = f", pooled over {len(record.folds)} folds" if record.folds else ""
    counts = ""
    if trials:
        reused, pruned = sum(each for each, _ in trials), sum(status == "pruned" for _, status in trials)
        counts = (
            f" Trials: {len(trials)} ({reused} reused{f', {pruned} pruned and not shown' if pruned else ''})."
        )
    has_scores = any(trial.scores for trial in record.trials + record.pooled)
    print(f"\nTest scores {how}{pooled}.{counts}" if has_scores or counts else "")
    if len(Study(record).tied_with_best) > 1:
        if len(record.seeds) == 1:
            print("With one seed, the settings cannot be tested against each other, so all count as tied.")
        else:
            print("= marks a setting that is not significantly worse than the best on validation.")


def _prepare(document: Document) -> None:
    kind = "synthetic procedures" if document["synthetic"] else "procedures"
    print(f"{document['procedures']:,} {kind}, and a vocabulary of {document['vocabulary']:,} words.")
    print(f"Encoded {document['encoded']:,} of {document['images']:,} images; the cache had the rest.")
    if joint := document.get("joint"):
        print(f"Joint embedding, on validation: {describe(joint)}")


def _train(document: Document) -> None:
    columns = {name: document[name] for name in ("val", "test", "swapped") if name in document} | document[
        "floors"
    ]
    columns = {name: scores for name, scores in columns.items() if scores.keys() & document["test"].keys()}
    metrics = dict.fromkeys([*document["val"], *document["test"]])
    rows = [[metric, *(_figure(scores.get(metric)) for scores in columns.values())] for metric in metrics]
    print_table([_corner("metric", document), *columns], rows)
    how = "Reused" if document["reused"] else "Trained"
    print(
        f"\n{how} {document['parameters']:,} parameters, from epoch {document['kept_epoch']} of "
        f"{document['epochs']}. The floors are on test."
    )
    if "results" in document:
        print()
        _evaluate(document)


def _evaluate(document: Document, system: str | None = None) -> None:
    results = document["results"]
    metrics = [metric for metric in _BESIDE_HIDDEN if metric in results[0]["test"]]
    rows = []
    for result in results:
        named = {
            (system or "none") if result["hide_step"] is None else str(result["hide_step"]): result["test"]
        }
        named |= {
            f"  floor: {name}": scores for name, scores in result["floors"].items() if scores.keys() & metrics
        }
        rows += [
            [name, *(_figure(scores.get(metric)) for metric in metrics)] for name, scores in named.items()
        ]
    if swapped := document.get("swapped"):
        rows.append(["all swapped", *(_figure(swapped.get(metric)) for metric in metrics)])
    print_table([_corner("system" if system else "hidden photo", document), *metrics], rows)


def _generate(document: Document) -> None:
    print(f"Wrote {document['procedures']:,} procedures.")


def _tagger(document: Document) -> None:
    rows = [
        [kind, each["entities"], *(_figure(each[name]) for name in ("precision", "recall", "f1"))]
        for kind, each in document["test"].items()
    ]
    print_table(["held-out entities", "count", "precision", "recall", "F1"], rows)


_PRINTERS = {
    "prepare": _prepare,
    "train": _train,
    "evaluate": _evaluate,
    "generate": _generate,
    "tagger": _tagger,
}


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
    if job.options.minutes:
        print(f"New settings are drawn until {duration(60 * job.options.minutes)} are spent.")
    if seconds is None:
        print("There is no estimate of the time, as this workspace has not yet trained a model of that size.")
    elif count:
        bound = "At most" if job.options.prune or job.given.get("patience") else "About"
        print(f"{bound} {duration(seconds)} of training, going by earlier trials in this workspace.")


def _corner(name: str, document: Document) -> str:
    return f"{name} (synthetic corpus)" if document["synthetic"] else name


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _short(path: str) -> str:
    return str(Path(path).relative_to(Path.cwd())) if Path(path).is_relative_to(Path.cwd()) else path


def _runs_page(job: Job) -> str:
    server = tracking_server()
    if not (server and server.startswith("http")):
        return _command(job, "ui")
    from stepweave.tracking.tracker import Tracker  # a dry run does without MLflow

    with suppress(InputError, JobError), Tracker(Workspace.locate(job.options.workspace)) as tracker:
        return tracker.page()
    return without_secrets(server)


def _command(job: Job, *arguments: str) -> str:
    """As this user can type it: the environment may not be active."""
    beside_python = Path(sys.executable).with_name("stepweave")
    on_path = shutil.which("stepweave") == str(beside_python) or not beside_python.exists()
    workspace = ["--workspace", job.options.workspace] if job.options.workspace else []
    return shlex.join(["stepweave" if on_path else _short(str(beside_python)), *arguments, *workspace])
