"""The numbers behind a report, as CSV at full precision."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping

from stepweave.evaluation.scores import in_table_order
from stepweave.reports.escaping import csv_field
from stepweave.reports.results import Results
from stepweave.reports.study import Setting, Study
from stepweave.runs.records import TrialResult

_Line = dict[str, object]

_MEANS = (
    *("best", "objective", "table", "view", "metric", "seeds", "mean", "low", "high", "beats_floors"),
    *("reference", "delta", "delta_low", "delta_high", "p", "p_holm", "signature", "note"),
)
_TRIALS = (
    *("seed", "run_id", "status", "reused", "cause", "parameters", "epochs", "kept_epoch"),
    *("val_loss", "objective", "view"),
)


def means_csv(study: Study, tables: Iterable[Results]) -> bytes:
    """A line for each cell of each table of scores."""
    return _encode(study, _MEANS, (line for results in tables for line in _mean_lines(study, results)))


def domains_csv(study: Study, domains: Mapping[str, tuple[Study, Results]]) -> bytes:
    lines = (line | {"domain": name} for name, part in domains.items() for line in _mean_lines(*part))
    return _encode(study, ("domain", *_MEANS), lines)


def trials_csv(study: Study) -> bytes:
    """A line for each trial and view."""
    trials = [trial for setting in study.settings for trial in _listed(setting)]
    found = {metric for trial in trials for run in trial.scores.values() for metric in run.values}
    fold = ["fold"] if any(trial.fold is not None for trial in trials) else []
    return _encode(study, (*_TRIALS, *fold, *in_table_order(found)), _trial_lines(study))


def _listed(setting: Setting) -> list[TrialResult]:
    """After the trials of the folds come their pooled scores, which have no fold and no run id."""
    return setting.trained + [trial for trial in setting.trials if not trial.run_id]


def _mean_lines(study: Study, results: Results) -> Iterator[_Line]:
    for column in results.columns:
        view, metric = column
        place: _Line = {"table": results.name, "view": view, "metric": metric}
        for row in results.rows:
            line = _identify(row) | place | {"best": row.best, "objective": row.objective}
            line["seeds"] = len(row.runs(view))
            result = results.cells.get((row, column))
            if result is None:
                absent = next(
                    (run.absent[metric] for run in row.runs(view) if metric in run.absent), "absent"
                )
                reason = results.refused.get(column, absent) if row.having("finished") else "failed"
                yield line | {"note": reason}
                continue
            line |= {"mean": result.mean, "beats_floors": result.beats_floors}
            line["signature"] = row.runs(view)[0].signatures[metric]
            line["low"], line["high"] = result.interval or (None, None)
            if difference := result.difference:
                line |= {"reference": results.references[row].name, "delta": difference.delta}
                line |= {"p": difference.p, "p_holm": result.p_holm}
                line["delta_low"], line["delta_high"] = difference.interval
            yield line
        for floor, values in results.floors.items():
            if column in values:
                signature = study.floors(view)[floor].signatures[metric]
                yield place | {
                    "setting": floor,
                    "role": "floor",
                    "mean": values[column],
                    "signature": signature,
                }


def _trial_lines(study: Study) -> Iterator[_Line]:
    for setting in study.settings:
        for trial in _listed(setting):
            line = _identify(setting) | {key: value for key, value in vars(trial).items() if key in _TRIALS}
            line["epochs"] = trial.epochs if trial.run_id else None
            if trial.fold is not None:
                line["fold"] = trial.fold
            if not trial.scores:
                yield line
            for view, scores in trial.scores.items():
                yield {**line, "view": view, **scores.values}


def _identify(setting: Setting) -> _Line:
    searched = {f"space.{key}": value for key, value in setting.params.items()}
    return {"setting": setting.name, "role": "baseline" if setting.baseline else "candidate", **searched}


def _encode(study: Study, fields: Iterable[str], lines: Iterable[_Line]) -> bytes:
    record = study.record
    shared = {"corpus": record.corpus["name"], "synthetic": record.corpus["synthetic"]}
    keys = dict.fromkeys([*record.space, *(key for each in study.settings for key in each.params)])
    header = [*shared, "setting", "role", *(f"space.{key}" for key in keys), *fields]
    text = io.StringIO()
    writer = csv.DictWriter(text, header)
    writer.writeheader()
    writer.writerows({key: csv_field(value) for key, value in (shared | line).items()} for line in lines)
    return text.getvalue().encode()
