"""The numbers of each table of scores, with the tests against the reference."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from stepweave.evaluation.main_scores import MAIN_SCORES
from stepweave.evaluation.scores import Scores, in_table_order
from stepweave.reports.labels import split_metric
from stepweave.reports.means import Column, Lead, Mean, ScoreTable, corrected_together, paired_leads
from stepweave.reports.measurements import Measurements
from stepweave.reports.rows import Row
from stepweave_models.config import TREE_VARIANTS

SWAPPED, HIDDEN = "test_swapped", "test_hide_"  # a view, and the start of others

_MOST_DOMAINS = 12
_MOST_ROWS_BY_DOMAIN = 24


def main_tables(found: Measurements) -> list[ScoreTable]:
    """The test scores of the text, of its ingredients and actions, and of the trees."""
    tables = []
    for name in ("text", "entities", "trees"):
        rows = [row for row in found.table_rows if _belongs(row, name)]
        metrics = (
            metric for row in rows for each in row.scores("test") for metric in each.values | each.absent
        )
        if columns := [Column("test", each) for each in in_table_order(metrics) if _table_of(each) == name]:
            tables.append(_table(found, name, rows, columns))
    return tables


def hidden_views(found: Measurements) -> list[str]:
    views = {view for row in found.table_rows for view in row.views if view.startswith(HIDDEN)}
    return sorted(views, key=lambda view: int(view.removeprefix(HIDDEN)))


def hidden_table(found: Measurements) -> ScoreTable | None:
    """With one photo hidden, on the scores of Tables 3 and 4 of Chandu et al."""
    if not (views := hidden_views(found)):
        return None
    meteor = found.scored(("meteor", "meteor_hter", "meteor_nltk"), views[0])[:1]
    metrics = found.scored(("bleu1", "bleu4", *meteor, "rouge_l"), views[0])
    writers = [row for row in found.table_rows if not row.tree_only]
    rows = [row for row in writers if row.scores(views[0]) or not row.scores("test")]
    if not metrics:  # tree-only models, or texts that cannot be compared
        metrics, rows = found.scored(("tree_steps",), views[0]), found.rows
    columns = [Column(view, metric) for metric in metrics for view in ("test", *views)]
    return _table(found, "hidden", rows, columns) if columns else None


def swapped_table(found: Measurements) -> ScoreTable | None:
    """Each row is its own reference: a lead is swapped minus true, paired by procedure and by seed."""
    if not (metrics := found.scored(in_table_order([*MAIN_SCORES, "bleu1", "rouge_l"]), SWAPPED)):
        return None
    rows = [row for row in found.table_rows if row.scores(SWAPPED)]
    means, leads = dict[tuple[Row, Column], Mean](), dict[tuple[Row, Column], Lead]()
    for row in rows:
        own = {metric: mean for metric, mean in found.estimates(row, SWAPPED).items() if metric in metrics}
        means |= {(row, Column(SWAPPED, metric)): mean for metric, mean in own.items()}
        drops = paired_leads(row.scores("test"), row.scores(SWAPPED), own, same_models=True)
        leads |= {(row, Column(SWAPPED, metric)): lead for metric, lead in drops.items()}
    columns = [Column(SWAPPED, metric) for metric in metrics]
    return ScoreTable("swapped", rows, columns, means, {row: row for row in rows}, corrected_together(leads))


def domain_tables(found: Measurements) -> dict[str, ScoreTable]:
    """The main scores in the largest domains. Of very many settings, only the headline's."""
    units, columns = found.run.domains, [Column("test", metric) for metric in found.main]
    largest = sorted(units, key=lambda domain: -len(units[domain]))[:_MOST_DOMAINS]
    tables = {}
    for domain in sorted(largest) if columns else ():
        part = _within(found, set(units[domain]))
        is_long = len(part.table_rows) > _MOST_ROWS_BY_DOMAIN
        rows = list(filter(None, [part.headline])) if is_long else part.table_rows
        tables[domain] = _table(part, "domains", rows, columns, tested=False)
    return tables


def _within(found: Measurements, units: Collection[str]) -> Measurements:
    """With the main test scores on these units alone."""

    def cut(views: Mapping[str, Scores]) -> dict[str, Scores]:
        return {"test": views["test"].only(found.main).within(units)} if "test" in views else {}

    def row_within(row: Row) -> Row:
        return replace(row, trials=[replace(trial, scores=cut(trial.scores)) for trial in row.trials])

    run = replace(found.run, floors={name: cut(views) for name, views in found.run.floors.items()})
    return Measurements(
        run, list(map(row_within, found.rows)), found.chosen and row_within(found.chosen), found.parts
    )


def _table(
    found: Measurements, name: str, rows: Sequence[Row], columns: Sequence[Column], tested: bool = True
) -> ScoreTable:
    references = {row: its for row in rows if tested and (its := found.reference_of(row, rows)) is not row}
    refused = {column: reason for column in columns if (reason := found.refusal(*column))}
    means, leads, floors = {}, {}, dict[str, dict[Column, float]]()
    for column in (column for column in columns if column not in refused):
        view, metric = column
        for floor, values in found.floor_values(view).items():
            if metric in values:
                floors.setdefault(floor, {})[column] = values[metric]
        for row in rows:
            if mean := found.against_floors(row, view).get(metric):
                means[row, column] = mean
            lead = found.leads(row, references[row], view).get(metric) if row in references else None
            if lead and lead.direction:  # a length is neither better nor worse
                leads[row, column] = lead
    return ScoreTable(name, rows, columns, means, references, corrected_together(leads), floors, refused)


def _table_of(metric: str) -> str:
    if metric.startswith("tree_"):
        return "trees"
    return "entities" if split_metric(metric)[0] or metric.startswith("materials_") else "text"


def _belongs(row: Row, table: str) -> bool:
    """Whether it has such scores or, if it failed, would have had them."""
    if seeds := row.scores("test"):
        return any(_table_of(metric) == table for each in seeds for metric in each.values | each.absent)
    if table == "trees":
        return row.tree_only or row.effective.get("variant") in TREE_VARIANTS
    return not row.tree_only
