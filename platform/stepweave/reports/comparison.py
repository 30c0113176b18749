"""What a run found: its settings' means, intervals and tests, the best setting, and the verdict.

The terminal, the report and MLflow only render a `Comparison`. It computes each number once, when that is
first read, so that listing runs resamples nothing and does not import scipy.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, NamedTuple, TypeVar, cast

from stepweave.evaluation.formulas import RANKS
from stepweave.evaluation.main_scores import (
    ALL_CHAINS,
    MAIN_SCORES,
    RANK_MARGIN,
    WITHOUT_FLOOR,
    WITHOUT_PHOTOS,
    direction,
    main_scores,
)
from stepweave.evaluation.scores import Scores, in_table_order
from stepweave.reports import verdict
from stepweave.reports.floors import kind_of
from stepweave.reports.labels import metric_name, split_metric
from stepweave.reports.means import (
    LEVEL,
    Column,
    Floor,
    Lead,
    Mean,
    ScoreTable,
    corrected_by_score,
    corrected_together,
    holm_of,
    paired_leads,
    raised,
)
from stepweave.reports.rows import Row, best_of_each_fold, gather_rows, means_of, reference_of, setting_key
from stepweave.runs.records import Run
from stepweave_models.config import TREE_VARIANTS

SWAPPED, HIDDEN = "test_swapped", "test_hide_"  # a view, and the start of others

_COMPARED = 3
_FIXED_SETTINGS = 2  # that each fold's best is held against
_MOST_VERDICTS = 6
_MOST_DOMAINS = 12
_MOST_ROWS_BY_DOMAIN = 24

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _once(method: _Method) -> _Method:
    """`functools.cache` would keep every comparison alive."""

    @wraps(method)
    def remembering(self: "Comparison", *arguments: object) -> Any:
        if (key := (method, *arguments)) not in self._known:
            self._known[key] = method(self, *arguments)
        return self._known[key]

    return cast(_Method, remembering)


class Rival(NamedTuple):
    """A setting or a floor that the headline is held against."""

    name: str
    role: str  # next best, setting or floor
    leads: dict[str, Lead]  # the headline's, by score

    @property
    def title(self) -> str:
        return {"next best": f"{self.name}, the next best", "floor": f"the floor {self.name}"}.get(
            self.role, self.name
        )


@dataclass(frozen=True, eq=False)
class Comparison:
    run: Run
    settings: list[Row]  # pruned ones too
    chosen: Row | None = None  # under cross-validation, the row that stands for the best
    parts: Sequence["Comparison"] = ()  # of the runs that were combined into this one
    is_over: bool = True
    _known: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def of(run: Run, is_over: bool = True) -> "Comparison":
        return Comparison(run, gather_rows(run), best_of_each_fold(run), is_over=is_over)

    @property
    def sources(self) -> list["Comparison"]:
        """Of each run that the rows are from."""
        return list({part.run.run_id: part for part in self.parts}.values()) or [self]

    # The settings. Only validation has a say among them.

    @cached_property
    def rows(self) -> list[Row]:
        return [row for row in self.settings if row.finished or row.having("failed")]

    @property
    def table_rows(self) -> list[Row]:
        return [*self.rows, self.chosen] if self.chosen else self.rows

    @property
    def best(self) -> Row | None:
        """None of several runs, though each study's best keeps its star."""
        return None if self.parts else next((row for row in self.rows if row.best), None)

    @cached_property
    def headline(self) -> Row | None:
        """The row that the verdict is about."""
        if self.parts:
            return None if self.rows[1:] else next(iter(self.rows), None)
        candidates = [row for row in self.rows if not row.baseline and row.finished]
        return self.chosen or self.best or (candidates[0] if len(candidates) == 1 else None)

    @cached_property
    def ranked(self) -> list[Row]:
        """The settings that could have been the best, in the run's order. With folds there is none."""
        rows = {setting_key(row.params): row for row in self.rows}
        return [rows[setting_key(seeds[0].params)] for seeds in self.run.ranked()]

    @cached_property
    def tied_with_best(self) -> list[Row]:
        """The settings that validation cannot tell from the best, the best included.

        Each is tested against the best by its seeds' validation figures, with Holm's correction. So a setting
        that is truly as good as any is left out at most one time in twenty.
        """
        from stepweave.evaluation.significance import p_higher

        if (best := self.best) is None:
            return []
        own = list(map(self.badness, best.objectives))
        others = [row for row in self.ranked if row is not best]
        p_holm = holm_of({row: p_higher(list(map(self.badness, row.objectives)), own) for row in others})
        return [row for row in self.rows if row is best or p_holm.get(row, 0) >= LEVEL]

    @property
    def compared(self) -> list[Row]:
        """Those whose texts stand beside the headline's: the next best, the plain model, and others."""
        rows = [row for row in self.rows if row is not self.headline and row.objectives and not row.tree_only]
        plain = [row for row in rows if row.is_plain]
        own = [row for row in plain if self.headline and row.group == self.headline.group]
        ranked = [row for row in self.ranked if row in rows]
        return list(dict.fromkeys([*ranked[:1], *(own or plain)[:1], *ranked, *rows]))[:_COMPARED]

    @property
    def has_validation(self) -> bool:
        """Whether all rows have a validation figure of one kind."""
        return self.run.kind != "system" and not self.parts

    @property
    def objective_name(self) -> str:
        return metric_name(self.run.select)

    def objective_text(self, row: Row) -> str | None:
        if row.objective is None:
            return None
        return f"{'tree ' if row.tree_only and self.run.select == 'loss' else ''}{row.objective:.3f}"

    def badness(self, objective: float) -> float:
        """Lower is better, whatever `select` names."""
        return objective if self.run.minimises else -objective

    # The scores.

    def floors(self, view: str, row: Row | None = None) -> dict[str, Scores]:
        """All, or those that the row has to beat."""
        names = (row and row.floors) or self.run.floors
        return {
            name: views[view] for name, views in self.run.floors.items() if view in views and name in names
        }

    def floor_values(self, view: str = "test") -> dict[str, dict[str, float]]:
        return {name: scores.values for name, scores in self.floors(view).items()}

    def all_scores(self, view: str) -> list[Scores]:
        """What a column holds: every finished trial, and the floors."""
        return [*(each for row in self.table_rows for each in row.scores(view)), *self.floors(view).values()]

    @_once
    def metrics(self, view: str) -> list[str]:
        """The scores that some finished trial has, and that can stand in one column."""
        found = (metric for row in self.table_rows for each in row.scores(view) for metric in each.values)
        return [metric for metric in in_table_order(found) if not self.refusal(view, metric)]

    def scored(self, metrics: Iterable[str], view: str = "test") -> list[str]:
        return [metric for metric in metrics if metric in self.metrics(view)]

    @property
    def main(self) -> list[str]:
        """Where the true trees are all chains, their links are no test."""
        main, chain = main_scores(self.metrics("test")), self.floor_values().get("chain", {})
        is_idle = chain.get("tree_steps", 0) >= ALL_CHAINS and len(main) > 1
        return [metric for metric in main if not (is_idle and metric == "tree_steps")]

    @_once
    def refusal(self, view: str, metric: str) -> str | None:
        """Why the rows' values of this metric cannot be compared, if they cannot."""
        scores = [each for each in self.all_scores(view) if metric in each.values]
        signatures = list(dict.fromkeys(each.signatures[metric] for each in scores))
        if len(signatures) > 1:
            parts = [signature.split("|") for signature in signatures]
            shared = set(parts[0]).intersection(*parts)
            differing = ["|".join(part for part in each if part not in shared) or "none" for each in parts]
            return f"its signatures differ between rows ({' against '.join(differing)})"
        if len({frozenset(units) for units in {each.units for each in scores}}) > 1:
            return "its rows were scored on different procedures"
        return None

    @_once
    def estimates(self, row: Row, view: str) -> dict[str, Mean]:
        """The row's means with their intervals, and no test."""
        from stepweave.evaluation.significance import estimate

        seeds, values = row.scores(view), row.means(view)
        metrics = self.scored(values, view)
        found = estimate(seeds, metrics) if metrics else {}
        return {
            metric: Mean(values[metric], len(seeds), found[metric].interval if metric in found else None)
            for metric in metrics
        }

    @_once
    def leads(self, row: Row, rival: Row | str, view: str) -> dict[str, Lead]:
        """Over another row, or over the floor of that name."""
        theirs = rival.scores(view) if isinstance(rival, Row) else [self.floors(view)[rival]]
        shared = self.scored(row.means(view).keys() & means_of(theirs), view)
        return paired_leads(theirs, row.scores(view), shared) if shared else {}

    @_once
    def against_floors(self, row: Row, view: str) -> dict[str, Mean]:
        """The row's estimates, each with its hardest floor if it has one to beat."""
        means = self.estimates(row, view)
        floors = {metric: floor for metric in means if (floor := self._hardest_floor(row, view, metric))}
        p_holm = corrected_by_score({metric: floor.p or 1 for metric, floor in floors.items()})
        return means | {
            metric: replace(means[metric], floor=floor._replace(p_holm=p_holm[metric]))
            for metric, floor in floors.items()
        }

    def _hardest_floor(self, row: Row, view: str, metric: str) -> Floor | None:
        """The best floor or, where the row leads them all, the one against which its lead is least sure.

        A row must pass the test against each floor, so their number needs no correction.
        """
        floors = [
            Floor(
                name, each.values[metric], RANK_MARGIN * (kind_of(name) == WITHOUT_PHOTOS and metric in RANKS)
            )
            for name, each in self.floors(view, row).items()
            if metric in each.values
        ]
        if not floors or metric in WITHOUT_FLOOR:
            return None
        sign, mean = direction(metric, row.scores(view)[0]), self.estimates(row, view)[metric].value
        best = max(floors, key=lambda floor: sign * floor.value + floor.margin)
        # With no match at all, BLEU is a hair above 0, and that hair grows with other things than merit.
        if sign * (mean - best.value) - best.margin <= (0.005 if "bleu" in metric else 1e-9):
            return best
        leads = ((floor, self._lead_over(floor, row, view, metric)) for floor in floors)
        tested = [floor._replace(p=lead.p) for floor, lead in leads if lead]
        return max(tested, key=lambda floor: floor.p or 0, default=best)

    def _lead_over(self, floor: Floor, row: Row, view: str, metric: str) -> Lead | None:
        if not floor.margin:
            return self.leads(row, floor.name, view).get(metric)
        higher = raised(self.floors(view)[floor.name], metric, floor.margin)
        return paired_leads([higher], row.scores(view), [metric]).get(metric)

    def is_won_by_constant(self, metric: str) -> bool:
        """On a rank it has 50 by design, which only says that no model is above chance."""
        floors = {name: each for name, each in self.floors("test").items() if metric in each.values}
        constant = next((each for name, each in floors.items() if name.startswith(verdict.CONSTANT)), None)
        if not constant or not self.scored([metric]) or metric in (*WITHOUT_FLOOR, *RANKS):
            return False
        models = [means[metric] for row in self.table_rows if metric in (means := row.means("test"))]
        highest = max(0.05, *models, *(each.values[metric] for each in floors.values()))
        return bool(models) and direction(metric, constant) > 0 and constant.values[metric] >= highest

    # The answer.

    @property
    def choice(self) -> list[str]:
        """Which setting is the best, and which are tied with it."""
        if self.best:
            tied = [row for row in self.tied_with_best if row is not self.best]
            ties = verdict.on_ties(tied, len(self.run.seeds)) if self.ranked[1:] else ()
            return [*verdict.on_best(self.best, self.objective_name), *ties]
        if self.chosen:
            return [verdict.on_folds(self.run.folds, self.objective_name)]
        return ["No setting could be chosen as the best."] * (self.run.kind == "study" and not self.headline)

    @cached_property
    def verdict(self) -> list[str]:
        """Whether the main scores beat the floors, and then the reasons. A running study has none yet."""
        if not self.is_over:
            return []
        sentences: list[str] = []
        rows = self.rows[:_MOST_VERDICTS] if self.parts else list(filter(None, [self.headline]))
        for row in rows:
            means = {metric: mean for metric, mean in self.against_floors(row, "test").items() if mean.floor}
            main = {metric: means[metric] for metric in self.main if metric in means}
            sentences += verdict.on_floors(self._subject(row), main, explained=len(rows) == 1)
        if (
            sentences
            and "random_text" in (kinds := set(map(kind_of, self.run.floors)))
            and WITHOUT_PHOTOS not in kinds
        ):
            sentences.append(verdict.LACKS_A_FLOOR)
        sentences += verdict.tells_nothing(list(filter(self.is_won_by_constant, self.main)))
        if (headline := self.headline) and (swapped := self.swapped):
            leads = {column.metric: lead for (row, column), lead in swapped.leads.items() if row is headline}
            sentences += verdict.on_looking(
                {metric: leads[metric] for metric in self.main if metric in leads}
            )
        return sentences

    def _subject(self, row: Row) -> str:
        if row is self.chosen:
            return "The best setting of each fold"
        if row is self.best:
            return "The best setting"
        return "The model" if self.has_validation else row.name

    @cached_property
    def rivals(self) -> list[Rival]:
        if not (row := self.headline):
            return []
        rivals = [
            Rival(each.name, role, self.leads(row, each, "test")) for each, role in self._rival_rows(row)
        ]
        means = self.against_floors(row, "test")
        for name in self.floors("test", row):
            leads = dict(self.leads(row, name, "test"))
            for metric, lead in leads.items():
                if not (floor := means[metric].floor):
                    leads[metric] = replace(lead, direction=0)
                elif floor.name == name and lead.delta * lead.direction > 0:  # the verdict's own test
                    leads[metric] = replace(lead, p_holm=floor.p_holm)
            rivals.append(Rival(name, "floor", leads))
        return rivals

    def _rival_rows(self, row: Row) -> Iterator[tuple[Row, str]]:
        if row is self.chosen:  # it is the same as a setting that every fold picked
            picks = {setting_key(fold.best or {}) for fold in self.run.folds}
            others = [each for each in self.rows if each.finished and picks != {setting_key(each.params)}]
            yield from ((each, "setting") for each in others[:_FIXED_SETTINGS])
            return
        if runner_up := next((each for each in self.ranked if each is not row), None):
            yield runner_up, "next best"
        if (reference := reference_of(row, self.rows)) not in (row, runner_up) and reference.is_plain:
            yield reference, "setting"

    # The tables.

    @cached_property
    def tables(self) -> list[ScoreTable]:
        """The test scores of the text, of its ingredients and actions, and of the trees."""
        tables = []
        for name in ("text", "entities", "trees"):
            rows = [row for row in self.table_rows if _belongs(row, name)]
            found = (
                metric for row in rows for each in row.scores("test") for metric in each.values | each.absent
            )
            if columns := [Column("test", each) for each in in_table_order(found) if _table_of(each) == name]:
                tables.append(self._table(name, rows, columns))
        return tables

    @property
    def hidden_views(self) -> list[str]:
        found = {view for row in self.table_rows for view in row.views if view.startswith(HIDDEN)}
        return sorted(found, key=lambda view: int(view.removeprefix(HIDDEN)))

    @cached_property
    def hidden(self) -> ScoreTable | None:
        """With one photo hidden, on the scores of Tables 3 and 4 of Chandu et al."""
        if not (views := self.hidden_views):
            return None
        meteor = self.scored(("meteor", "meteor_hter", "meteor_nltk"), views[0])[:1]
        metrics = self.scored(("bleu1", "bleu4", *meteor, "rouge_l"), views[0])
        writers = [row for row in self.table_rows if not row.tree_only]
        rows = [row for row in writers if row.scores(views[0]) or not row.scores("test")]
        if not metrics:  # tree-only models, or texts that cannot be compared
            metrics, rows = self.scored(("tree_steps",), views[0]), self.rows
        columns = [Column(view, metric) for metric in metrics for view in ("test", *views)]
        return self._table("hidden", rows, columns) if columns else None

    @cached_property
    def swapped(self) -> ScoreTable | None:
        """Each row is its own reference: a lead is swapped minus true, paired by procedure and by seed."""
        if not (metrics := self.scored(in_table_order([*MAIN_SCORES, "bleu1", "rouge_l"]), SWAPPED)):
            return None
        rows = [row for row in self.table_rows if row.scores(SWAPPED)]
        means, leads = dict[tuple[Row, Column], Mean](), dict[tuple[Row, Column], Lead]()
        for row in rows:
            own = {metric: mean for metric, mean in self.estimates(row, SWAPPED).items() if metric in metrics}
            means |= {(row, Column(SWAPPED, metric)): mean for metric, mean in own.items()}
            drops = paired_leads(row.scores("test"), row.scores(SWAPPED), own, same_models=True)
            leads |= {(row, Column(SWAPPED, metric)): lead for metric, lead in drops.items()}
        columns = [Column(SWAPPED, metric) for metric in metrics]
        return ScoreTable(
            "swapped", rows, columns, means, {row: row for row in rows}, corrected_together(leads)
        )

    @cached_property
    def domains(self) -> dict[str, ScoreTable]:
        """The main scores in the largest domains. Of very many settings, only the headline's."""
        units, columns = self.run.domains, [Column("test", metric) for metric in self.main]
        largest = sorted(units, key=lambda domain: -len(units[domain]))[:_MOST_DOMAINS]
        tables = {}
        for domain in sorted(largest) if columns else ():
            part = self._within(set(units[domain]))
            is_long = len(part.table_rows) > _MOST_ROWS_BY_DOMAIN
            rows = list(filter(None, [part.headline])) if is_long else part.table_rows
            tables[domain] = part._table("domains", rows, columns, tested=False)
        return tables

    def _within(self, units: Collection[str]) -> "Comparison":
        """With the main test scores on these units alone."""

        def cut(views: Mapping[str, Scores]) -> dict[str, Scores]:
            return {"test": views["test"].only(self.main).within(units)} if "test" in views else {}

        def row_within(row: Row) -> Row:
            return replace(row, trials=[replace(trial, scores=cut(trial.scores)) for trial in row.trials])

        run = replace(self.run, floors={name: cut(views) for name, views in self.run.floors.items()})
        return Comparison(
            run, list(map(row_within, self.rows)), self.chosen and row_within(self.chosen), self.parts
        )

    def _table(
        self, name: str, rows: Sequence[Row], columns: Sequence[Column], tested: bool = True
    ) -> ScoreTable:
        """Of several runs, each row is tested against the first."""
        references = {row: rows[0] if self.parts else reference_of(row, rows) for row in rows if tested}
        references = {row: reference for row, reference in references.items() if reference is not row}
        refused = {column: reason for column in columns if (reason := self.refusal(*column))}
        means, leads, floors = {}, {}, dict[str, dict[Column, float]]()
        for column in (column for column in columns if column not in refused):
            view, metric = column
            for floor, values in self.floor_values(view).items():
                if metric in values:
                    floors.setdefault(floor, {})[column] = values[metric]
            for row in rows:
                if mean := self.against_floors(row, view).get(metric):
                    means[row, column] = mean
                lead = self.leads(row, references[row], view).get(metric) if row in references else None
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
