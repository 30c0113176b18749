"""The `generate` job: a trained model writes every procedure of a corpus, which needs no text."""

from dataclasses import asdict, replace
from itertools import chain

from stepweave.cluster.connection import Cluster
from stepweave.cluster.placement import gpus_per_worker, trials_at_once
from stepweave.cluster.spreading import spread_over_actors
from stepweave.digests import digest, digest_bytes
from stepweave.evaluation.predictions import read_predictions, write_predictions
from stepweave.features.language_models import content_of
from stepweave.features.snapshot import read_part
from stepweave.features.sources import read_corpus
from stepweave.features.tower import Tower
from stepweave.inference.batches import PartWriter
from stepweave.jobs.loading import find_origin
from stepweave.jobs.result import JobResult, announce
from stepweave.keys import generation_key
from stepweave.progress import Progress
from stepweave.reports.descriptions import describe_figures
from stepweave.settings.defaults import fits_search, has_tower
from stepweave.settings.job import Job
from stepweave.storage.integrity import is_whole
from stepweave.studies.publishing import job_draft
from stepweave.tracking.tracker import Tracker
from stepweave.workspace import Workspace


def generate(job: Job, workspace: Workspace, cluster: Cluster, progress: Progress) -> JobResult:
    origin = find_origin(str(job.options.run), job.options.workspace)
    settings = origin.settings_with({"workers": 1, "cpus": 1, "gpus": None} | job.given)
    workspace.create()
    snapshot = read_corpus(str(job.options.corpus), workspace, progress, needs_text=False, needs_splits=False)
    notes = ["The model learned from a synthetic corpus."] if origin.description.synthetic else []
    announce(notes := notes + origin.about_fit(settings))

    model = digest_bytes(origin.model_file.read_bytes())
    tower = None
    if origin.language_model and has_tower(settings):  # a zero-shot model's own file holds no weights
        tower = Tower.of(settings, content_of(origin.language_model.children())).key
    method = generation_key(
        model, settings, tower, fits_search(settings) and asdict(origin.description.search_fit)
    )
    parts = [*chain(*(split.parts for split in snapshot.splits.values()))]
    files = {part: workspace.generated(method) / "parts" / f"{part}.jsonl" for part in parts}
    whole = workspace.generated(method) / f"{digest(parts)}.jsonl"

    with Tracker(workspace) as tracker, cluster:
        params = {"run": origin.description.run_id, "corpus": snapshot.corpus.name, **job.given}
        run = tracker.open(job_draft(job, digest(method, parts), "generation", snapshot.summary(), params))
        sizes = {part: len(read_part(workspace, part)) for part in parts}
        if calls := [(part, file) for part, file in files.items() if not is_whole(file, rows=sizes[part])]:
            nodes = cluster.connect()
            cluster.require_shared(snapshot.photo_folder, "corpus")
            cluster.require_shared(origin.model_file, "run")
            progress.begin("Writing")
            actors = min(trials_at_once(settings, nodes), job.options.max_parallel or len(calls))
            writer = PartWriter(origin, settings, snapshot, workspace)
            list(spread_over_actors(writer, calls, progress, actors, gpus_per_worker(settings, nodes)))
        lines = {
            entry.procedure.id: entry.procedure.line for part in parts for entry in read_part(workspace, part)
        }
        predictions = chain(*map(read_predictions, files.values()))
        write_predictions(whole, sorted(predictions, key=lambda each: lines[each.id]))
        stored = {f"predictions/{whole.name}": workspace.path_of(whole)}
        description = describe_figures({"procedures": len(lines)})
        tracker.close(replace(run, status="finished", files=stored, description=description))
    return JobResult(
        {"run_id": run.run_id, "procedures": len(lines), "predictions": str(whole), "notes": notes}
    )
