"""What conferences ask for: commands, versions, hardware, sizes, hours, trials and the choice of the best."""

from collections.abc import Iterable, Iterator

from stepweave.reports.comparison import Comparison
from stepweave.reports.document import DASH, Block, Cell, Facts, Line, Table
from stepweave.reports.labels import count, listing, on_corpus, params_name, value_name
from stepweave.reports.rows import Row, has_choice, has_range
from stepweave.runs.records import TrialResult

_VERSIONS = ("stepweave", "torch")
_UNKNOWN = "not recorded"


def reproducing(comparison: Comparison) -> Iterator[Block]:
    rows = [row for row in comparison.rows if row.trained]
    if rows:
        caption = (
            f"The compute for each setting on {on_corpus(comparison.run)}, summed over its trials. Hours "
            "are training and validation time, multiplied by the number of workers. That includes reused "
            "trials, but not data preparation, prediction or scoring."
        )
        header = ["Trials", "Parameters", "Epochs", "Hours", "Hardware", "Trained with"]
        yield Table("compute", "Compute", caption, "Setting", header, list(map(_compute, rows)))
    for source in comparison.sources:
        run = source.run
        title = "The job" if source is comparison else f"The job {run.name}, run {run.run_id[:8]}"
        yield Facts(title, _job(source))
    if commands := {_seeds(row): row.trained[0].command for row in rows if row.trained[0].command}:
        yield Facts("Commands that train each setting", commands)


def parameter_counts(comparison: Comparison) -> Iterator[Table]:
    """The size of each generator and variant: Table 8 of Nishimura et al."""
    if not comparison.run.space.keys() & {"model", "variant"}:
        return
    sizes: dict[str, dict[str, set[int]]] = {}
    for row in comparison.settings:
        model = value_name("model", row.effective.get("model"))
        variant = str(row.effective.get("variant") or "no variant")
        for trial in row.trained:
            if trial.parameters is not None:
                sizes.setdefault(model, {}).setdefault(variant, set()).add(trial.parameters)
    variants = list(dict.fromkeys(variant for counts in sizes.values() for variant in counts))
    if lines := [
        Line(model, [_size_cell(own.get(each)) for each in variants]) for model, own in sizes.items()
    ]:
        caption = (
            f"The number of parameters, with the vocabulary of {on_corpus(comparison.run)}. "
            "After Table 8 of Nishimura et al."
        )
        yield Table("parameters", "Model sizes", caption, "Generator", variants, lines)


def trial_table(comparison: Comparison) -> Table:
    """All trials, pruned and failed ones too."""
    run = comparison.run
    lines = [
        Line(row.label, _trial_cells(each), row.group) for row in comparison.settings for each in row.trained
    ]
    objective = f"Val. {comparison.objective_name}" if comparison.has_validation else "Validation"
    header = ["Seed, fold" if run.folds else "Seed", "Status", "Epochs", "Kept epoch", objective, "Run id"]
    caption = f"Every trial on {on_corpus(run)}."
    if any(trial.status == "pruned" for trial in run.trials):
        caption += " Pruned trials show their best validation result, and are left out of the score tables."
    if any(trial.reused for trial in run.trials):
        caption += " Reused trials were trained by an earlier job."
    return Table("trials", "All trials", caption, "Setting", header, lines)


def provenance(comparison: Comparison) -> dict[str, dict[str, str]]:
    run, corpus = comparison.run, comparison.run.corpus
    signatures: dict[str, list[str]] = {}
    for scores in comparison.all_scores("test"):
        for metric, signature in scores.signatures.items():
            signatures.setdefault(signature, []).append(metric)
    return {
        "Study": {
            "run id": ", ".join(source.run.run_id for source in comparison.sources),
            "corpus": f"{corpus['name']}{' (synthetic)' if corpus['synthetic'] else ''}",
            "corpus digest": corpus["digest"],
            "procedures": ", ".join(f"{number:,} {split}" for split, number in corpus["splits"].items()),
            "seeds": ", ".join(map(str, run.seeds)) or "those of each run",
        },
        "Shared settings": {key: str(value) for key, value in run.settings.items() if value is not None},
        "What constant_text writes (optimised for a score, so it need not make sense)": run.constant_texts,
        "Signatures": {listing(metrics, len(metrics)): each for each, metrics in signatures.items()},
    }


def _size_cell(counts: set[int] | None) -> Cell:
    if not counts:
        return Cell(DASH, style="absent")
    return Cell(" to ".join(f"{number:,}" for number in sorted({min(counts), max(counts)})))


def _trial_cells(trial: TrialResult) -> list[Cell]:
    status = f"{trial.status}, reused" if trial.reused else trial.status
    style = {"failed": "hole", "pruned": "absent"}.get(trial.status, "")
    return [
        Cell(str(trial.seed) if trial.fold is None else f"{trial.seed}, {trial.fold}"),
        Cell(status, style=style, detail=trial.cause or ""),
        Cell(str(trial.epochs)),
        Cell(DASH if trial.kept_epoch is None else str(trial.kept_epoch)),
        Cell(DASH if trial.objective is None else f"{trial.objective:.3f}"),
        Cell(trial.run_id, style="id"),
    ]


def _compute(row: Row) -> Line:
    trials = row.trained
    versions = (
        ", ".join(f"{name} {each.versions[name]}" for name in _VERSIONS if name in each.versions)
        for each in trials
    )
    cells = [
        Cell(str(len(trials))),
        _size_cell({trial.parameters for trial in trials if trial.parameters}),
        Cell(f"{sum(trial.epochs for trial in trials):,}"),
        Cell(_hours(trials)),
        Cell(listing(filter(None, map(_hardware, trials)), 3) or DASH),
        Cell(listing(filter(None, versions), 2) or DASH),
    ]
    return Line(row.label, cells, row.group)


def _hardware(trial: TrialResult) -> str | None:
    workers = "" if trial.workers == 1 else f"{trial.workers} workers on "
    return trial.hardware and workers + trial.hardware


def _hours(trials: Iterable[TrialResult]) -> str:
    trials = {trial.key or trial.run_id: trial for trial in trials}.values()
    hours = sum(trial.workers * row.get("seconds", 0) for trial in trials for row in trial.history) / 3600
    return f"{hours:,.1f}" if hours >= 1 else f"{hours:.2g}" if hours >= 0.001 else "under 0.001"


def _seeds(row: Row) -> str:
    _, *others = dict.fromkeys(trial.seed for trial in row.trained)
    return f"{row.name} (repeat with seed {', '.join(map(str, others))})" if others else row.name


def _job(comparison: Comparison) -> dict[str, str]:
    run = comparison.run
    facts = {
        "command": run.command or _UNKNOWN,
        "versions": ", ".join(f"{name} {version}" for name, version in run.versions.items()),
    }
    if run.kind == "system":
        return facts | {"training": "It was done elsewhere, so its settings, hardware and hours are unknown."}
    facts |= {f"space.{key}": _dimension(values) for key, values in run.space.items()}
    facts["hours"] = f"{_hours(run.trials)}, over {count(len(run.trials), 'trial')}"
    facts["how the best was chosen"] = " ".join(_choice(comparison))
    for fold in run.folds:
        sizes = ", ".join(f"{number:,} {split}" for split, number in fold.splits.items())
        facts[f"fold {fold.name}"] = (
            f"{sizes}; best: {params_name(fold.best)}" if comparison.chosen and fold.best else sizes
        )
    return facts


def _choice(comparison: Comparison) -> Iterator[str]:
    run = comparison.run
    figure = f"the {'lowest' if run.minimises else 'highest'} validation {comparison.objective_name}"
    by_loss = run.settings.get("select") == "loss"
    yield f"Each trial keeps its epoch with {'the lowest validation loss' if by_loss else figure}."
    if run.space:
        how = "drawn by TPE" if run.sampled or has_range(run) else "from a grid"
        tried = sum(not each.baseline for each in comparison.settings)
        is_narrowed = tried <= 1 and has_choice(run)
        yield f"The settings were {how}." if is_narrowed else f"There were {count(tried, 'setting')}, {how}."
        where = "Each fold's best has, on that fold's own validation split," if run.folds else "The best has"
        yield f"{where} {figure} as a mean over seeds."
    if pruned := sum(trial.status == "pruned" for trial in run.trials):
        yield f"The pruner stopped {count(pruned, 'trial')} early."
    yield "Test scores were not used for selection."


def _dimension(values: list[object] | dict[str, float]) -> str:
    if isinstance(values, dict):
        return f"{values['low']} to {values['high']}{', log scale' if values.get('log') else ''}"
    return ", ".join(map(str, values))
