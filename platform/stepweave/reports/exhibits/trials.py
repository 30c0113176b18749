"""The list of all trials, pruned and failed ones too."""

from stepweave.reports.document import DASH, Cell, Row, Table
from stepweave.reports.record import TrialRecord
from stepweave.reports.study import Study
from stepweave.reports.tables import on_corpus


def trial_table(study: Study) -> Table:
    rows = [
        Row(setting.label, _cells(trial), setting.group)
        for setting in study.settings
        for trial in setting.trials
    ]
    header = ["Seed", "Status", "Epochs", "Kept epoch", f"Val. {study.objective_name}", "Run id"]
    caption = (
        f"Every trial on {on_corpus(study)}. A pruned trial shows the best validation figure that it had "
        "reached, and is in no table of scores. A reused one was trained by an earlier job."
    )
    return Table("trials", "All trials", caption, "Setting", header, rows)


def _cells(trial: TrialRecord) -> list[Cell]:
    style = {"failed": "hole", "pruned": "absent"}.get(trial.status, "")
    return [
        Cell(str(trial.seed)),
        Cell(
            f"{trial.status}, reused" if trial.reused else trial.status, style=style, detail=trial.cause or ""
        ),
        Cell(str(len(trial.history))),
        Cell(DASH if trial.kept_epoch is None else str(trial.kept_epoch)),
        Cell(DASH if trial.objective is None else f"{trial.objective:.3f}"),
        Cell(trial.run_id, style="id"),
    ]
