"""What a run found: its settings' means, intervals and tests, the best setting, and the verdict.

The terminal, the report and MLflow only render a `Comparison`. It computes each number once, when that is
first read, so that listing runs resamples nothing and does not import scipy.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from stepweave.evaluation.main_scores import WITHOUT_PHOTOS
from stepweave.reports import verdict
from stepweave.reports.floors import kind_of
from stepweave.reports.means import Lead
from stepweave.reports.measurements import Measurements
from stepweave.reports.rows import Row, best_of_each_fold, gather_rows, setting_key
from stepweave.reports.tables import domain_tables, hidden_table, main_tables, swapped_table
from stepweave.runs.records import Run

_FIXED_SETTINGS = 2  # that each fold's best is held against
_MOST_VERDICTS = 6


class Rival(NamedTuple):
    """A setting or a floor that the headline is held against."""

    name: str
    role: str  # reference, next best, setting or floor
    leads: dict[str, Lead]  # the headline's, by score

    @property
    def title(self) -> str:
        if self.role == "floor":
            return f"the floor {self.name}"
        return self.name if self.role == "setting" else f"{self.name}, the {self.role}"


class Comparison(Measurements):
    parts: Sequence["Comparison"]

    tables = cached_property(main_tables)
    hidden = cached_property(hidden_table)
    swapped = cached_property(swapped_table)
    domains = cached_property(domain_tables)

    @staticmethod
    def of(run: Run, is_over: bool = True) -> "Comparison":
        rows, wanted = gather_rows(run), None if run.reference is None else setting_key(run.reference)
        named = next((row for row in rows if setting_key(row.params) == wanted), None)
        return Comparison(run, rows, best_of_each_fold(run), is_over=is_over, named=named)

    @property
    def sources(self) -> list["Comparison"]:
        """Of each run that the rows are from."""
        return list({part.run.run_id: part for part in self.parts}.values()) or [self]

    @cached_property
    def verdict(self) -> list[str]:
        """Whether the main scores beat the floors, and then the reasons. A running study has none yet."""
        if not self.is_over:
            return []
        sentences: list[str] = []
        rows = self.rows[:_MOST_VERDICTS] if self.parts else list(filter(None, [self.headline]))
        for row in rows:
            means = {metric: mean for metric, mean in self.against_floors(row, "test").items() if mean.floor}
            sentences += verdict.on_floors(
                self._subject(row), self.only_main(means), explained=len(rows) == 1
            )
        kinds = set(map(kind_of, self.run.floors))
        if sentences and "random_text" in kinds and WITHOUT_PHOTOS not in kinds:
            sentences.append(verdict.LACKS_A_FLOOR)
        sentences += verdict.tells_nothing(list(filter(self.is_won_by_constant, self.main)))
        if (headline := self.headline) and (swapped := self.swapped):
            leads = {column.metric: lead for (row, column), lead in swapped.leads.items() if row is headline}
            sentences += verdict.on_looking(self.only_main(leads))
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
        if (common := self.reference) and common is not row:
            yield common, "reference"
        if row is self.chosen:  # it is the same as a setting that every fold picked
            picks = {setting_key(fold.best or {}) for fold in self.run.folds}
            others = [each for each in self.rows if each.finished and picks != {setting_key(each.params)}]
            yield from ((each, "setting") for each in others[:_FIXED_SETTINGS] if each is not common)
            return
        runner_up = next((each for each in self.ranked if each is not row), None)
        if runner_up and runner_up is not common:
            yield runner_up, "next best"
        if (plain := self.reference_of(row)) not in (row, runner_up, common) and plain.is_plain:
            yield plain, "setting"
