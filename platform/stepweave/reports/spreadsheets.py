"""The numbers behind a report, as CSV at full precision."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence

from stepweave.evaluation.scores import in_table_order
from stepweave.reports.comparison import Comparison
from stepweave.reports.escaping import csv_field
from stepweave.reports.means import Column, ScoreTable
from stepweave.reports.rows import Row

_Fields = dict[str, object]

_MEANS = (
    *("best", "objective", "table", "view", "metric", "seeds", "mean", "low", "high", "beats_floors"),
    *("reference", "delta", "delta_low", "delta_high", "p", "p_holm", "signature", "note"),
)
_TRIALS = (
    *("seed", "run_id", "status", "reused", "cause", "parameters", "epochs", "kept_epoch"),
    *("val_loss", "objective", "view"),
)


def spreadsheets(comparison: Comparison) -> dict[str, bytes]:
    run = comparison.run
    shared = {"corpus": run.corpus["name"], "synthetic": run.corpus["synthetic"]}
    keys = dict.fromkeys([*run.space, *(key for row in comparison.settings for key in row.params)])
    first = [*shared, "setting", "role", *(f"space.{key}" for key in keys)]

    tables = filter(None, [*comparison.tables, comparison.hidden, comparison.swapped])
    means = [line for table in tables for line in _means(comparison, table)]
    trials = [line for row in comparison.settings for line in _trials(row)]
    further = {key for line in trials for key in line}.difference(first, _TRIALS)
    fold, metrics = further & {"fold"}, in_table_order(further - {"fold"})
    files = {"means.csv": (_MEANS, means), "trials.csv": ((*_TRIALS, *fold, *metrics), trials)}
    if domains := comparison.domains.items():
        lines = [line | {"domain": name} for name, table in domains for line in _means(comparison, table)]
        files["domains.csv"] = ("domain", *_MEANS), lines
    return {
        name: as_csv([*first, *columns], (shared | line for line in lines))
        for name, (columns, lines) in files.items()
    }


def as_csv(header: Sequence[str], lines: Iterable[Mapping[str, object]]) -> bytes:
    """A tuple of steps is one field, with a step a line."""

    def field(value: object) -> object:
        return "\n".join(map(str, map(csv_field, value))) if isinstance(value, tuple) else csv_field(value)

    writer = csv.DictWriter(text := io.StringIO(), header)
    writer.writeheader()
    writer.writerows({key: field(value) for key, value in line.items()} for line in lines)
    return text.getvalue().encode()


def _means(comparison: Comparison, table: ScoreTable) -> Iterator[_Fields]:
    """A line for each cell."""
    for column in table.columns:
        view, metric = column
        place: _Fields = {"table": table.name, "view": view, "metric": metric}
        for row in table.rows:
            yield _identify(row) | place | _cell(table, row, column)
        for floor, values in table.floors.items():
            if column in values:
                signature = comparison.floors(view)[floor].signatures[metric]
                line = place | {"setting": floor, "role": "floor"}
                yield line | {"mean": values[column], "signature": signature}


def _cell(table: ScoreTable, row: Row, column: Column) -> _Fields:
    seeds = row.scores(column.view)
    line: _Fields = {"best": row.best, "objective": row.objective, "seeds": len(seeds)}
    if not (mean := table.means.get((row, column))):
        reason = table.refused.get(column) or row.why_absent(*column) or "absent"
        return line | {"note": reason if row.finished else "failed"}
    line |= {"mean": mean.value, "beats_floors": mean.beats_floors}
    line["signature"] = seeds[0].signatures[column.metric]
    line["low"], line["high"] = mean.interval or (None, None)
    if lead := table.leads.get((row, column)):
        line["reference"] = table.references[row].name
        line |= {"delta": lead.delta, "p": lead.p, "p_holm": lead.p_holm}
        line["delta_low"], line["delta_high"] = lead.interval
    return line


def _trials(row: Row) -> Iterator[_Fields]:
    """A line for each trial and view. The folds' pooled scores follow, with no fold and no run id."""
    for trial in row.trained + [trial for trial in row.trials if not trial.run_id]:
        line = _identify(row) | {key: value for key, value in vars(trial).items() if key in _TRIALS}
        line["epochs"] = trial.epochs if trial.run_id else None
        if trial.fold is not None:
            line["fold"] = trial.fold
        if not trial.scores:
            yield line
        for view, scores in trial.scores.items():
            yield {**line, "view": view, **scores.values}


def _identify(row: Row) -> _Fields:
    searched = {f"space.{key}": value for key, value in row.params.items()}
    return {"setting": row.name, "role": "baseline" if row.baseline else "candidate", **searched}
