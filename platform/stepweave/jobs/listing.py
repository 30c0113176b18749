"""`runs`, `results` and `examples`: the jobs that a workspace has seen, one job's trials, and their texts."""

import os
import shlex
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stepweave.errors import InputError
from stepweave.evaluation.main_scores import MAIN_SCORES
from stepweave.evaluation.scores import in_table_order
from stepweave.migration import open_store
from stepweave.runs.records import SCORED_KINDS, Run, TrialResult, best_setting, prefixed
from stepweave.runs.selectors import find_run
from stepweave.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

_SCORES = [f"test/{metric}" for metric in in_table_order([*MAIN_SCORES, "rouge_l"])]
_FACTS = ("seed", "status", "run_id", "baseline", "reused", "epochs", "kept_epoch", "parameters")


def run_document(run: Run, workspace: Workspace) -> dict[str, Any]:
    trial = run.trials[0] if run.kind == "trial" and run.trials else None
    objective = trial.objective if trial else run.objective
    tested = (name for name in _SCORES if name in run.figures)
    return {
        "run_id": run.run_id,
        "name": run.name,
        "job": run.job or "train",
        "corpus": run.corpus.get("name"),
        "synthetic": run.corpus.get("synthetic", False),
        "started": _date(run.started or run.created),
        "state": run.state,
        "trials_done": int(trial.finished) if trial else run.done,
        "trials_planned": 1 if trial else run.planned,
        "select": run.select if run.kind == "trial" or objective is not None else None,
        "objective": objective,
        "best": "; ".join(dict.fromkeys(best_setting(run))) or None,
        "test": {name.removeprefix("test/"): run.figures[name] for name in tested},
        "command": _command(run, workspace),
    }


def trial_documents(run: Run) -> list[dict[str, Any]]:
    return [
        {
            "params": trial.params,
            **_facts(trial),
            **{view: each.values for view, each in trial.scores.items()},
        }
        for trial in run.trials or run.pooled
    ]


def results(run: str, *, workspace: str | os.PathLike[str] | None = None) -> "pd.DataFrame":
    """A row for each trial of a study, or of any run with scores. It works while the study runs.

    The columns are the searched keys, `seed`, `status` and other facts, and the scores under their names in
    MLflow, such as `val/loss` and `test/bleu4`. A score that a trial lacks is NaN.
    """
    import pandas as pd

    store = open_store(workspace)
    found = store.whole(find_run(store, run, *SCORED_KINDS))
    if not (trials := found.trials or found.pooled):
        raise InputError(
            f"Run {found.run_id} is {found.state}, and has no trials yet. Run its command again."
        )
    return pd.DataFrame(list(map(_row, trials)))


def examples(run: str, *others: str, workspace: str | os.PathLike[str] | None = None) -> "pd.DataFrame":
    """A row for each test procedure and finished trial of the runs, which are given as to `report`.

    The columns are `id`, `group`, `setting`, the searched keys, `seed`, `prediction` and `reference` with a
    step a line, and that one text's scores, such as `rouge_l`. A score that a text lacks is NaN.
    """
    import pandas as pd

    from stepweave.jobs.reporting import comparison_of  # `runs` has no need of torch
    from stepweave.reports.examples import example_table

    comparison = comparison_of(store := open_store(workspace), run, *others)
    columns, lines = example_table(store, comparison, comparison.rows)
    if (table := pd.DataFrame(list(lines), columns=columns)).empty:
        raise InputError(f"{run} has no finished trial. `stepweave runs {run}` says how its trials ended.")
    return table.assign(**{name: table[name].map("\n".join) for name in ("prediction", "reference")})


def _facts(trial: TrialResult) -> dict[str, Any]:
    fold = {} if trial.fold is None else {"fold": trial.fold}
    cause = {"cause": trial.cause} if trial.cause else {}
    return fold | {name: getattr(trial, name) for name in _FACTS} | cause


def _row(trial: TrialResult) -> dict[str, Any]:
    scores = (each for view, scores in trial.scores.items() for each in prefixed(view, scores.values).items())
    # A searched `epochs` is the limit, and the trial's own is how many it ran.
    facts = {"epochs_run" if name == "epochs" else name: value for name, value in _facts(trial).items()}
    return {**trial.params, **facts, "val/loss": trial.val_loss, **dict(scores)}


def _date(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds")


def _command(run: Run, workspace: Workspace) -> str | None:
    """To be typed in this folder and this shell."""
    if not (command := run.again):
        return None
    is_elsewhere = Path(run.folder).is_dir() and not Path(run.folder).samefile(Path.cwd())
    by_default = os.environ.get("STEPWEAVE_WORKSPACE") or Path.cwd() / "workspace"
    if is_elsewhere or str(by_default) != str(workspace.root):
        key = "--workspace" if run.kind == "judging" else "workspace"
        command += f" {shlex.quote(f'{key}={workspace.root}')}"
    return f"cd {shlex.quote(run.folder)} && {command}" if is_elsewhere else command
