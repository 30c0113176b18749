"""A comparison's tables of scores, with the captions and notes that explain each mark."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from stepweave.evaluation.formulas import RANKS
from stepweave.evaluation.main_scores import direction
from stepweave.evaluation.scores import Scores
from stepweave.reports.comparison import Comparison
from stepweave.reports.document import BEST, DASH, HIGHER, LOWER, UNDER_FLOOR, Cell, Line, Remark, Table
from stepweave.reports.floors import kind_of
from stepweave.reports.labels import count, listing, metric_name, on_corpus, shorten, split_metric, value_name
from stepweave.reports.means import LEVEL, Column, Lead, ScoreTable
from stepweave.reports.rows import Row
from stepweave.reports.tables import HIDDEN
from stepweave.reports.verdict import p_values, tells_nothing

ONE_SEED = (
    "With one seed, seed variance is unmeasured: intervals and tests cover only the choice of test data."
)
POSITIONS = "Positions count from 0, and a procedure too short to have the position stays whole."

_FLOORS = {
    "random_text": "copies a random training step",
    "nearest_photo": "copies the text of the most similar training photo",
    "constant_text": "writes the same paragraph for every photo",
    "without_photos": "writes from all that the model reads but the photos",
    "chain": "links each step to the next",
}
_REFERENCES = "the references"
_UNDER_FLOOR = (
    f"{UNDER_FLOOR}: not significantly above the best floor (a baseline that needs no training), after "
    "Holm's correction over the row's scores."
)
_FEWER_TESTS = (
    "A main score's test is corrected for the main scores alone, so a lead that is significant here may have "
    "no mark in a table that corrects for all its tests."
)
_MOST_FAILURES = 5
_TITLES = {
    "text": "Text scores",
    "entities": "Ingredient and action scores",
    "trees": "Merging tree accuracy",
}
_TREE_MAKERS = {
    "person": "drawn by people",
    "rules": "derived from the text by rules",
    "model": "predicted by a model",
    "synthetic": "planted by the generator",
    "unstated": "given by the corpus",
}


def opening_table(comparison: Comparison, wanted: Collection[str] | None = None) -> Table | None:
    """The headline's scores, and its lead over each rival."""
    if not (row := comparison.headline):
        return None
    means = comparison.estimates(row, "test")
    if not (metrics := [metric for metric in wanted or comparison.main if metric in means]):
        return None
    own = [Cell(f"{means[each].value:.1f}", interval=span(means[each].interval)) for each in metrics]
    lines = [Line(row.name, own, style="best" if row.best else "")]
    lines += [
        Line(f"lead over {rival.title}", [_lead_cell(rival.leads.get(each)) for each in metrics])
        for rival in comparison.rivals
        if rival.leads.keys() & metrics
    ]
    caption = [
        f"Test scores on {on_corpus(comparison.run)} and their paired differences, with 95% intervals.",
        "The intervals are not corrected for multiple comparisons.",
        *_less_is_better(metrics, row.scores("test")),
    ]
    if any(rival.role != "floor" for rival in comparison.rivals):
        caption.insert(2, _FEWER_TESTS)
    header = list(map(metric_name, metrics))
    return Table("answer", "The lead", " ".join(caption), "Test score", header, lines)


def explain_floors(comparison: Comparison) -> list[str]:
    """What a floor is, and then what each does."""
    shown = set(comparison.metrics("test"))
    floors = (name for name, values in comparison.floor_values().items() if values.keys() & shown)
    kinds = dict.fromkeys(map(kind_of, floors))
    each = "; ".join(f"{kind} {_FLOORS[kind]}" for kind in kinds if kind in _FLOORS)
    return ["A floor is a baseline that needs no trained model.", f"Of the floors, {each}."] if each else []


def score_tables(comparison: Comparison, tables: Sequence[ScoreTable]) -> Iterator[Table | Remark]:
    if not tables:
        yield Remark("No trial finished with test scores.")
    for table in tables:
        if table.means or table.refused.keys() & table.columns:
            yield _score_table(comparison, table)
        else:
            reasons = (row.why_absent(*column) for row in table.rows for column in table.columns)
            yield Remark(f"{_TITLES[table.name]}: absent: {listing(filter(None, reasons)).rstrip('.')}.")


def hidden_table(comparison: Comparison, table: ScoreTable) -> Table:
    """Tables 3 and 4 of Chandu et al."""
    positions = hidden_positions(table)
    header, lines = list(positions.values()), _by_metric([(table, view) for view in positions])
    caption = _explain_marks(comparison, table, "Test scores with one photo hidden,")
    caption += f" {POSITIONS} After Tables 3 and 4 of Chandu et al."
    notes, spans = list(_explain_gaps(table)), ["Position of the hidden photo"] * len(header)
    return Table(table.name, "Infilling at test time", caption, "Setting", header, lines, notes, spans)


def hidden_positions(table: ScoreTable) -> dict[str, str]:
    return {view: "none" if view == "test" else view.removeprefix(HIDDEN) for view, _ in table.columns}


def swapped_table(comparison: Comparison) -> Iterator[Table]:
    """What a model gets from looking: how far its scores drop with the photos of other procedures."""
    if not (table := comparison.swapped):
        return
    lines = [
        Line(row.label, [_drop_cell(table, row, each) for each in table.columns], row.group)
        for row in table.rows
    ]
    caption = (
        f"How far each test score drops on {on_corpus(comparison.run)} when a model is given the photos of "
        f"other procedures: means over seeds ± 95% confidence margins. {_resampling(comparison)} "
        f"{HIGHER}/{LOWER}: the true photos score higher or lower (paired test, p < {LEVEL} after Holm's "
        f"correction over {count(len(table.leads), 'test')})."
    )
    header = [metric_name(column.metric) for column in table.columns]
    yield Table(table.name, "Gain from the photos", caption, "Setting", header, lines)


def domain_table(comparison: Comparison) -> Iterator[Table]:
    domains, units = comparison.domains, comparison.run.domains
    if not domains:
        return
    caption = (
        f"Test scores within each domain of {on_corpus(comparison.run)}, with its number of texts: means "
        f"over seeds ± 95% confidence margins. {_UNDER_FLOOR} The interval of a domain with one group "
        "covers only that group's procedures."
    )
    if len(units) > len(domains):
        caption += f" Only the largest {len(domains)} of {len(units):,} domains are shown."
    header = [f"{shorten(domain, 30)} ({len(units[domain]):,})" for domain in domains]
    lines = _by_metric([(table, "test") for table in domains.values()])
    yield Table("domains", "Scores by domain", caption, "Setting", header, lines)


def objective_cell(comparison: Comparison, row: Row) -> Cell:
    if text := comparison.objective_text(row):
        return Cell(text)
    return Cell(DASH, style="absent") if row.finished else Cell("failed", style="hole")


def failures(rows: Iterable[Row], width: int) -> list[str]:
    return [
        f"{row.name}, seed {trial.seed}: {shorten(trial.cause or 'no cause was recorded', width)}"
        for row in rows
        for trial in row.having("failed")
    ]


def span(interval: tuple[float, float] | None) -> str:
    return "({:z.1f} to {:z.1f})".format(*interval) if interval else ""


def _score_table(comparison: Comparison, table: ScoreTable) -> Table:
    """A line for each setting and floor, and a column for each metric."""
    run, filled = comparison.run, {column for _, column in table.means} | table.refused.keys()
    columns = [column for column in table.columns if column in filled]
    before = ["Seeds", f"Val. {comparison.objective_name}"] if comparison.has_validation else ["Seeds"]
    lines = []
    for row in table.rows:
        cells = [Cell(row.seeds, style="hole" if row.having("failed") else "")]
        cells += [objective_cell(comparison, row)] * comparison.has_validation
        cells += [_mean_cell(table, row, column) for column in columns]
        lines.append(Line(row.label, cells, row.group, "best" if row.best else ""))
    below = [(name, values, "Floors") for name, values in table.floors.items()]
    if run.references:
        own = {Column("test", metric): value for metric, value in run.references.values.items()}
        below.append((_REFERENCES, own, _REFERENCES))
    for name, values, group in below:
        if values.keys() & columns:
            cells = [Cell("")] * len(before) + [_plain_cell(table, values, column) for column in columns]
            lines.append(Line(name, cells, group, "floor"))

    notes = [*tells_nothing([metric for _, metric in columns if comparison.is_won_by_constant(metric)])]
    notes += _explain_gaps(table)
    if comparison.has_validation and run.select == "loss" and any(row.tree_only for row in table.rows):
        notes.append(
            "The validation loss of a tree-only model is a tree loss, and not comparable with a text loss."
        )
    caption = _explain_marks(comparison, table, _subject(table))
    if "variant" in run.space:
        caption += f" After Table {6 if table.name == 'trees' else 4} of Nishimura et al."
    spans, names = zip(*(split_metric(metric) for _, metric in columns), strict=True)
    header, over = [*before, *names], [*[""] * len(before), *spans]
    return Table(table.name, _TITLES[table.name], caption, "Setting", header, lines, notes, over)


def _by_metric(columns: Sequence[tuple[ScoreTable, str]]) -> list[Line]:
    """A group of lines for each metric. A column is a view of a table, and all tables have the same rows."""
    tables, lines = [table for table, _ in columns], []
    for metric in dict.fromkeys(column.metric for column in tables[0].columns):
        group, places = metric_name(metric), [(table, Column(view, metric)) for table, view in columns]
        for index, row in enumerate(tables[0].rows):
            own = [(table, table.rows[index], column) for table, column in places]
            if not row.finished or any((its, column) in table.means for table, its, column in own):
                cells = [_mean_cell(*each) for each in own]
                lines.append(Line(row.name, cells, group, "best" if row.best else ""))
        for floor in dict.fromkeys(name for table in tables for name in table.floors):
            cells = [_plain_cell(table, table.floors.get(floor, {}), column) for table, column in places]
            if any(cell.text for cell in cells):
                lines.append(Line(f"floor: {floor}", cells, group, "floor"))
    return lines


def _mean_cell(table: ScoreTable, row: Row, column: Column) -> Cell:
    if not row.finished:
        return Cell("failed", style="hole")
    if not (mean := table.means.get((row, column))):
        return Cell("refused" if column in table.refused else DASH, style="absent")
    digits, marks, difference = _digits(table, column.metric), "", ""
    details = ["95% interval {:.2f} to {:.2f}".format(*mean.interval)] if mean.interval else []
    if lead := table.leads.get((row, column)):
        details.append(
            f"{lead.delta:+.2f} against {table.references[row].name}, {p_values(lead.p, lead.p_holm)}"
        )
        difference = f"{lead.delta:+z.{digits}f} ±{lead.margin:.{digits}f}"
        marks = (HIGHER if lead.delta > 0 else LOWER) if lead.significant else ""
    if (floor := mean.floor) and floor.p is not None:
        details.append(f"against {floor.name}, {p_values(floor.p, floor.p_holm)}")
    under_floor = mean.beats_floors is False
    return Cell(
        f"{mean.value:.{digits}f}",
        "" if mean.margin is None else f"{mean.margin:.{digits}f}",
        marks + UNDER_FLOOR if under_floor else marks,
        "under-floor" if under_floor else "",
        "; ".join(details),
        difference=difference,
    )


def _plain_cell(table: ScoreTable, values: Mapping[Column, float], column: Column) -> Cell:
    return Cell(f"{values[column]:.{_digits(table, column.metric)}f}" if column in values else "")


def _lead_cell(lead: Lead | None) -> Cell:
    if lead is None:
        return Cell("")
    gain = lead.delta * lead.direction if lead.significant else 0
    style = "ahead" if gain > 0 else "behind" if gain < 0 else ""
    return Cell(
        f"{lead.delta:+z.1f}", style=style, detail=p_values(lead.p, lead.p_holm), interval=span(lead.interval)
    )


def _drop_cell(table: ScoreTable, row: Row, column: Column) -> Cell:
    if not (lead := table.leads.get((row, column))):
        return Cell(DASH, style="absent")
    marks = (HIGHER if lead.delta < 0 else LOWER) if lead.significant else ""
    detail = f"{table.means[row, column].value:.2f} with swapped photos; {p_values(lead.p, lead.p_holm)}"
    return Cell(f"{-lead.delta:z.1f}", f"{lead.margin:.1f}", marks, detail=detail)


def _digits(table: ScoreTable, metric: str) -> int:
    """One decimal, as in the papers, unless all of a metric's values are small."""
    values = (mean.value for (_, column), mean in table.means.items() if column.metric == metric)
    return 1 if any(value >= 10 for value in values) else 2


def _subject(table: ScoreTable) -> str:
    scores = [each for row in table.rows for each in row.scores("test")]
    if table.name != "trees":
        sizes = listing(count(len(each.units), "test example") for each in scores)
        return f"{_TITLES[table.name]} for {sizes}"
    sizes = listing(count(each.counts["trees"], "test tree") for each in scores)
    found = (re.search(r"\|trees:([a-z,]+)@", text) for each in scores for text in each.signatures.values())
    makers = listing(_TREE_MAKERS[kind] for kinds in found if kinds for kind in kinds[1].split(","))
    return f"Percent of links that are right in {sizes} ({makers})"


def _resampling(comparison: Comparison) -> str:
    """What the intervals and tests take for chance."""
    from stepweave.evaluation.significance import resampled_groups

    scores = comparison.all_scores("test")
    if (group_U := resampled_groups(scores)) is not None:
        return f"Intervals and tests resample the {group_U.max() + 1:,} groups."
    if any(len(set(each.groups)) == 1 for each in scores):
        return "All test procedures are of one group, so intervals and tests say nothing of other groups."
    return "Intervals and tests resample the test examples."


def _less_is_better(metrics: Iterable[str], scores: Sequence[Scores]) -> Iterator[str]:
    if less := [metric for metric in metrics if any(direction(metric, each) < 0 for each in scores)]:
        yield f"Less is better for {listing(map(metric_name, less))}."


def _explain_marks(comparison: Comparison, table: ScoreTable, subject: str) -> str:
    run, metrics = comparison.run, [column.metric for column in table.columns]
    seeds = {mean.seeds for mean in table.means.values() if mean.interval}
    margins = " ± 95% confidence margins" if seeds else ""
    sentences = [f"{subject} on {on_corpus(run)}: means over seeds{margins}."]
    if run.folds:
        sentences.append(f"The predictions of {len(run.folds)} folds are pooled.")
    if seeds:
        sentences.append(_resampling(comparison))
    if model := run.settings.get("model"):
        sentences.append(f"Model: {value_name('model', model)}.")
    if 1 in seeds:
        sentences.append(ONE_SEED)
    if 2 in seeds:
        sentences.append("Two seeds say little about seed variance, so their intervals are wide.")
    if tests := len(table.leads.keys() & table.means):
        family = f"this table's {count(tests, 'test')}"
        if tests < len(table.leads):
            family = f"{len(table.leads)} tests, including those of scores not shown"
        sentences.append(
            f"{HIGHER}/{LOWER}: higher or lower than {_name_references(table)} (paired test, "
            f"p < {LEVEL} after Holm's correction over {family})."
        )
    if any(mean.beats_floors is False for mean in table.means.values()):
        sentences.append(_UNDER_FLOOR)
    sentences += _less_is_better(metrics, comparison.all_scores("test"))
    if ranks := [metric_name(metric) for metric in metrics if metric in RANKS]:
        sentences.append(f"Chance is 50 for {listing(ranks)}.")
    objective = f"validation {comparison.objective_name}"
    if comparison.chosen in table.rows:
        sentences.append(f"{BEST}: in each fold, the setting with the best {objective} there.")
    elif comparison.best in table.rows:
        sentences.append(f"{BEST}: the best setting by {objective}.")
        if tied := len(comparison.tied_with_best) - 1:
            sentences.append(f"It is statistically tied on validation with {count(tied, 'other setting')}.")
    elif any(row.best for row in table.rows):
        sentences.append(f"{BEST}: the best of its own study by validation.")
    return " ".join(sentences)


def _name_references(table: ScoreTable) -> str:
    references = list(dict.fromkeys(table.references.values()))
    if len(references) == 1:
        return f"“{references[0].name}”"
    if len({each.label for each in references}) == 1:
        return f"“{references[0].label}” of the same generator"
    return f"the same generator's reference: {listing(f'“{each.name}”' for each in references)}"


def _explain_gaps(table: ScoreTable) -> Iterator[str]:
    failed = failures(table.rows, 160)
    yield from (f"Failed: {each}" for each in failed[:_MOST_FAILURES])
    if more := failed[_MOST_FAILURES:]:
        yield f"Failed: {count(len(more), 'more trial')}."
    for reference in dict.fromkeys(table.references.values()):
        if not reference.finished:
            yield f"Nothing is tested against {reference.name}, which failed."

    metrics_by_reason: dict[str, list[str]] = {}
    for column in table.columns:
        for reason in _reasons(table, column):
            metrics_by_reason.setdefault(reason, []).append(metric_name(column.metric))
    for reason, metrics in metrics_by_reason.items():
        yield f"{listing(metrics, 12)}: {reason.rstrip('.')}."


def _reasons(table: ScoreTable, column: Column) -> Iterator[str]:
    if column in table.refused:
        yield f"refused, because {table.refused[column]}. Each trial's value is in trials.csv"
        return
    for row in table.rows:
        if mean := table.means.get((row, column)):
            if mean.interval is None:
                yield "no interval and no test, as the score rests on a single procedure"
        elif reason := row.why_absent(*column):
            has_column = any(its == column for _, its in table.means)
            yield f"absent ({DASH}): {reason}" if has_column else f"absent: {reason}"
        elif row.finished:
            yield f"absent ({DASH}) where a setting does not produce it"
