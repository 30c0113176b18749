"""Brings the files of a workspace of Stepweave 0.1 or 0.2 up to date. It only adds files.

They get their checksums. A trial whose key was made in another way than today's gets an alias, by which the
planner finds it: those keys named the installed libraries, and in 0.1 the test split's languages too. All
of this can be killed and repeated.
"""

import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import cache, partial
from typing import Any

from pydantic import TypeAdapter

from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.evaluation.formulas import RANKS
from stepweave.features.embedding_models import EmbeddingModel
from stepweave.features.embeddings import StoredEmbeddings
from stepweave.features.encoders import published_resizing
from stepweave.features.shards import Prepared
from stepweave.features.snapshot import read_part
from stepweave.features.sources import SYNTHETIC_FILES
from stepweave.keys import at_first_versions
from stepweave.plugins import PLUGIN_METRICS, use_plugins
from stepweave.settings.schedules import last_stage
from stepweave.settings.schema import Settings
from stepweave.storage import Location, location_of
from stepweave.storage.integrity import add_checksums, readable, safetensors_header
from stepweave.training.trial import Trial, epoch_kept_by_0_1
from stepweave.training.trial_keys import add_alias, alias_of, training_key
from stepweave.workspace import Workspace
from stepweave_models.config import GENERATORS

_KEY, _SHARD = "[0-9a-f]{24}", r"\d{5,}"
_MODEL_FILES = r"[^./][^/]*\.(json|jinja|model)|merges\.txt|model[^/]*\.safetensors"
# What those releases wrote, by folder. Any other file is the user's.
_OWN = {
    "corpora": rf"[0-9a-f]{{8}}/kitchen-\d+/({SYNTHETIC_FILES.pattern})",
    "snapshots|predictions": rf"{_KEY}\.jsonl",
    "findings|chat_formats|floors|scores|searches": rf"{_KEY}\.json",
    "logs": r"\d{8}-\d{6}-[0-9a-f]{4}/ray\.log",
    "judgments": rf"{_KEY}/(round|{_KEY}-\d+)\.json",
    "plugins": rf"{_KEY}\.py",
    "taggers": _KEY,
    "uploads": rf"corpora/{_KEY}/[^/]+/snapshot\.json",
    "photos|embeddings": rf"{_KEY}/{_KEY}\.parquet",
    "language_models|embedding_models": rf"{_KEY}/({_MODEL_FILES})",
    "generated": rf"{_KEY}/(parts/)?{_KEY}\.jsonl",
    "prepared": rf"{_KEY}/((manifest|vocabulary|floors/(val|test)-{_SHARD})\.json"
    rf"|(train|val|test)/{_SHARD}\.parquet"
    rf"|fitted/{_KEY}/((words|phases|joint|examples)\.safetensors|joint\.json))",
    "trials": rf"{_KEY}/((trained|timing|pruned/{_KEY})\.json|(model|epochs/{_SHARD})\.safetensors"
    rf"|predictions/{_KEY}/(val|test)(_swapped|_hide_\d+)?\.jsonl)",
}
_OLD_TRIAL_FORMAT = 2
_UNREADABLE = (InputError, FileNotFoundError, ValueError, KeyError, TypeError)


def migrate_files(workspace: Workspace, served: Iterable[Mapping[str, Any]] = ()) -> None:
    """`served` are the runs' trial.json files that a tracking server holds, and the workspace does not."""
    for names, pattern in _OWN.items():
        for name in names.split("|"):
            add_checksums(workspace.root / name, partial(_matches, pattern))

    folders = {each.name: each for each in workspace.trials.children() if re.fullmatch(_KEY, each.name)}
    checked = zip(folders, workspace.trials.map(_kept_too_early, folders.values()), strict=True)
    # 0.2 trained such a trial again under this key. The old one stays where it is, for the runs that list it.
    retrained = {key: digest(key, "last stage") for key, is_too_early in checked if is_too_early}
    aliases = dict(retrained)
    for today, stored in _todays_keys(workspace, [*_old_trials(workspace), *served]):
        found, usable = aliases.get(today, today), retrained.get(stored, stored)
        if not _is_trained(workspace, found) and _is_trained(workspace, usable):
            aliases[today] = usable
    for key, stored in aliases.items():
        if alias_of(workspace, key) is None:
            add_alias(workspace, key, stored)
    if due := sum(not _is_trained(workspace, key) for key in retrained.values()):
        logging.getLogger("stepweave").warning(
            "In %d of this workspace's trials, Stepweave 0.1 kept an epoch from before the last infill "
            "stage. A job that needs them trains them again.",
            due,
        )


def read_old_trial(document: Mapping[str, Any], workspace: Workspace) -> Trial:
    """From the trial.json of an MLflow run. It keeps its keys, and none of its plugins is run."""
    stored = readable(document, _OLD_TRIAL_FORMAT, "A run's trial.json")["trial"]
    upgraded = {"version": 3, "plugins": [], **stored, "prepared": _upgraded(stored["prepared"])}
    return Trial.from_json(upgraded, workspace)


def _upgraded(prepared: Mapping[str, Any]) -> dict[str, Any]:
    if encoder := prepared["encoder"]:
        resizing = published_resizing(encoder["name"], encoder.get("as_timm", False))
        encoder = encoder | {"resizing": resizing and asdict(resizing)}
    source = prepared.get("trained_on")
    added_later = {"has_long_steps": False, "tower": None}
    return added_later | dict(prepared) | {"encoder": encoder, "trained_on": source and _upgraded(source)}


def _matches(pattern: str, parts: tuple[str, ...]) -> bool:
    return re.fullmatch(pattern, "/".join(parts)) is not None


def _is_trained(workspace: Workspace, key: str) -> bool:
    return (workspace.trials / key / "trained.json").exists()


def _kept_too_early(folder: Location) -> bool:
    """0.1 kept the best epoch of any stage of an infill schedule, and did not store its number."""
    with suppress(*_UNREADABLE):
        stored = (folder / "trained.json").read_json()
        settings = stored["settings"]
        first = last_stage(Settings(infill=settings["infill"], epochs=settings["epochs"]))
        history = stored["history"]
        return "kept_epoch" not in stored and epoch_kept_by_0_1(history) < first <= len(history)
    for checkpoint in reversed((folder / "epochs").children()):
        with suppress(*_UNREADABLE), checkpoint.open() as stream:
            stored = json.loads(safetensors_header(stream)[1]["__metadata__"]["stepweave"])
            # A checkpoint has no settings, so the stage that it is in may be the last one.
            since = stored["history"][epoch_kept_by_0_1(stored["history"]) - 1 :]
            return "kept_epoch" not in stored and len({row["hidden"] for row in since}) > 1
    return False


def _old_trials(workspace: Workspace) -> Iterator[Mapping[str, Any]]:
    for run in workspace.artifacts.children():
        with suppress(*_UNREADABLE, NotADirectoryError):
            yield (run / "artifacts/trial.json").read_json()


def _todays_keys(workspace: Workspace, documents: Iterable[Mapping[str, Any]]) -> list[tuple[str, str]]:
    """Of each finished trial, with the key that it is stored under. An unreadable one keeps only that."""
    trials: dict[str, Trial] = {}
    for document in documents:
        with suppress(*_UNREADABLE):
            trial = read_old_trial(document, workspace)
            # The run of `evaluate` has the same key, but may have another corpus, or more plugins.
            if not trial.prepared.trained_on:
                known = trials.get(trial.key, trial)
                trials[trial.key] = min(known, trial, key=lambda each: len(each.plugins))
    pairs = []
    for key, trial in sorted(trials.items()):
        with suppress(*_UNREADABLE), at_first_versions():
            pairs.append((_todays_key(trial), key))
    return pairs


def _todays_key(trial: Trial) -> str:
    prepared, workspace = trial.prepared, trial.prepared.workspace
    # Those that it was trained with: `evaluate` stores its own way to decode, on which `select` depends.
    settings = TypeAdapter(Settings).validate_python(trial.read_record()["settings"])
    method = prepared.method_for(_fitted_languages(prepared))
    if method == prepared.method and settings.select == "loss" and trial.plugins:
        return trial.key  # nothing in it has changed, so no plugin needs to run
    if settings.tagger and settings.select != "loss":
        # The workspace may have moved, and a tagger that is not named by its content may have changed.
        settings = replace(settings, tagger=str(workspace.tagger(location_of(settings.tagger).name)))
    if settings.select in RANKS:
        trial = replace(trial, embeddings=_only_embeddings(workspace, settings.select))
    with _plugins_of(trial):
        return training_key(replace(trial, settings=settings, prepared=replace(prepared, method=method)))


@contextmanager
def _plugins_of(trial: Trial) -> Iterator[None]:
    """The job that opened the workspace may have loaded its own."""
    generators, metrics = dict(GENERATORS), dict(PLUGIN_METRICS)
    try:
        use_plugins([], only=True)
        trial.use_plugins()
        yield
    finally:
        use_plugins([], only=True)
        GENERATORS.update(generators)
        PLUGIN_METRICS.update(metrics)


def _fitted_languages(prepared: Prepared) -> set[str | None]:
    """0.1 did not store them by split."""
    splits = [prepared.snapshot.splits[name] for name in ("train", "val")]
    if stored := {language for split in splits for language in split.languages}:
        return stored
    parts = (part for split in splits for part in split.parts)
    return {language for part in parts for language in _languages_in(prepared.workspace, part)}


@cache
def _languages_in(workspace: Workspace, part: str) -> set[str | None]:
    return {entry.procedure.language for entry in read_part(workspace, part)}


@cache
def _only_embeddings(workspace: Workspace, metric: str) -> tuple[StoredEmbeddings]:
    """No trial names the model of its `select`, but scores do. With several, this raises ValueError."""
    signatures = set()
    for file in (workspace.root / "scores").children():
        with suppress(*_UNREADABLE):
            signatures.add(file.read_json()["signatures"][metric].partition("|")[0].removeprefix("model:"))
    [signature] = signatures
    return (StoredEmbeddings(EmbeddingModel(metric, "", "", (), signature), workspace.root),)
