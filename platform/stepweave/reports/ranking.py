"""A run's settings, the best of them, and the reference. Only validation has a say among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from stepweave.reports import verdict
from stepweave.reports.labels import metric_name
from stepweave.reports.means import LEVEL, holm_of
from stepweave.reports.reference import bundled_rivals, plain_peer
from stepweave.reports.rows import Row, setting_key
from stepweave.runs.records import Run

_COMPARED = 3


@dataclass(frozen=True, eq=False)
class Ranking:
    run: Run
    settings: list[Row]  # pruned ones too
    chosen: Row | None = None  # under cross-validation, the row that stands for the best
    parts: Sequence["Ranking"] = ()  # of the runs that were combined into this one
    is_over: bool = True
    named: Row | None = None  # as the reference, by the user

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

    @cached_property
    def reference(self) -> Row | None:
        """The row that all others are tested against, if one is named or a plugin meets a bundled model."""
        return self._common_reference(self.rows)

    def named_among(self, rows: Sequence[Row]) -> list[Row]:
        """The user's reference: one row, or those of a generator."""
        if self.named and self.named in rows:
            return [self.named]
        return [row for row in rows if {"model": row.params.get("model")} == self.run.reference]

    def _candidates(self, rows: Sequence[Row]) -> list[Row]:
        return self.named_among(rows) or ([] if self.parts else bundled_rivals(rows))

    def _common_reference(self, rows: Sequence[Row]) -> Row | None:
        candidates = self._candidates(rows)
        if self.run.folds and candidates[1:]:
            return None
        return min(candidates, key=self._standing, default=None)

    def reference_of(self, row: Row, among: Sequence[Row] = ()) -> Row:
        """What it is tested against, in a table of those rows or of all. That may be the row itself."""
        if common := self._common_reference(rows := among or self.rows):
            return common
        if candidates := self._candidates(rows):  # with folds: the one whose settings are most like its own
            return max(candidates, key=lambda each: len(each.params.items() & row.params.items()))
        return next((each for each in rows if each.finished), row) if self.parts else plain_peer(row, rows)

    @cached_property
    def contrast(self) -> tuple[Row, Row] | None:
        """The headline, or else the best row that is not its own reference, and that reference."""
        rows = self.rows if self.parts else sorted(self.rows, key=self._standing)
        pairs = (
            (row, self.reference_of(row)) for row in filter(None, [self.headline, *rows]) if row.finished
        )
        return next(((row, its) for row, its in pairs if row is not its and its.finished), None)

    def _standing(self, row: Row) -> tuple[float, ...]:
        """Lowest for the best on validation, but not with folds: one fold's validation is another's test."""
        badness = 0 if self.run.folds else self.badness(row.objective or 0)
        return row.tree_only, row.baseline, -len(row.finished), badness

    @property
    def compared(self) -> list[Row]:
        """Those whose texts stand beside the headline's: the reference, the next best, and others."""
        rows = [row for row in self.rows if row is not self.headline and row.objectives and not row.tree_only]
        plain = [row for row in rows if row.is_plain]
        own = [row for row in plain if self.headline and row.group == self.headline.group]
        ranked = [row for row in self.ranked if row in rows]
        common = [row for row in rows if row is self.reference]
        return list(dict.fromkeys([*common, *ranked[:1], *(own or plain)[:1], *ranked, *rows]))[:_COMPARED]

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
