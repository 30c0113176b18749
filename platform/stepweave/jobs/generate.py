"""The `generate` job: a trained model writes every procedure of a corpus, which needs no text."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from itertools import chain

from stepweave.cluster.connection import Cluster
from stepweave.cluster.placement import gpus_per_worker, trials_at_once
from stepweave.cluster.spreading import spread_over_actors
from stepweave.digests import digest, digest_bytes
from stepweave.evaluation.predictions import Prediction, read_predictions, write_predictions
from stepweave.features.language_models import content_of
from stepweave.features.snapshot import read_part
from stepweave.features.sources import read_corpus
from stepweave.features.tower import Tower
from stepweave.inference.engine import PartWriter
from stepweave.inference.model_files import ModelFiles
from stepweave.jobs.loading import find_origin
from stepweave.jobs.result import JobResult, announce
from stepweave.keys import generation_key
from stepweave.progress import Progress
from stepweave.reports.descriptions import describe_figures
from stepweave.runs.records import prefixed
from stepweave.served.answers import in_words, require_a_whole_one, tally
from stepweave.served.writing import EMPTY_STEPS, ServedWriter, require_photos, shown_of
from stepweave.settings.defaults import fits_search, has_tower
from stepweave.settings.job import Job
from stepweave.settings.schema import Settings
from stepweave.storage import Location
from stepweave.storage.integrity import is_whole
from stepweave.studies.publishing import job_draft
from stepweave.tracking.tracker import Tracker
from stepweave.workspace import Workspace


def generate(job: Job, workspace: Workspace, cluster: Cluster, progress: Progress) -> JobResult:
    origin = find_origin(str(job.options.run), job.options.workspace)
    settings = origin.settings_with({"workers": 1, "cpus": 1, "gpus": None} | job.given)
    workspace.create()
    snapshot = read_corpus(str(job.options.corpus), workspace, progress, needs_text=False, needs_splits=False)
    if origin.served:
        require_photos(snapshot)
    is_synthetic = origin.description.synthetic and not origin.served
    notes = ["The model learned from a synthetic corpus."] * is_synthetic + origin.about_fit(settings)
    announce(notes)
    method, parts = _method(origin, settings), [*chain(*(split.parts for split in snapshot.splits.values()))]
    whole, counts = workspace.generated(method) / f"{digest(parts)}.jsonl", {}

    with Tracker(workspace) as tracker, cluster:
        params = {"run": origin.description.run_id, "corpus": snapshot.corpus.name, **job.given}
        run = tracker.open(job_draft(job, digest(method, parts), "generation", snapshot.summary(), params))
        entries, at_once = snapshot.in_corpus_order(workspace), job.options.max_parallel
        if origin.served:
            asker, shown = ServedWriter.of(origin.served), [[shown_of(snapshot, each)] for each in entries]
            written = [each for [each] in asker.write_all(shown, snapshot, cluster, progress, at_once)]
            receipts = {key: receipt for _, own in written for key, receipt in own.items()}
            require_a_whole_one(receipts, asker.answers)
            notes.append(in_words(counts := tally(receipts.values()), asker.answers.model, EMPTY_STEPS))
            announce(notes[-1:])
            write_predictions(whole, (prediction for prediction, _ in written))
        else:
            writer = PartWriter(origin, settings, snapshot, workspace)
            in_parts = _write(writer, parts, whole.parent, cluster, progress, at_once)
            by_id = {each.id: each for each in in_parts}
            write_predictions(whole, (by_id[each.procedure.id] for each in entries))
        stored = {f"predictions/{whole.name}": workspace.path_of(whole)}
        run = replace(run, status="finished", files=stored, figures=prefixed("answers", dict(counts)))
        tracker.close(replace(run, description=describe_figures({"procedures": snapshot.size})))
    document = {"run_id": run.run_id, "procedures": snapshot.size, "predictions": str(whole), "notes": notes}
    return JobResult(document | ({"answers": counts} if counts else {}))


def _method(origin: ModelFiles, settings: Settings) -> str:
    model = origin.served.key if origin.served else digest_bytes(origin.model_file.read_bytes())
    tower = None
    if origin.language_model and has_tower(settings):  # a zero-shot model's own file holds no weights
        tower = Tower.of(settings, content_of(origin.language_model.children())).key
    fit = fits_search(settings) and asdict(origin.description.search_fit)
    return generation_key(model, settings, tower, fit)


def _write(
    writer: PartWriter,
    parts: Sequence[str],
    folder: Location,
    cluster: Cluster,
    progress: Progress,
    at_once: int | None,
) -> Iterable[Prediction]:
    """Only the parts that an earlier job has not written."""
    files = {part: folder / "parts" / f"{part}.jsonl" for part in parts}
    sizes = {part: len(read_part(writer.workspace, part)) for part in parts}
    if calls := [(part, file) for part, file in files.items() if not is_whole(file, rows=sizes[part])]:
        nodes = cluster.connect()
        cluster.require_shared(writer.snapshot.photo_folder, "corpus")
        cluster.require_shared(writer.files.model_file, "run")
        progress.begin("Writing")
        actors = min(trials_at_once(writer.settings, nodes), at_once or len(calls))
        list(spread_over_actors(writer, calls, progress, actors, gpus_per_worker(writer.settings, nodes)))
    return chain(*map(read_predictions, files.values()))
