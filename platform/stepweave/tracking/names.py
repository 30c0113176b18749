"""What a run's record is called in MLflow: its tags, and the columns and charts that a visitor sees first."""

from collections.abc import Sequence

from stepweave.digests import digest
from stepweave.runs.records import MAIN_FIGURES, Run, best_setting

KIND, STATUS, TRIAL = "stepweave.kind", "stepweave.status", "stepweave.trial"
NAME, JOB, STARTED = "stepweave.name", "stepweave.job", "stepweave.started"
COMMAND, FOLDER, NOTES = "stepweave.command", "stepweave.folder", "stepweave.notes"
TRIALS, OBJECTIVE, BEST = "stepweave.trials", "stepweave.objective", "best"
VIEWS, CAUSE, WORKERS = "stepweave.views", "stepweave.cause", "stepweave.workers"
RUN_ID = "stepweave.run_id"  # ours. MLflow's own id is another once it has been refilled.
DESCRIBED = "stepweave.description"  # the digest of the description that we wrote
CHECKPOINT_OF = "stepweave.checkpoint"  # where another run holds the same model
PARENT, DESCRIPTION, RUN_NAME = "mlflow.parentRunId", "mlflow.note.content", "mlflow.runName"


def provenance(run: Run) -> dict[str, str]:
    """The tags that say which corpus and which code a run is from. They are set once."""
    tags = {f"corpus.{key}": run.corpus[key] for key in ("name", "digest") if key in run.corpus}
    if "synthetic" in run.corpus:
        tags["corpus.synthetic"] = str(run.corpus["synthetic"]).lower()
    return tags | {f"version.{name}": each for name, each in run.versions.items()}


def tags_of(run: Run) -> dict[str, str]:
    tags = {KIND: run.kind, STATUS: run.state, RUN_ID: run.run_id}
    if run.is_job:
        tags |= {NAME: run.name, JOB: run.job, STARTED: str(run.started)}
        tags |= {COMMAND: run.again, FOLDER: run.folder}
    else:
        [trial] = run.trials
        tags |= {TRIAL: trial.key, VIEWS: " ".join(trial.scores), CAUSE: trial.cause or ""}
        tags |= {NOTES: "\n".join(run.notes), WORKERS: " ".join(run.workers)}
    if run.kind == "study":
        tags |= {TRIALS: f"{run.done or 0} of {run.planned or 0}", BEST: "; ".join(best_setting(run))}
        tags[OBJECTIVE] = "" if run.objective is None else f"{run.select} {run.objective}"
    return tags


def first_view(jobs: Sequence[Run]) -> dict[str, object]:
    """MLflow's side panels leave a laptop 700 pixels for the list, so the test scores come first."""
    loss, *scores = MAIN_FIGURES
    scores = [name for name in scores if any(name in run.figures for run in jobs)] or scores[:2]
    widths = {
        "attributes.`Run Name`": 270,
        **{f"metrics.`{name}`": 110 for name in (*scores, loss)},
        f"tags.`{BEST}`": 250,
    }
    return {
        "selectedColumns": list(widths)[1:],
        "columnOrder": list(widths),
        "columnWidths": widths,
        "chartsSearchFilter": f"^({'|'.join(scores)})$",  # else an empty section comes first
    }


def version_tag(run: Run) -> tuple[str, str]:
    """Set last, it tells that MLflow has this state of the record. A `train` job's run has two records."""
    shown = run.state, run.name, run.started, run.done, run.figures, run.description, run.report, run.parent
    return "stepweave.record" if run.is_job else "stepweave.result", digest(shown, run.files, run.workers)
