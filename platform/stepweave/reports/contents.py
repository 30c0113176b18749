"""What a report says, whatever the format."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import chain
from typing import TypeVar

from stepweave.evaluation.main_scores import require_metrics
from stepweave.reports.comparison import Comparison
from stepweave.reports.document import Block, Figure, Table
from stepweave.reports.exhibits import reproducing, score_plots, score_tables
from stepweave.reports.exhibits.validation import lambda_grid, learning_curves, sampled_search
from stepweave.reports.labels import count, leak_caption
from stepweave.reports.means import ScoreTable

_Part = TypeVar("_Part")
_MOST_ROWS, _MOST_ROWS_OF_A_SEARCH = 40, 8  # in the opening figure


@dataclass(frozen=True)
class Contents:
    byline: str
    findings: list[str]
    floors: list[str]  # what they are
    answer: Table | None
    figure: Figure | None  # of the answer's scores, which the page shows beside it
    failures: list[str]
    sections: dict[str, list[Block]]
    trials: Table | None
    facts: dict[str, dict[str, str]]  # heading, then name and value

    @property
    def blocks(self) -> list[Block]:
        return [*chain(*self.sections.values()), *filter(None, [self.trials])]


def compose(comparison: Comparison, metrics: Collection[str] | None = None) -> Contents:
    """`metrics` are the test scores that the tables and figures show, if not the usual ones."""
    tables = comparison.tables if metrics is None else _chosen(comparison.tables, metrics)
    wanted = comparison.scored(dict.fromkeys(metrics or ()))
    own: list[Block] = [*lambda_grid(comparison), *sampled_search(comparison)]
    shown, most = wanted if metrics else comparison.main, _MOST_ROWS_OF_A_SEARCH if own else _MOST_ROWS
    opening = [*score_plots.sweep(comparison, shown)] or [*score_plots.overview(comparison, shown, most)]
    own += [] if metrics else score_plots.entity_sweep(comparison)
    if hidden := comparison.hidden:
        own += score_plots.hidden_figure(comparison, hidden, wanted)
        own.append(score_tables.hidden_table(comparison, hidden))
    own = [with_leaks(comparison, block) for block in [*opening, *own]]
    answer = with_leaks(comparison, score_tables.opening_table(comparison, metrics))
    later: dict[str, list[Block]] = {
        "Test scores": [
            *score_tables.score_tables(comparison, tables),
            *score_tables.swapped_table(comparison),
            *score_tables.domain_table(comparison),
            *reproducing.parameter_counts(comparison),
        ],
        "Training": list(learning_curves(comparison)) if comparison.has_validation else [],
        "Reproducing this": list(reproducing.reproducing(comparison)),
    }
    sections = {"Results": [answer, *own] if answer else own}
    sections |= {title: [with_leaks(comparison, each) for each in blocks] for title, blocks in later.items()}
    trials = None if comparison.run.kind == "system" else reproducing.trial_table(comparison)
    has_one_seed = comparison.headline and len(comparison.headline.finished) == 1
    return Contents(
        _byline(comparison),
        [*comparison.choice, *comparison.verdict, *([score_tables.ONE_SEED] if has_one_seed else [])],
        score_tables.explain_floors(comparison),
        answer,
        next((block for block in own[: len(opening)] if isinstance(block, Figure)), None),
        score_tables.failures(comparison.rows, 600),
        {title: blocks for title, blocks in sections.items() if blocks},
        with_leaks(comparison, trials),
        {heading: facts for heading, facts in reproducing.provenance(comparison).items() if facts},
    )


def with_leaks(comparison: Comparison, part: _Part) -> _Part:
    """A table or a figure may go into a paper by itself, so each caption says what the splits share."""
    if not isinstance(part, Table | Figure):
        return part
    return replace(part, caption=" ".join([part.caption, *leak_caption(comparison.run.corpus)]))


def _chosen(tables: list[ScoreTable], metrics: Collection[str]) -> list[ScoreTable]:
    require_metrics(metrics, [column.metric for table in tables for column in table.columns])
    return [each for table in tables if (each := table.only(metrics)).columns]


def _byline(comparison: Comparison) -> str:
    run = comparison.run
    parts = [f"{'Synthetic corpus' if run.corpus['synthetic'] else 'Corpus'} {run.corpus['name']}"]
    repeats = [count(len(run.seeds), "seed"), *([count(len(run.folds), "fold")] if run.folds else [])]
    if comparison.parts:
        parts += [count(len(comparison.sources), "run"), count(len(comparison.rows), "row")]
    elif run.kind == "system":
        parts += ["predictions made elsewhere", *repeats]
    else:
        statuses = Counter(trial.status for trial in run.trials)
        outcomes = [f"{statuses[each]} {each}" for each in ("finished", "pruned", "failed") if statuses[each]]
        trials = f"{count(len(run.trials), 'trial')} ({', '.join(outcomes) or 'none started'})"
        parts += [count(len(comparison.settings), "setting"), *repeats, trials]
    return " · ".join(parts)
