"""A study at a glance: its headline scores, the sizes of its models, and its trials."""

from collections.abc import Iterator, Sequence

from stepweave.reports.document import BEST, DASH, Block, Cell, Row, Table
from stepweave.reports.labels import metric_name, value_name
from stepweave.reports.plotting import canvas, drawable, fit_percent, floor_pen, pens
from stepweave.reports.results import Column, Results, table_with
from stepweave.reports.study import Setting, Study
from stepweave.reports.tables import on_corpus
from stepweave.runs.records import TrialResult

_METRICS = ("bleu4", "rouge_l", "meaning", "grounding", "tree_steps")
_MOST_ROWS = 40

_NO_VARIANT = "no variant"


def overview(study: Study, tables: Sequence[Results]) -> Iterator[Block]:
    """Every setting's headline scores with their intervals, for a study that has no figure of its own."""
    metrics, rows = study.scored(_METRICS), study.table_rows
    if not metrics or len(rows) > _MOST_ROWS:
        return
    pen_of = pens(row.group for row in rows)
    metrics = metrics[:4]
    with canvas("overview", len(metrics), len(metrics), height=0.7 + 0.2 * len(rows)) as sheet:
        for panel, metric in zip(sheet.panels, metrics, strict=True):
            column = Column("test", metric)
            results = table_with(tables, column)
            for place, row in enumerate(rows):
                if result := results.cells.get((row, column)):
                    panel.errorbar(result.mean, place, xerr=result.margin, elinewidth=1, **pen_of[row.group])
            for floor, values in results.floors.items():
                if column in values:
                    panel.axvline(values[column], **floor_pen(floor))
            panel.set(title=metric_name(metric), ylim=(len(rows) - 0.4, -0.6), yticks=[])
            panel.set_xlim(fit_percent(panel.get_xlim()))
            panel.locator_params(axis="x", nbins=4)
            panel.grid(axis="x")
        sheet.panels[0].set_yticks(range(len(rows)), [_row_label(row) for row in rows])
        figure = sheet.finish(
            study,
            "Test scores at a glance",
            "Means over seeds with 95% intervals. Grey lines are the floors.",
        )
    yield figure


def _row_label(row: Setting) -> str:
    name = f"{BEST} {drawable(row.name)}" if row.best else drawable(row.name)
    return name if row.having("finished") else f"{name} (failed)"


def parameter_counts(study: Study) -> Iterator[Block]:
    """The size of each generator and variant: Table 8 of Nishimura et al."""
    if not study.record.space.keys() & {"model", "variant"}:
        return
    sizes: dict[str, dict[str, set[int]]] = {}
    for setting in study.settings:
        model = value_name("model", setting.effective.get("model"))
        variant = str(setting.effective.get("variant") or _NO_VARIANT)
        for trial in setting.trained:
            if trial.parameters is not None:
                sizes.setdefault(model, {}).setdefault(variant, set()).add(trial.parameters)
    variants = list(dict.fromkeys(variant for counts in sizes.values() for variant in counts))
    rows = [Row(model, [size_cell(counts.get(each)) for each in variants]) for model, counts in sizes.items()]
    if rows:
        caption = (
            f"The number of parameters, with the vocabulary of {on_corpus(study)}. "
            "After Table 8 of Nishimura et al."
        )
        yield Table("parameters", "Model sizes", caption, "Generator", variants, rows)


def size_cell(counts: set[int] | None) -> Cell:
    if not counts:
        return Cell(DASH, style="absent")
    return Cell(" to ".join(f"{number:,}" for number in sorted({min(counts), max(counts)})))


def trial_table(study: Study) -> Table:
    """All trials, pruned and failed ones too."""
    rows = [
        Row(setting.label, _trial_cells(trial), setting.group)
        for setting in study.settings
        for trial in setting.trained
    ]
    objective = f"Val. {study.objective_name}" if study.has_validation else "Validation"
    header = [
        "Seed, fold" if study.record.folds else "Seed",
        "Status",
        "Epochs",
        "Kept epoch",
        objective,
        "Run id",
    ]
    caption = f"Every trial on {on_corpus(study)}."
    if any(trial.status == "pruned" for trial in study.record.trials):
        caption += " Pruned trials show their best validation result, and are left out of the score tables."
    if any(trial.reused for trial in study.record.trials):
        caption += " Reused trials were trained by an earlier job."
    return Table("trials", "All trials", caption, "Setting", header, rows)


def _trial_cells(trial: TrialResult) -> list[Cell]:
    style = {"failed": "hole", "pruned": "absent"}.get(trial.status, "")
    return [
        Cell(str(trial.seed) if trial.fold is None else f"{trial.seed}, {trial.fold}"),
        Cell(
            f"{trial.status}, reused" if trial.reused else trial.status, style=style, detail=trial.cause or ""
        ),
        Cell(str(trial.epochs)),
        Cell(DASH if trial.kept_epoch is None else str(trial.kept_epoch)),
        Cell(DASH if trial.objective is None else f"{trial.objective:.3f}"),
        Cell(trial.run_id, style="id"),
    ]
