"""One table from several runs: studies, single trials and other systems."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stepweave.errors import InputError
from stepweave.evaluation.scores import Scores
from stepweave.reports.labels import THIS_MODEL, listing, params_name, value_name
from stepweave.reports.study import Setting, Study
from stepweave.runs.records import Run, Sample
from stepweave.settings.values import Value

Part = tuple[Study, dict[str, Value] | None]  # a run, and the one setting that is wanted of it, if not all

_DIFFERENCES_NAMED = 3
_TEXTS_SIDE_BY_SIDE = 4


class Several(Study):
    """The rows keep their order, and each is tested against the first. Nothing is chosen among them."""

    def __init__(self, parts: Sequence[Part], key: str) -> None:
        self._sources = list({study.record.run_id: study for study, _ in parts}.values())
        records, names = [each.record for each in self._sources], _names(self._sources)
        if len({repr([(fold.name, fold.splits) for fold in each.folds]) for each in records}) > 1:
            folds = (f"{names[each.run_id]} has {len(each.folds) or 'none'}" for each in records)
            raise InputError(
                f"These runs cannot stand in one table, as their folds differ: {listing(folds)}. Give runs "
                "on one corpus, with the same folds."
            )
        corpora = {record.corpus["digest"]: record.corpus for record in records}
        corpus = records[0].corpus | {
            "name": listing(each["name"] for each in corpora.values()),
            "digest": ", ".join(corpora),
            "synthetic": any(each["synthetic"] for each in corpora.values()),
        }
        super().__init__(
            Run(
                name="Several runs",
                run_id=key,
                corpus=corpus,
                settings={},
                space={},
                seeds=[],
                select="loss",
                best=None,
                trials=[],
                floors=dict(_floors(records, names)),
                samples=_samples(parts, names),
                notes=list(
                    dict.fromkeys(
                        note.replace(f" of {THIS_MODEL} are ", f" of {names[record.run_id]} are ", 1)
                        for record in records
                        for note in record.notes
                    )
                ),
                versions={},
                kind="several",
                references=max(
                    (each.references for each in records if each.references), key=_width, default=None
                ),
                domains=next((record.domains for record in records if record.domains), {}),
                folds=records[0].folds,
            )
        )
        rows = {
            (study.record.run_id, row.name): _renamed(row, study, names[study.record.run_id])
            for study, wanted in parts
            for row in study.table_rows
            if wanted in (None, row.params)
        }
        self.settings = self.rows = list(rows.values())
        runs = self.all_runs("test")
        found = dict.fromkeys(metric for run in runs for metric in run.values)
        if found and not self.scored(found):
            raise InputError(
                f"These runs cannot stand in one table: for {(metric := next(iter(found)))}, "
                f"{self.refusal('test', metric)}. Give runs on one corpus, with the same folds, tokenizer "
                "and score_by."
            )

    @property
    def sources(self) -> list[Study]:
        return self._sources


def _renamed(row: Setting, study: Study, name: str) -> Setting:
    if study.record.kind == "study" and study.record.space:
        return replace(row, group=name, label=row.name, params={})
    return replace(row, group=name, label=name, params={})


def _samples(parts: Sequence[Part], names: dict[str, str]) -> list[Sample]:
    """Runs on one test split have the same samples. Each gives its best or its named setting's text."""
    merged: dict[str, Sample] = {}
    for study, wanted in parts[:_TEXTS_SIDE_BY_SIDE]:
        row = next((each for each in study.table_rows if each.params == wanted), study.headline)
        for sample in study.record.samples if row else ():
            assert row
            if steps := sample.generated if row is study.headline else sample.beside.get(row.name):
                shown = merged.setdefault(sample.id, replace(sample, generated=[], tree=None, beside={}))
                shown.beside[_renamed(row, study, names[study.record.run_id]).name] = steps
    return list(merged.values())


def _names(studies: Sequence[Study]) -> dict[str, str]:
    """A study goes by its job and generator, and a single model by what tells it from the others."""
    single = [
        each.record.settings for each in studies if each.record.kind != "system" and not each.record.space
    ]
    varied = [key for key in dict.fromkeys(key for each in single for key in each) if key != "model"]
    varied = [key for key in varied if len({each[key] for each in single if key in each}) > 1][
        :_DIFFERENCES_NAMED
    ]
    names = {}
    for record in (study.record for study in studies):
        model = value_name("model", record.settings.get("model", ""))
        if record.kind == "system" or record.is_named:
            names[record.run_id] = record.name
        elif record.space:
            names[record.run_id] = ", ".join(filter(None, (record.job, model)))
        else:
            names[record.run_id] = params_name({key: record.settings.get(key) for key in ("model", *varied)})
    taken = list(names.values())
    return {run: name if taken.count(name) == 1 else f"{name} (run {run[:8]})" for run, name in names.items()}


def _floors(records: Sequence[Run], names: dict[str, str]) -> Iterator[tuple[str, dict[str, Scores]]]:
    """A floor stands once, unless the runs' own differ, as `nearest_photo` does by encoder."""
    for floor in dict.fromkeys(name for record in records for name in record.floors):
        kinds: dict[str, dict[str, Scores]] = {}
        for record in (record for record in records if "test" in record.floors.get(floor, ())):
            own = record.floors[floor]
            same = next((name for name, views in kinds.items() if _agree(views["test"], own["test"])), None)
            if same is None:
                kinds[names[record.run_id]] = own
            else:
                known = kinds[same]
                kinds[same] = known | {
                    v: s for v, s in own.items() if v not in known or _width(s) > _width(known[v])
                }
        for name, views in kinds.items():
            yield floor if len(kinds) == 1 else f"{floor}, of {name}", views


def _agree(first: Scores, second: Scores) -> bool:
    return all(
        first.values[metric] == second.values[metric] for metric in first.values.keys() & second.values
    )


def _width(scores: Scores) -> int:
    return len(scores.values)
