"""The test procedures on which a row gained and lost most against its reference."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from stepweave.errors import InputError
from stepweave.evaluation.main_scores import direction
from stepweave.reports.comparison import Comparison
from stepweave.reports.examples import trial_examples
from stepweave.reports.labels import count, metric_name
from stepweave.reports.rows import Row
from stepweave.reports.samples import Showcase, sample_of
from stepweave.runs.store import Store
from stepweave.storage import StorageError

_SHOWN = 3  # of each kind
_METRICS = ("meaning", "cider", "rouge_l")  # not BLEU, which is 0 for many single texts
_SAME = 1e-6  # unmatched BLEU is a hair above 0


def most_changed(store: Store, comparison: Comparison, wanted: Sequence[str] | None = None) -> list[Showcase]:
    """By the first of `wanted` that says which of two texts is better, as a mean over the seeds."""
    try:
        return _most_changed(store, comparison, wanted or ())
    except (InputError, StorageError) as error:  # the texts are lost, or the corpus's bucket does not answer
        logging.getLogger("stepweave").warning("The report does not show what gained most. %s", error)
        return []


def _most_changed(store: Store, comparison: Comparison, wanted: Sequence[str]) -> list[Showcase]:
    if not (pair := comparison.contrast) or any(row.tree_only for row in pair):
        return []
    row, reference = pair
    shared = row.means("test").keys() & reference.means("test").keys()
    usable = comparison.scored(each for each in (*wanted, *_METRICS) if each in shared)
    signs = {each: direction(each, row.scores("test")[0]) for each in usable if not each.startswith("tree_")}
    if not (metric := next(filter(signs.get, signs), None)):
        return []
    own, theirs = _by_unit(row, metric), _by_unit(reference, metric)
    gains = {unit: signs[metric] * (own[unit] - theirs[unit]) for unit in sorted(own.keys() & theirs.keys())}
    (snapshot, written), (_, others) = (trial_examples(store, comparison, each.finished[0]) for each in pair)
    by_unit = {each.unit: name for name, each in written.items() if each.unit}

    showcases, name = [], metric_name(metric)
    for title, sign, word in (("Gained most", 1, "better"), ("Lost most", -1, "worse")):
        units = sorted((unit for unit in gains if sign * gains[unit] > _SAME), key=lambda u: -sign * gains[u])
        summary = (
            f"“{row.name}” is {word} than “{reference.name}” in {name} on {len(units):,} of "
            f"{count(len(gains), 'test example')}, as a mean over seeds."
        )
        if units:
            summary += " The largest differences follow. They are extremes, and partly chance."
        shown = []
        for unit in units[:_SHOWN]:
            first, second = written[by_unit[unit]], others[by_unit[unit]]
            remark = f"{name} {own[unit]:.1f}, against {theirs[unit]:.1f}."
            if row.finished[1:] or reference.finished[1:]:
                remark += (
                    f" The texts below are the first seed's, and score {first.scores[metric]:.1f} and "
                    f"{second.scores[metric]:.1f}."
                )
            texts = {row.name: list(first.steps), reference.name: list(second.steps)}
            shown.append((replace(sample_of(snapshot, first.entry), beside=texts), remark))
        showcases.append(Showcase(title, summary, shown))
    return showcases


def _by_unit(row: Row, metric: str) -> dict[str, float]:
    """The mean over seeds, of the units that every seed has a score for."""
    seeds = [each.only([metric]).by_unit() for each in row.scores("test")]
    return {
        unit: fmean(each[unit][metric] for each in seeds)
        for unit in seeds[0]
        if all(metric in each[unit] for each in seeds)
    }
