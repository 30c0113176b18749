"""What the report of a study says, whatever the format."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from stepweave.errors import InputError
from stepweave.reports.document import Block, Figure, Table
from stepweave.reports.exhibits.answer import answer
from stepweave.reports.exhibits.curves import learning_curves
from stepweave.reports.exhibits.domains import Domains, by_domain, domain_results
from stepweave.reports.exhibits.hidden import hidden_photos, hidden_results
from stepweave.reports.exhibits.lambdas import lambda_grid
from stepweave.reports.exhibits.overview import overview, parameter_counts, trial_table
from stepweave.reports.exhibits.reproducing import reproducing
from stepweave.reports.exhibits.scores import main_results, score_tables
from stepweave.reports.exhibits.search import search
from stepweave.reports.exhibits.swapped import gain_from_looking, swapped_photos, swapped_results
from stepweave.reports.exhibits.sweep import sweep
from stepweave.reports.labels import count, listing, params_name, shorten
from stepweave.reports.results import Results
from stepweave.reports.study import Study
from stepweave.reports.tables import ONE_SEED
from stepweave.reports.verdict import verdict

_TIES_NAMED = 30


@dataclass(frozen=True)
class Contents:
    byline: str
    findings: list[str]
    answer: Table | None
    figure: Figure | None  # the study's own, which the page shows beside the answer
    failures: list[str]
    sections: dict[str, list[Block]]
    trials: Table | None
    facts: dict[str, dict[str, str]]  # heading, then name and value
    results: list[Results]
    domains: Domains

    @property
    def blocks(self) -> list[Block]:
        return [block for blocks in self.sections.values() for block in blocks] + (
            [self.trials] if self.trials else []
        )


def compose(study: Study, metrics: Collection[str] | None = None) -> Contents:
    """`metrics` are the columns of the tables of test scores, if not all."""
    main, hidden, swapped = main_results(study), hidden_results(study), swapped_results(study)
    domains = domain_results(study)
    shown = main if metrics is None else _chosen(main, metrics)
    by_shape = [
        *sweep(study, main),
        *lambda_grid(study),
        *search(study),
        *(hidden_photos(study, hidden) if hidden else ()),
    ]
    own, lead = by_shape or list(overview(study, main)), answer(study, metrics)
    sections = {
        "Results": [lead, *own] if lead else own,
        "Test scores": [
            *score_tables(study, shown),
            *(swapped_photos(study, swapped) if swapped else ()),
            *by_domain(study, domains),
            *parameter_counts(study),
        ],
        "Training": list(learning_curves(study)) if study.has_validation else [],
        "Reproducing this": list(reproducing(study)),
    }
    failures = [
        f"{row.name}, seed {trial.seed}: {shorten(trial.cause or 'no cause was recorded', 600)}"
        for row in study.rows
        for trial in row.having("failed")
    ]
    return Contents(
        _byline(study),
        list(_findings(study, main, swapped)),
        lead,
        next((block for block in own if isinstance(block, Figure)), None),
        failures,
        {title: blocks for title, blocks in sections.items() if blocks},
        None if study.record.kind == "system" else trial_table(study),
        {heading: facts for heading, facts in _facts(study).items() if facts},
        [*main, *filter(None, (hidden, swapped))],
        domains,
    )


def _chosen(tables: list[Results], metrics: Collection[str]) -> list[Results]:
    there = [column.metric for results in tables for column in results.columns]
    if not metrics or not set(metrics) <= set(there):
        wrong = next(
            (f"this study has no score {each!r}" for each in metrics if each not in there), "is empty"
        )
        raise InputError(f"--metrics: {wrong}. Choose from {', '.join(there)}.")
    return [each for results in tables if (each := results.only(metrics)).columns]


def _byline(study: Study) -> str:
    record = study.record
    statuses = Counter(trial.status for trial in record.trials)
    outcomes = ", ".join(
        f"{statuses[each]} {each}" for each in ("finished", "pruned", "failed") if statuses[each]
    )
    corpus = f"{'Synthetic corpus' if record.corpus['synthetic'] else 'Corpus'} {record.corpus['name']}"
    if record.kind == "several":
        return " · ".join([corpus, count(len(study.sources), "run"), count(len(study.rows), "row")])
    folds = [count(len(record.folds), "fold")] if record.folds else []
    if record.kind == "system":
        return " · ".join([corpus, "predictions made elsewhere", count(len(record.seeds), "seed"), *folds])
    trials = f"{count(len(record.trials), 'trial')} ({outcomes or 'none started'})"
    return " · ".join(
        [corpus, count(len(study.settings), "setting"), count(len(record.seeds), "seed"), *folds, trials]
    )


def _findings(study: Study, tables: list[Results], swapped: Results | None) -> Iterator[str]:
    yield from choice(study)
    yield from verdict(study, tables)
    if swapped:
        yield from gain_from_looking(swapped, study.headline)
    if study.headline and len(study.headline.having("finished")) == 1:
        yield ONE_SEED


def choice(study: Study) -> Iterator[str]:
    record, best = study.record, study.best
    if best and best.objective is not None:
        seeds = f"mean of {number} seeds" if (number := len(best.having("finished"))) > 1 else "one seed"
        yield (
            f"Best by validation {study.objective_name}: {best.name}, with {best.objective:.3f} ({seeds})."
        )
        yield from _ties(study)
    elif study.chosen:
        picks = Counter(params_name(fold.best) for fold in record.folds if fold.best)
        named = "; ".join(
            f"{name} in {count(folds, 'fold')}" for name, folds in picks.most_common(_TIES_NAMED)
        )
        yield f"Best by each fold's validation {study.objective_name}: {named or 'none'}."
    elif record.kind == "study" and not study.headline:
        yield "No setting could be chosen as the best."


def _ties(study: Study) -> Iterator[str]:
    tied = [row for row in study.tied_with_best if not row.best]
    names = "; ".join(row.name for row in tied[:_TIES_NAMED])
    if more := len(tied[_TIES_NAMED:]):
        names += f"; and {more} more"
    if tied and len(study.record.seeds) == 1:
        yield f"One seed allows no test, so every other setting counts as tied with the best: {names}."
    elif tied:
        yield (
            f"The best is statistically tied on validation with {count(len(tied), 'other setting')}: {names}."
        )
    elif sum(bool(row.objectives) and not row.baseline for row in study.rows) > 1:
        yield "Every other setting is significantly worse on validation."


def _facts(study: Study) -> dict[str, dict[str, str]]:
    record, corpus = study.record, study.record.corpus
    signatures: dict[str, list[str]] = {}
    for run in study.all_runs("test"):
        for metric, signature in run.signatures.items():
            signatures.setdefault(signature, []).append(metric)
    return {
        "Study": {
            "run id": ", ".join(source.record.run_id for source in study.sources),
            "corpus": f"{corpus['name']}{' (synthetic)' if corpus['synthetic'] else ''}",
            "corpus digest": corpus["digest"],
            "procedures": ", ".join(f"{number:,} {split}" for split, number in corpus["splits"].items()),
            "seeds": ", ".join(map(str, record.seeds)) or "those of each run",
        },
        "Shared settings": {key: str(value) for key, value in record.settings.items() if value is not None},
        "What constant_text writes (optimised for a score, so it need not make sense)": record.constant_texts,
        "Signatures": {
            listing(metrics, len(metrics)): signature for signature, metrics in signatures.items()
        },
    }
