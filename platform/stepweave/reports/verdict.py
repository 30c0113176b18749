"""The sentences of a comparison: which setting is the best, and whether it beats the floors."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from stepweave.reports.labels import count, listing, metric_name, params_name
from stepweave.reports.means import Lead, Mean
from stepweave.reports.rows import Row
from stepweave.runs.records import FoldRecord

CONSTANT = "constant_text"
LACKS_A_FLOOR = (
    "These results were stored without the floor without_photos, which a text that reads a title or "
    "materials may not beat. Run the job again to add it."
)

_MOST_NAMED = 30


def on_best(best: Row, objective: str) -> Iterator[str]:
    if best.objective is not None:
        seeds = f"mean of {len(best.finished)} seeds" if best.finished[1:] else "one seed"
        yield f"Best by validation {objective}: {best.name}, with {best.objective:.3f} ({seeds})."


def on_ties(tied: Sequence[Row], seeds: int) -> Iterator[str]:
    names = "; ".join(row.name for row in tied[:_MOST_NAMED])
    if more := len(tied[_MOST_NAMED:]):
        names += f"; and {more} more"
    if not tied:
        yield "Every other setting is significantly worse on validation."
    elif seeds == 1:
        yield f"One seed allows no test, so every other setting counts as tied with the best: {names}."
    else:
        others = count(len(tied), "other setting")
        yield f"The best is statistically tied on validation with {others}: {names}."


def on_folds(folds: Sequence[FoldRecord], objective: str) -> str:
    picks = Counter(params_name(fold.best) for fold in folds if fold.best).most_common(_MOST_NAMED)
    named = "; ".join(f"{name} in {count(number, 'fold')}" for name, number in picks)
    return f"Best by each fold's validation {objective}: {named or 'none'}."


def on_reference(row: Row, reference: Row, leads: Mapping[str, Lead]) -> Iterator[str]:
    def words(lead: Lead) -> str:
        side = "better" if lead.delta * lead.direction > 0 else "worse"
        judged = f"significantly {side}" if lead.significant else "not significant"
        return f"{lead.delta:+z.1f} ({lead.interval[0]:z.1f} to {lead.interval[1]:z.1f}, {judged})"

    if figures := "; ".join(f"{metric_name(metric)} {words(lead)}" for metric, lead in leads.items()):
        yield f"“{row.name}” against the reference, “{reference.name}”: {figures}."


def on_floors(subject: str, means: Mapping[str, Mean], explained: bool) -> Iterator[str]:
    beaten = [metric_name(metric) for metric, mean in means.items() if mean.beats_floors]
    scores = count(len(means), "main score")
    if not beaten and means:
        yield f"{subject} has not beaten the floors on any of the {scores}."
    elif len(beaten) < len(means):
        yield (
            f"{subject} beats the floors significantly on {_all_of(beaten)}. It has not beaten the floors on "
            f"the other {len(means) - len(beaten)} of the {scores}."
        )
    elif means:
        yield f"{subject} beats every floor significantly, on {len(means)} of {scores}."
    for metric, mean in means.items():
        if explained and (floor := mean.floor) and not mean.beats_floors:
            reason = f"{metric_name(metric)}: {mean.value:.1f}, against {floor.value:.1f} for {floor.name}."
            if floor.margin and mean.value > floor.value:
                reason += (
                    f" That is no win, which needs a lead of significantly more than {floor.margin} points."
                )
            elif floor.p is not None:
                reason += f" That lead is not significant (paired test, {p_values(floor.p, floor.p_holm)})."
            yield reason


def tells_nothing(metrics: Sequence[str]) -> Iterator[str]:
    if names := [f"“{metric_name(metric)}”" for metric in metrics]:
        yield (
            f"The score{'s' * (len(names) > 1)} {_all_of(names)} {'tells' if len(names) == 1 else 'tell'} "
            f"nothing here, because writing the same paragraph for every photo ({CONSTANT}) scores as high "
            "as any model or other floor."
        )


def on_looking(leads: Mapping[str, Lead]) -> Iterator[str]:
    """`leads` are those of swapped photos over the true ones."""
    drops = [
        f"{metric_name(metric)} by {-lead.delta:.1f} ({-lead.interval[1]:.1f} to {-lead.interval[0]:.1f})"
        for metric, lead in leads.items()
        if lead.significant and lead.delta < 0
    ]
    if drops:
        yield f"Photos from other procedures lower its {listing(drops, len(drops))}."
    elif leads:
        yield (
            "With photos from other procedures its main scores are no worse by the paired test, so they do "
            "not show that it looks at them."
        )


def p_values(p: float, p_holm: float) -> str:
    before, after = f"{p:.2g}", f"{p_holm:.2g}"
    return f"p = {before}{'' if before == after else f', or {after}'} after Holm's correction"


def _all_of(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
