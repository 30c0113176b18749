"""`evaluate predictions=FILE`: another system's texts become a run, scored as a model's are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import PurePosixPath
from typing import Any

from stepweave.cluster.connection import Cluster
from stepweave.corpus.records import Procedure
from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.evaluation.chat_text import check_form
from stepweave.evaluation.predictions import Prediction
from stepweave.evaluation.text_files import (
    FileText,
    keyed_texts,
    known_by_label,
    letters,
    read_lines,
    refuse_own_references,
    require_each_once,
    require_ids,
    unwrapped,
)
from stepweave.features.prepare import prepare
from stepweave.jobs.result import JobResult, announce
from stepweave.jobs.training import closing_fields
from stepweave.progress import Progress
from stepweave.reports.comparison import Comparison
from stepweave.reports.labels import count, shorten
from stepweave.runs.records import Run, TrialResult, system_key
from stepweave.settings.job import Job
from stepweave.settings.schema import Options
from stepweave.storage import Location, parse_location
from stepweave.studies.notes import about_corpus, absences, degenerate_texts
from stepweave.studies.outputs import Output, beside, score, store_ranks
from stepweave.studies.planner import Planner, require_whole_units
from stepweave.studies.pooling import keep_predictions
from stepweave.studies.publishing import job_draft, publish
from stepweave.studies.recording import free_key, have_same_scores
from stepweave.studies.summary import describe_test, draw_samples
from stepweave.tracking.tracker import Tracker
from stepweave.training.trial import TEST, Trial
from stepweave.workspace import Workspace

_LONGEST_NAME = 80
_MAY_HAVE_READ_ALL = (
    "The floor without_photos reads the titles and the materials, as this system may have. If it read less, "
    "say so with reads=[title], reads=[materials] or reads=[]."
)
_WITH_FOLDS = "\nIf the file covers the whole corpus, give the folds=K that it was written with."
_WITHOUT_FOLDS = "\nIf the file covers the corpus's own test split alone, leave folds out."


def evaluate_outside(job: Job, workspace: Workspace, cluster: Cluster, progress: Progress) -> JobResult:
    files = list(map(parse_location, job.options.predictions))
    name = shorten(job.options.name or PurePosixPath(files[0].name).stem, _LONGEST_NAME)
    texts = list(map(_read, files))
    # These trials never train. They hold the corpus, the floors and the way of scoring.
    planners = Planner.for_each_fold(job.options, workspace, progress)
    trials = [replace(planner.trial(job.given), views=(TEST,)) for planner in planners]
    require_whole_units(trials)
    by_fold = [trial.truths("test") for trial in trials]
    tested = {procedure.id: procedure for procedure in chain(*by_fold)}
    corpus = trials[0].prepared.snapshot.corpus.name
    where = corpus if job.options.folds else f"the test split of {corpus}"
    hint = _WITHOUT_FOLDS if job.options.folds else _WITH_FOLDS
    matched = [_match(file, each, tested, where, hint) for file, each in zip(files, texts, strict=True)]
    notes = [*about_corpus(trials[0]), *_about_steps(files, matched, tested)]
    notes += [_MAY_HAVE_READ_ALL] if job.options.reads == Options.reads else []
    announce(notes)
    if len({digest([each[key].steps for key in tested]) for each in matched}) < len(files):
        raise InputError(
            "predictions: two files have the same texts, and would pass for two seeds. Give each once."
        )

    seeds = [
        [
            Output(trial, "test", [each[one.id] for one in own])
            for trial, own in zip(trials, by_fold, strict=True)
        ]
        for each in matched
    ]
    with cluster:
        use_gpus = trials[0].settings.gpus != 0
        for trial in trials:
            prepare(trial.prepared, (), cluster, progress, use_gpus)
        if trials[0].embeddings:
            floors = (beside(trial, job.options.reads) for trial in trials)
            store_ranks(chain(*seeds, *floors), cluster, progress, use_gpus)
    progress.begin("Scoring")
    rows = [
        TrialResult(
            {}, seed, "", "finished", scores={"test": score(*folds)}, predictions=keep_predictions(folds)
        )
        for seed, folds in enumerate(seeds)
    ]
    announce(later := degenerate_texts((name, folds) for folds in seeds[:1]) + absences(rows))
    results = {"seeds": list(range(len(rows))), "pooled": rows, "samples": draw_samples(seeds[0])}
    comparison = _publish(job, name, trials, results | {"notes": notes + later})

    each_seed = [
        {"test": row.scores["test"].values, "predictions": str(workspace.predictions(str(row.predictions)))}
        for row in rows
    ]
    result = {
        "hide_step": None,
        "test": comparison.rows[0].means("test"),
        "floors": comparison.floor_values(),
        "predictions": each_seed[0]["predictions"],
    }
    document = {
        "run_id": comparison.run.run_id,
        "results": [result | ({"seeds": each_seed} if rows[1:] else {})],
        **closing_fields(comparison.run, workspace),
    }
    return JobResult(document, comparison)


def _publish(job: Job, name: str, trials: Sequence[Trial], results: dict[str, Any]) -> Comparison:
    """`results` are fields of its run."""
    new = describe_test(Run(**results), trials, job.options.reads)

    def agrees(run: Run) -> bool:
        floors = ((run.floors.get(floor, {}), views) for floor, views in new.floors.items())
        rows = ((a.scores, b.scores) for a, b in zip(run.pooled, new.pooled, strict=True))
        return all(have_same_scores(*pair) for pair in chain(floors, rows))

    params = {key: getattr(job.options, key) for key in ("predictions", "corpus", "folds", "reads")}
    with Tracker(trials[0].prepared.workspace) as tracker:
        key, _ = free_key(tracker.store, system_key(new), True, agrees)
        draft = job_draft(job, key, "system", new.corpus, params | job.given)
        opened = tracker.open(replace(draft, name=name))
        run = replace(opened, status="finished", command=job.command, **results)
        return publish(tracker, opened, describe_test(run, trials, job.options.reads))


def _read(file: Location) -> list[FileText]:
    texts = keyed_texts(file, read_lines(file))
    if not texts:
        raise InputError(
            f'{file} has no texts with ids. Write a line of {{"id": …, "steps": […]}} for each procedure.'
        )
    texts = [unwrapped(file, text) for text in texts]
    if not any(step.strip() for text in texts for step in text.steps):
        raise InputError(f"{file}: every text is empty. Give a file with what the system wrote.")
    return texts


def _match(
    file: Location, texts: Sequence[FileText], tested: Mapping[str, Procedure], where: str, hint: str
) -> dict[str, Prediction]:
    references = {name: tuple(step.text for step in each.steps) for name, each in tested.items()}
    texts = known_by_label(file, texts, references)
    names = require_ids(file, texts)
    require_each_once(file, names, tested, where, hint)
    refuse_own_references(file, [(text, [references[str(text.id)]]) for text in texts])
    check_form(file, ["\n".join(text.steps) for text in texts], list(map("\n".join, references.values())))
    return {
        name: Prediction(name, text.steps or None, _tree(file, text))
        for name, text in zip(names, texts, strict=True)
    }


def _tree(file: Location, text: FileText) -> dict[str, Any] | None:
    if (tree := (text.record or {}).get("tree")) is None:
        return None
    links = {key: tree.get(key) for key in ("materials", "steps")} if isinstance(tree, dict) else {}
    lists = [links.get("steps"), links.get("materials") or []]
    if not all(
        isinstance(each, list) and all(type(link) in (int, type(None)) for link in each) for each in lists
    ):
        raise InputError(
            f'{file}, {text.place}: "tree" needs lists of step numbers, as in a corpus. Mend or remove it.'
        )
    return links


def _about_steps(
    files: Sequence[Location], matched: Sequence[Mapping[str, Prediction]], tested: Mapping[str, Procedure]
) -> list[str]:
    notes = []
    for file, predictions in zip(files, matched, strict=True):
        same = sum(
            letters(each.steps or ()) == letters(step.text for step in tested[name].steps)
            for name, each in predictions.items()
        )
        if 2 * same > len(tested):
            notes.append(
                f"In {file.name}, {same:,} of {len(tested):,} texts are the references word for word, so its "
                "scores say nothing of a system. Check that the file holds what the system wrote."
            )
        if uneven := [
            name for name, each in predictions.items() if len(each.steps or ()) != len(tested[name].steps)
        ]:
            notes.append(
                f"In {file.name}, the number of steps is not the corpus's for "
                f"{count(len(uneven), 'procedure')}, such as {uneven[0]!r}. Scores of words read the whole "
                "text. `meaning` and `grounding` go by position."
            )
    return notes
