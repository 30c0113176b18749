"""The main tables: text scores, ingredient and action scores, and tree accuracy."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from stepweave.evaluation.scores import METRICS, Scores, in_table_order
from stepweave.reports.document import Block, Remark
from stepweave.reports.labels import count, listing, split_metric
from stepweave.reports.results import Column, Results, work_out
from stepweave.reports.study import Setting, Study
from stepweave.reports.tables import score_table
from stepweave_models.config import TREE_VARIANTS

_TREE_MAKERS = {
    "person": "drawn by people",
    "rules": "derived from the text by rules",
    "model": "predicted by a model",
    "synthetic": "planted by the generator",
    "unstated": "given by the corpus",
}
_TITLES = {
    "text": "Text scores",
    "entities": "Ingredient and action scores",
    "trees": "Merging tree accuracy",
}


def main_results(study: Study) -> list[Results]:
    tables = []
    found = {metric for row in study.rows for run in row.runs("test") for metric in run.values}
    for name in _TITLES:
        metrics = [metric for metric in in_table_order([*METRICS, *found]) if _table_of(metric) == name]
        rows = [row for row in study.table_rows if _belongs(row, name, metrics)]
        known = {metric for row in rows for run in row.runs("test") for metric in run.values | run.absent}
        if columns := [Column("test", metric) for metric in metrics if metric in known]:
            tables.append(work_out(study, name, rows, columns))
    return tables


def score_tables(study: Study, tables: Sequence[Results]) -> Iterator[Block]:
    if not tables:
        yield Remark("No trial finished with test scores.")
    for results in tables:
        title = _TITLES[results.name]
        runs = [run for row in results.rows for run in row.runs("test")]
        if not results.cells and not results.refused:
            reasons = (run.absent.get(metric, "") for run in runs for _, metric in results.columns)
            yield Remark(f"{title}: absent: {listing(filter(None, reasons)).rstrip('.')}.")
            continue
        if results.name == "trees":
            sizes = listing(count(run.counts["trees"], "test tree") for run in runs)
            subject = f"Percent of links that are right in {sizes} ({listing(_tree_makers(runs))})"
        else:
            units = listing(count(len(run.units), "test example") for run in runs)
            subject = f"{title} for {units}"
        table = score_table(study, results, title, subject)
        if "variant" in study.record.space:
            number = 6 if results.name == "trees" else 4
            table = replace(table, caption=f"{table.caption} After Table {number} of Nishimura et al.")
        yield table


def _tree_makers(runs: Sequence[Scores]) -> Iterator[str]:
    for signature in (each for run in runs for each in run.signatures.values()):
        if kinds := re.search(r"\|trees:([a-z,]+)@", signature):
            yield from (_TREE_MAKERS[kind] for kind in kinds[1].split(","))


def _table_of(metric: str) -> str:
    if metric.startswith("tree_"):
        return "trees"
    return "entities" if split_metric(metric)[0] or metric.startswith("materials_") else "text"


def _belongs(row: Setting, table: str, metrics: list[str]) -> bool:
    """Whether it has such scores or, if it failed, would have had them."""
    if runs := row.runs("test"):
        return any(metric in run.values or metric in run.absent for run in runs for metric in metrics)
    if table == "trees":
        return row.tree_only or row.effective.get("variant") in TREE_VARIANTS
    return not row.tree_only
