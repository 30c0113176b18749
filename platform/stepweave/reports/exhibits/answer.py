"""What a report opens with: the best setting's lead over the next, over its reference and over the floors."""

from collections.abc import Collection, Iterator, Sequence

from stepweave.evaluation.scores import Scores
from stepweave.evaluation.significance import Difference, compare, estimate
from stepweave.reports.document import Cell, Row, Table
from stepweave.reports.labels import metric_name
from stepweave.reports.results import LEVEL, choose_references
from stepweave.reports.study import Setting, Study, mean_of
from stepweave.reports.tables import on_corpus
from stepweave.reports.verdict import EXPLAINED

_FIXED_SETTINGS = 2  # that each fold's best is held against


def answer(study: Study, wanted: Collection[str] | None = None) -> Table | None:
    if study.record.kind == "several" or not (row := study.headline) or not (runs := row.runs("test")):
        return None
    if not (
        metrics := [
            metric for metric in study.scored(wanted or EXPLAINED) if mean_of(runs, metric) is not None
        ]
    ):
        return None
    estimates = estimate(runs, metrics)
    means = [
        Cell(
            f"{mean_of(runs, each):.1f}",
            interval=_span(estimates[each].interval) if each in estimates else "",
        )
        for each in metrics
    ]
    rows = [Row(row.name, means, style="best" if row.best else "")]
    others = [(f"{rival.name}{role}", rival.runs("test")) for rival, role in rivals(study, row)]
    for name, theirs in [
        *others,
        *((f"the floor {name}", [each]) for name, each in study.floors("test").items()),
    ]:
        if leads := _leads(theirs, runs, metrics):
            rows.append(Row(f"lead over {name}", [_lead_cell(leads.get(metric)) for metric in metrics]))
    caption = (
        f"Test scores on {on_corpus(study)} and their paired differences, with 95% intervals. "
        "The intervals are not corrected for multiple comparisons."
    )
    return Table("answer", "The lead", caption, "Test score", list(map(metric_name, metrics)), rows)


def rivals(study: Study, row: Setting) -> Iterator[tuple[Setting, str]]:
    """The settings to hold it against, and why each. No test score has a say."""
    if row is study.chosen:
        yield from ((each, "") for each in study.rows[:_FIXED_SETTINGS] if each.having("finished"))
        return
    runner_up = next((each for each in study.by_validation if each is not row), None)
    if runner_up:
        yield runner_up, ", the next best"
    reference = choose_references(study.rows).get(row)
    if reference and reference is not runner_up and reference.is_plain and reference.having("finished"):
        yield reference, ""


def _leads(theirs: Sequence[Scores], own: Sequence[Scores], metrics: list[str]) -> dict[str, Difference]:
    shared = [metric for metric in metrics if mean_of(theirs, metric) is not None]
    return compare(theirs, own, shared) if shared else {}


def _lead_cell(lead: Difference | None) -> Cell:
    if lead is None:
        return Cell("")
    style = "" if lead.p >= LEVEL else "ahead" if lead.delta > 0 else "behind"
    return Cell(f"{lead.delta:+z.1f}", style=style, detail=f"p = {lead.p:.2g}", interval=_span(lead.interval))


def _span(interval: tuple[float, float]) -> str:
    return "({:z.1f} to {:z.1f})".format(*interval)
