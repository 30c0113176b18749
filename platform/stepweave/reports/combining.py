"""One comparison of several runs: studies, single trials and other systems."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from stepweave.errors import InputError
from stepweave.evaluation.main_scores import WITHOUT_PHOTOS
from stepweave.reports.comparison import Comparison
from stepweave.reports.floors import Floors, add_floors, kind_of, width
from stepweave.reports.labels import THIS_MODEL, leak_caption, listing, params_name, value_name
from stepweave.reports.reference import find_reference
from stepweave.reports.rows import Row, has_choice
from stepweave.runs.records import Run, Sample
from stepweave.settings.values import Value
from stepweave_models.config import GENERATORS, SIZES, usual_size

_DIFFERENCES_NAMED = 3
_TEXTS_SIDE_BY_SIDE = 4


def combine(labelled: Sequence[tuple[Run, str]], key: str, reference: str | int | None = None) -> Comparison:
    """The rows keep their order, and nothing is chosen among them.

    Each is tested against the first, or the `reference`: a row's name or settings, or a run's position.

    A run may hold only some of its trials. Its label, such as "seed 1", is added to the names of its rows.
    """
    parts = [Comparison.of(run) for run, _ in labelled]
    runs = [part.run for part in parts]
    names = _names(runs)
    if len({repr([(fold.name, fold.splits) for fold in run.folds]) for run in runs}) > 1:
        folds = (f"{names[run.run_id]} has {len(run.folds) or 'none'}" for run in runs)
        raise InputError(
            f"These runs cannot stand in one table, as their folds differ: {listing(folds)}. Give runs "
            "on one corpus, with the same folds."
        )
    floors, renamed = _floors(runs, names)
    by_run = [
        [
            _renamed(_with_floors(row, floors, own), part.run, names[part.run.run_id], label)
            for row in part.table_rows
        ]
        for part, (_, label), own in zip(parts, labelled, renamed, strict=True)
    ]
    rows = {row.name: row for each in by_run for row in each}
    if isinstance(reference, int):
        first, *others = by_run[reference]
        reference = first.group if others else first.name
    settings = {name: row.effective for name, row in rows.items()}
    named = rows[find_reference(reference, settings)] if reference else None
    run = replace(_shared(runs, names, key), floors=floors, samples=_samples(parts, names))
    comparison = Comparison(run, list(rows.values()), parts=parts, named=named)
    found = [metric for row in comparison.rows for metric in row.means("test")]
    if found and not comparison.metrics("test"):
        raise InputError(
            f"These runs cannot stand in one table: for {found[0]}, {comparison.refusal('test', found[0])}. "
            "Give runs on one corpus, with the same folds, tokenizer and score_by."
        )
    return comparison


def _shared(runs: Sequence[Run], names: dict[str, str], key: str) -> Run:
    """A run without trials, for what the rows have in common."""
    corpora = {run.corpus["digest"]: run.corpus for run in runs}
    corpus = runs[0].corpus | {
        "name": listing(each["name"] for each in corpora.values()),
        "digest": ", ".join(corpora),
        "synthetic": any(each["synthetic"] for each in corpora.values()),
    }
    if shared := dict.fromkeys(sentence for run in runs for sentence in leak_caption(run.corpus)):
        corpus["shared"] = " ".join(shared)
    notes = (
        note.replace(f" of {THIS_MODEL} are ", f" of {names[run.run_id]} are ", 1)
        for run in runs
        for note in run.notes
    )
    return Run(
        name=runs[0].name if len(names) == 1 else "Several runs",
        run_id=key,
        corpus=corpus,
        notes=list(dict.fromkeys(notes)),
        kind="several",
        references=max((run.references for run in runs if run.references), key=width, default=None),
        domains=next((run.domains for run in runs if run.domains), {}),
        folds=runs[0].folds,
    )


def _renamed(row: Row, run: Run, name: str, label: str) -> Row:
    if run.space:
        return replace(row, group=name, label=", ".join(filter(None, (row.name, label))), params={})
    return replace(row, group=name, label=label or name, params={})


def _samples(parts: Sequence[Comparison], names: dict[str, str]) -> list[Sample]:
    """Runs on one test split have the same samples. Each gives its best or its only setting's text."""
    merged: dict[str, Sample] = {}
    for part in parts[:_TEXTS_SIDE_BY_SIDE]:
        if not (row := part.rows[0] if len(part.table_rows) == 1 else part.headline):
            continue
        name = _renamed(row, part.run, names[part.run.run_id], "").name  # the texts are the first seed's
        for sample in part.run.samples:
            is_generated = row.best or not (has_choice(part.run) or row.baseline)
            if steps := sample.generated if is_generated else sample.beside.get(row.name):
                shown = merged.setdefault(sample.id, replace(sample, generated=[], tree=None, beside={}))
                shown.beside[name] = steps
    return list(merged.values())


def _names(runs: Sequence[Run]) -> dict[str, str]:
    """In a table, a study goes by its job and generator, and a single model by what tells it from others."""
    single = [run.settings for run in runs if run.kind != "system" and not run.space]
    keys = dict.fromkeys(key for each in single for key in _chosen(each) if key != "model")
    varied = [key for key in keys if len({each[key] for each in single if key in each}) > 1]
    names = {}
    for run in runs:
        if run.kind == "system" or run.is_named:
            names[run.run_id] = run.name
        elif run.space:
            model = value_name("model", run.settings.get("model", ""))
            names[run.run_id] = ", ".join(filter(None, (run.job, model)))
        else:
            shown = ("model", *varied[:_DIFFERENCES_NAMED])
            names[run.run_id] = params_name({key: run.settings.get(key) for key in shown})
    taken = list(names.values())
    return {run: name if taken.count(name) == 1 else f"{name} (run {run[:8]})" for run, name in names.items()}


def _chosen(settings: Mapping[str, Value]) -> list[str]:
    """Without a width and a dropout that only follow from the size and the generator."""
    model, size = str(settings.get("model")), str(settings.get("size"))
    usual = vars(usual_size(model if model in GENERATORS else "xe", size)) if size in SIZES else {}
    return [key for key, value in settings.items() if usual.get(key) != value]


def _floors(runs: Sequence[Run], names: dict[str, str]) -> tuple[Floors, list[dict[str, str]]]:
    """With each run's names for them. A floor stands once unless the runs' own differ, as by encoder."""
    found: Floors = {}
    added = [add_floors(found, run.floors, f"of {names[run.run_id]}") for run in runs]
    kinds = Counter(map(kind_of, found))
    shown = {name: name if kinds[kind_of(name)] > 1 else kind_of(name) for name in found}
    floors = {shown[name]: found[name] for kind in kinds for name in found if kind_of(name) == kind}
    return floors, [
        {own: shown[name] for own, name in zip(run.floors, each, strict=True)}
        for run, each in zip(runs, added, strict=True)
    ]


def _with_floors(row: Row, floors: Floors, renamed: dict[str, str]) -> Row:
    """A row has to beat every floor of the table, but for a `without_photos` that is another row's."""
    own = [renamed[name] for name in row.floors or renamed if kind_of(name) == WITHOUT_PHOTOS]
    names = [name for name in floors if name in own or kind_of(name) != WITHOUT_PHOTOS or not own]
    return replace(row, trials=[replace(trial, floors=names) for trial in row.trials])
