"""What conferences ask for: commands, versions, hardware, sizes, hours, and how the best was chosen."""

from collections.abc import Iterable, Iterator

from stepweave.reports.document import DASH, Block, Cell, Facts, Row, Table
from stepweave.reports.exhibits.overview import size_cell
from stepweave.reports.labels import count, listing, params_name
from stepweave.reports.study import Setting, Study
from stepweave.reports.tables import on_corpus
from stepweave.runs.records import TrialResult

_VERSIONS = ("stepweave", "torch")
_UNKNOWN = "not recorded"


def reproducing(study: Study) -> Iterator[Block]:
    rows = [row for row in study.rows if row.trained]
    if rows:
        caption = (
            f"The compute for each setting on {on_corpus(study)}, summed over its trials. Hours are training "
            "and validation time, multiplied by the number of workers. That includes reused trials, but not "
            "data preparation, prediction or scoring."
        )
        header = ["Trials", "Parameters", "Epochs", "Hours", "Hardware", "Trained with"]
        yield Table("compute", "Compute", caption, "Setting", header, list(map(_compute, rows)))
    for source in study.sources:
        record = source.record
        yield Facts(
            "The job" if source is study else f"The job {record.name}, run {record.run_id[:8]}", _job(source)
        )
    if commands := {_seeds(row): row.trained[0].command for row in rows if row.trained[0].command}:
        yield Facts("Commands that train each setting", commands)


def _compute(row: Setting) -> Row:
    trials = row.trained
    versions = (
        ", ".join(f"{name} {each.versions[name]}" for name in _VERSIONS if name in each.versions)
        for each in trials
    )
    cells = [
        Cell(str(len(trials))),
        size_cell({trial.parameters for trial in trials if trial.parameters}),
        Cell(f"{sum(trial.epochs for trial in trials):,}"),
        Cell(_hours(trials)),
        Cell(listing(filter(None, map(_hardware, trials)), 3) or DASH),
        Cell(listing(filter(None, versions), 2) or DASH),
    ]
    return Row(row.label, cells, row.group)


def _hardware(trial: TrialResult) -> str | None:
    return trial.hardware and (
        trial.hardware if trial.workers == 1 else f"{trial.workers} workers on {trial.hardware}"
    )


def _hours(trials: Iterable[TrialResult]) -> str:
    trials = {trial.key or trial.run_id: trial for trial in trials}.values()
    hours = sum(trial.workers * row.get("seconds", 0) for trial in trials for row in trial.history) / 3600
    return f"{hours:,.1f}" if hours >= 1 else f"{hours:.2g}" if hours >= 0.001 else "under 0.001"


def _seeds(row: Setting) -> str:
    _, *others = dict.fromkeys(trial.seed for trial in row.trained)
    return f"{row.name} (repeat with seed {', '.join(map(str, others))})" if others else row.name


def _job(study: Study) -> dict[str, str]:
    record = study.record
    facts = {
        "command": record.command or _UNKNOWN,
        "versions": ", ".join(f"{name} {version}" for name, version in record.versions.items()),
    }
    if record.kind == "system":
        return facts | {"training": "It was done elsewhere, so its settings, hardware and hours are unknown."}
    facts |= {f"space.{key}": _dimension(values) for key, values in record.space.items()}
    facts["hours in all"] = f"{_hours(record.trials)}, over {count(len(record.trials), 'trial')}"
    facts["how the best was chosen"] = " ".join(_choice(study))
    for fold in record.folds:
        sizes = ", ".join(f"{number:,} {split}" for split, number in fold.splits.items())
        facts[f"fold {fold.name}"] = (
            f"{sizes}; best: {params_name(fold.best)}" if study.chosen and fold.best else sizes
        )
    return facts


def _choice(study: Study) -> Iterator[str]:
    record = study.record
    figure = f"the {'lowest' if record.minimises else 'highest'} validation {study.objective_name}"
    yield f"Each trial keeps its epoch with {figure}."
    if record.space:
        how = "drawn by TPE" if record.sampled or study.has_range else "from a grid"
        tried = count(sum(not each.baseline for each in study.settings), "setting")
        where = (
            "Each fold's best has, on that fold's own validation split," if record.folds else "The best has"
        )
        yield f"There were {tried}, {how}. {where} {figure} as a mean over seeds."
    if pruned := sum(trial.status == "pruned" for trial in record.trials):
        yield f"The pruner stopped {count(pruned, 'trial')} early."
    yield "Test scores were not used for selection."


def _dimension(values: list[object] | dict[str, float]) -> str:
    if isinstance(values, dict):
        return f"{values['low']} to {values['high']}{', log scale' if values.get('log') else ''}"
    return ", ".join(map(str, values))
