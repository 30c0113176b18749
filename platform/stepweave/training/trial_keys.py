"""The keys of a trial: of its weights, its predictions and its scores. keys.py has the stages' versions."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from stepweave.corpus.limits import STEP_WORDS
from stepweave.corpus.records import RULES
from stepweave.digests import digest
from stepweave.evaluation.scoring import fingerprint, selection_fingerprint
from stepweave.keys import counted_arguments, counted_search, counted_settings, stage_code
from stepweave.settings.defaults import RERANK, has_tree, reads_titles, samples, writes_text
from stepweave.settings.job import Job
from stepweave.settings.schedules import hidden_by_epoch
from stepweave.settings.schema import PLACEMENT_KEYS, Options
from stepweave.settings.space import space_to_json
from stepweave.storage import Location
from stepweave.training.trial import Trial
from stepweave.workspace import Workspace
from stepweave_models.config import GENERATORS, PHRASES

_SHAPE_OF_A_PROMPT = {"model", "epochs", "use_materials", "max_steps", "precision", "select"}


def keyed(trial: Trial) -> Trial:
    """With its keys. A trial that an earlier release stored under another key keeps that one."""
    key = training_key(trial)
    stored = alias_of(trial.prepared.workspace, key)
    return replace(trial, key=stored or key, decoding_key=decoding_key(trial))


def alias_of(workspace: Workspace, key: str) -> str | None:
    """The folder in trials/ that stands for this key, if the migration has named one."""
    found = _aliases(workspace).children(prefix=f"{key}.")
    return found[0].name.removeprefix(f"{key}.") if found else None


def add_alias(workspace: Workspace, key: str, stored: str) -> None:
    """The file's name says all, so that it has no content to damage."""
    (_aliases(workspace) / f"{key}.{stored}").write_bytes(b"")


def _aliases(workspace: Workspace) -> Location:
    return workspace.root / "aliases"


def training_key(trial: Trial) -> str:
    """All that decides the weights. Nothing of the test split is in it."""
    settings, snapshot = trial.settings, trial.prepared.snapshot
    trains = {each.name for each in fields(settings) if each.metadata["trains"]}
    if not settings.epochs:  # nothing is learned, so that all seeds are one trial
        trains &= _SHAPE_OF_A_PROMPT
    # Word vectors are fitted on the materials too, whichever part of the model needs them.
    read = ["steps", "materials"] if trial.needs or settings.use_materials else ["steps"]
    stages = ["training", "fitted"] if trial.needs else ["training"]
    named = GENERATORS[settings.model].language_model
    parts: list[object] = [
        {name: value for name, value in counted_settings(settings).items() if name in trains},
        # A plugin's implementation is named by its content, and a language model is in the shards' method.
        GENERATORS[settings.model].implementation,
        counted_arguments(settings) | ({named: None} if named else {}),
        hidden_by_epoch(settings),
        trial.prepared.method,
        snapshot.content("train", read),
        snapshot.content("val", read),
        stage_code("training", *stages, generator=settings.model),
    ]
    if trial.server:
        parts += [trial.server, settings.model_args, PHRASES]
    if reads_titles(settings):
        parts += [snapshot.titles("train", "val")]
    if "photo_words" in trial.needs:  # its predictions in training leave out a procedure's group
        parts += [snapshot.content("train", ["references"])]
    if trial.labels:
        parts += [trial.labels, _trees(trial, "train")]
    if has_tree(settings) and not writes_text(settings):
        parts += [_trees(trial, "val")]
    if settings.select != "loss":  # a score picks the epoch, so decoding and scoring shape the weights too
        parts += [
            counted_search(settings),
            stage_code("selection", "decoding"),
            _scoring_key(trial, "val", selection_fingerprint(trial.score_options("val", (settings.select,)))),
        ]
    return digest(parts)


def decoding_key(trial: Trial) -> str:
    """All but the weights that decides the predictions."""
    settings = trial.settings
    read = ["steps", "materials"] if settings.use_materials else ["steps"]
    inputs = [trial.prepared.snapshot.content(split, read) for split in ("val", "test")]
    if reads_titles(settings):
        inputs.append(trial.prepared.snapshot.titles("val", "test"))
    # The generator's version too: `evaluate` may run it on weights that an earlier version trained.
    limit = [STEP_WORDS] if trial.prepared.has_long_steps else []
    stages = ["decoding", "fitted"] if settings.decoding == RERANK else ["decoding"]
    seed = [{"seed": settings.seed}] if samples(settings) else []  # a zero-shot model's key lacks it
    code = stage_code("decoding", *stages, generator=settings.model)
    return digest(counted_search(settings), inputs, code, *limit, *seed)


def scoring_key(trial: Trial, split: str, metrics: tuple[str, ...] | None = None) -> str:
    """All but the predictions that decides a split's scores."""
    options = fingerprint(trial.score_options(split, metrics), trial.prepared.snapshot.languages)
    return _scoring_key(trial, split, options)


def _scoring_key(trial: Trial, split: str, options: str) -> str:
    snapshot = trial.prepared.snapshot
    content = [snapshot.content(split), snapshot.splits["train"].facets["materials"]]
    return digest(options, content, _trees(trial, split), stage_code("scoring", "scoring"))


def result_key(trial: Trial) -> str:
    """All that decides the scores. MLflow has one run for each of these."""
    # A run gains `meaning` and `grounding` when a job asks for them. By another model, they need another run.
    models = [each.model for each in trial.embeddings]
    others = [model.key for model in models if model.name != getattr(Options, f"{model.metric}_model")]
    return digest(
        trial.key, trial.decoding_key, scoring_key(trial, "val"), scoring_key(trial, "test"), *others
    )


def study_key(job: Job, trials: Sequence[Trial]) -> str:
    """The same study has the same run in MLflow, however often and wherever it is started."""
    space = {f"space.{key}": each for key, each in space_to_json(job.space).items()}
    return digest(job.name, study_options(job) | {"corpus": None}, space, list(map(result_key, trials)))


def study_options(job: Job) -> dict[str, Any]:
    return {
        name: value
        for name, value in counted_settings(job.options).items()
        if name not in (*PLACEMENT_KEYS, "name", "reference")
    }


def _trees(trial: Trial, split: str) -> list[object]:
    """Derived trees follow from the materials, the text and the rules."""
    kinds, content = trial.tree_kinds[split], trial.prepared.snapshot.content
    derived = (
        [content(split, ["materials"]), stage_code("tree_rules", "tree_rules")] if RULES in kinds else []
    )
    return [kinds, content(split, ["trees"]), *derived]
