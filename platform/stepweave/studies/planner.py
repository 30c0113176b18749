"""One setting meets the corpus here, and becomes a checked trial, before Ray starts."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, TypeVar

from stepweave.addresses import named_server
from stepweave.corpus.records import RULES, SPLITS
from stepweave.errors import InputError
from stepweave.evaluation.entities.crf import load_tagger
from stepweave.evaluation.formulas import RANKS
from stepweave.evaluation.scoring import ScoreOptions, unavailable
from stepweave.features.embeddings import StoredEmbeddings
from stepweave.features.encoders import find_encoder
from stepweave.features.fair_splits import with_fair_splits
from stepweave.features.folds import split_into_folds
from stepweave.features.language_models import (
    fetch_language_model,
    fetch_vision_language_model,
    vision_language_config,
)
from stepweave.features.messages import shot_places
from stepweave.features.shards import Prepared
from stepweave.features.snapshot import Snapshot, Split
from stepweave.features.sources import SYNTHETIC, read_corpus
from stepweave.features.tower import Tower
from stepweave.plugins import load_plugin, use_plugins
from stepweave.progress import Progress
from stepweave.served.writing import require_photos
from stepweave.settings.defaults import (
    asks_in_chat,
    has_tower,
    has_tree,
    is_served,
    language_model,
    resolve,
    without,
    writes_text,
)
from stepweave.settings.schema import Options, Settings
from stepweave.storage import parse_location
from stepweave.storage.integrity import is_whole, write_checked
from stepweave.studies.memory import Hardware, require_fit
from stepweave.training.trial import Trial
from stepweave.training.trial_keys import keyed
from stepweave.workspace import Workspace

T = TypeVar("T")


class Planner:
    """Turns the keys that a user gave into a trial on one corpus."""

    def __init__(self, options: Options, workspace: Workspace, progress: Progress) -> None:
        self.workspace, self._options, corpus = workspace, options, str(options.corpus)
        workspace.create()
        self._plugins = keep_plugins(options.plugins, workspace)
        use_plugins(map(workspace.plugin, self._plugins))  # the keys follow these, even after an edit
        self.snapshot = read_corpus(corpus, workspace, progress, needs_splits=not options.folds)
        if not options.folds:
            whole, self.snapshot = (
                self.snapshot,
                with_fair_splits(
                    self.snapshot, workspace, options.allow_leaks, needs_photos=not options.predictions
                ),
            )
            if options.predictions and (lost := whole.size - self.snapshot.size):
                self.snapshot.shared = (
                    f"The splits leak: {lost:,} train or val procedures share a group, text or a photo with "
                    "a held-out one. The floors leave them out, but the system may have trained on them."
                )
        self._default_encoder = "pixels" if corpus.startswith(SYNTHETIC) else "siglip"
        self._found: dict[tuple[Any, ...], Any] = {}

    @staticmethod
    def for_each_fold(options: Options, workspace: Workspace, progress: Progress) -> list["Planner"]:
        whole = Planner(options, workspace, progress)
        if not options.folds:
            return [whole]
        planners = []
        for snapshot in split_into_folds(whole.snapshot, options.folds, workspace, options.allow_leaks):
            planners.append(copy(whole))  # they share what they have found, such as the encoder
            planners[-1].snapshot = snapshot
        return planners

    def trial(self, given: Mapping[str, Any]) -> Trial:
        settings = self._for_photos(resolve(given))
        if has_tower(settings):
            hardware = self._once(Hardware.of, settings.gpus)
            if hardware.has_bf16 and "precision" not in given:
                settings = replace(settings, precision="bf16")
            config, must_download = self._once(vision_language_config, language_model(settings))
            if must_download:
                require_fit(config, settings, hardware, self.snapshot)
        settings = replace(settings, tagger=self._once(absolute, settings.tagger))
        prepared = self._once(
            self._prepared,
            self.snapshot.fold,
            *(settings.encoder, settings.weights, settings.precision),
            *(settings.tokenizer, settings.min_count or 1, *self._pretrained(settings)),
        )
        kinds = {name: tree_kinds(self.snapshot, name, settings.trees) for name in SPLITS}
        train = self.snapshot.splits["train"]
        labels = _labels(sum(train.trees[kind] for kind in kinds["train"]), settings.labeled_ratio or 0)
        trial = Trial(
            _for_trees(settings, train, kinds["train"], labels), prepared, kinds, labels, self._plugins
        )
        if is_served(settings):
            if not settings.model_args["name"]:
                raise InputError("model=api needs model_args.name=…, the model's name on the server.")
            require_photos(self.snapshot)
            trial = replace(trial, server=named_server())
        _check(trial)
        if asks_in_chat(settings):
            self._once(self._require_shots, self.snapshot.fold, int(settings.model_args["shots"]))
        embeddings = self._once(
            find_embeddings, self._options, self.workspace, self.snapshot.synthetic, settings.select
        )
        trial = replace(trial, embeddings=embeddings)
        require_pictures(trial)
        self._once(
            _check_scoring,
            trial.score_options("val", (settings.select,) if settings.select != "loss" else ()),
        )
        trial = keyed(trial)
        if has_tower(settings) and not trial.is_predicted:
            require_fit(config, settings, hardware, self.snapshot)
        return trial

    def _require_shots(self, _fold: object, count: int) -> None:
        shot_places(self.snapshot, self.workspace, count)

    def _for_photos(self, settings: Settings) -> Settings:
        if not self.snapshot.images:
            return without(settings, "encoder", "weights")
        usual = self._default_encoder
        if usual == "siglip" and settings.weights != "hub":  # torchvision and state dicts go with the ResNets
            usual = "resnet50"
        settings = replace(settings, encoder=settings.encoder or usual)
        return without(settings, "weights") if settings.encoder == "pixels" else settings

    def _prepared(
        self,
        _fold: object,
        name: str | None,
        weights: str,
        precision: str,
        tokenizer: str,
        min_count: int,
        lm: str | None,
        tower: Tower | None,
    ) -> Prepared:
        encoder = self._once(find_encoder, name, weights, precision) if name else None
        return Prepared.plan(self.workspace, self.snapshot, encoder, tokenizer, min_count, lm, tower)

    def _pretrained(self, settings: Settings) -> tuple[str | None, Tower | None]:
        """The digest of the generator's language model, and its vision tower."""
        if not (name := language_model(settings)):
            return None, None
        if not has_tower(settings):
            return self._once(fetch_language_model, name, self.workspace), None
        key = self._once(fetch_vision_language_model, name, self.workspace)
        return key, Tower.of(settings, key)

    def _once(self, find: Callable[..., T], *arguments: Any) -> T:
        """For this job alone: by the next, a file may have changed."""
        if (call := (find.__name__, *arguments)) not in self._found:
            self._found[call] = find(*arguments)
        found: T = self._found[call]
        return found


def keep_plugins(files: Sequence[str], workspace: Workspace) -> tuple[str, ...]:
    """Copies them into the workspace, where the workers and later commands find them by content."""
    plugins = [load_plugin(parse_location(file)) for file in files]
    for plugin in plugins:
        if not is_whole(workspace.plugin(plugin.key), content=plugin.digest):
            write_checked(workspace.plugin(plugin.key), plugin.source)
    return tuple(plugin.key for plugin in plugins)


def find_embeddings(
    options: Options, workspace: Workspace, is_synthetic: bool, select: str = ""
) -> tuple[StoredEmbeddings, ...]:
    """Real text can say one thing in many ways, so there `meaning` needs no asking for."""
    asked = {*options.metrics, select}
    if options.meaning_model is None and "meaning" in asked:
        raise InputError("meaning is asked for, but meaning_model is null. Leave one of them out.")
    if options.meaning_model and not is_synthetic:
        asked.add("meaning")
    wanted = [each for each in RANKS if each in asked]
    return tuple(StoredEmbeddings.find(each, getattr(options, f"{each}_model"), workspace) for each in wanted)


def require_pictures(trial: Trial) -> None:
    snapshot = trial.prepared.snapshot
    if not snapshot.images and any(each.model.metric == "grounding" for each in trial.embeddings):
        raise InputError(
            f"grounding needs pictures, and no step of {snapshot.corpus} has an image. Leave it out."
        )


def require_whole_units(trials: Sequence[Trial]) -> None:
    """With folds=domain a group may be tested in parts, and then it has no one text to score."""
    if not any(trial.settings.score_by == "group" for trial in trials):
        return
    by_fold = {trial.fold: trial for trial in trials}.values()
    tested = [{each.group for each in trial.truths("test") if each.group} for trial in by_fold]
    if sum(map(len, tested)) > len(set().union(*tested)):
        raise InputError("score_by is group, but a group spans two domains. Give folds a number.")


def absolute(path: str | None) -> str | None:
    """A worker's current folder is not the user's."""
    return path and str(parse_location(path))


def tree_kinds(snapshot: Snapshot, split: str, wanted: str | None) -> tuple[str, ...]:
    there = snapshot.splits[split].trees.keys()
    if wanted is None:
        # Folds are pooled, so one of them must not fall back on derived trees by itself.
        alike = snapshot.splits.values() if snapshot.fold is not None else [snapshot.splits[split]]
        has_others = any(each.trees.keys() - {RULES} for each in alike)
        return tuple(sorted(there - {RULES} if has_others else there))
    return tuple(sorted(kind for kind in there if wanted in (kind, "any")))


def _labels(trees: int, ratio: float) -> int:
    """Rounded to the nearest, but a ratio above 0 keeps at least one tree."""
    return max(int(ratio * trees + 0.5), int(ratio > 0 and trees > 0))


def _for_trees(settings: Settings, train: Split, kinds: Sequence[str], labels: int) -> Settings:
    if not kinds:
        return without(settings, "labeled_ratio")
    # Both VAEs apply only to procedures without a tree (Nishimura et al., section V-B).
    return without(settings, "lambda_t2i", "lambda_s2i") if labels == train.size else settings


def _check(trial: Trial) -> None:
    settings, snapshot = trial.settings, trial.prepared.snapshot
    if settings.workers > (size := snapshot.splits["train"].size):
        raise InputError(f"workers is {settings.workers}, with {size} procedures to train on. Lower workers.")
    if settings.trees in ("person", "rules") and not any(trial.tree_kinds.values()):
        there = ", ".join(sorted({kind for split in snapshot.splits.values() for kind in split.trees}))
        raise InputError(
            f'trees is {settings.trees}, but no tree of {snapshot.corpus} has "by": "{settings.trees}" '
            f"(there are: {there}). Rules never replace a tree that is given. Leave trees out."
        )
    if not writes_text(settings) and not trial.labels:
        raise InputError(
            f"model={settings.model} learns from trees alone, and no training procedure keeps one. Give a "
            "labeled_ratio above 0, or list other models, as in 'space.model=[glac,ssid]'."
        )
    selects_by_tree = settings.select.startswith("tree_") or not writes_text(settings)
    if has_tree(settings) and selects_by_tree and not trial.tree_kinds["val"]:
        raise InputError(
            f"model={settings.model} with select={settings.select} picks its epoch by the validation trees, "
            f"and {snapshot.corpus} has none. Give some validation procedures a tree."
        )


def _check_scoring(options: ScoreOptions) -> None:
    if options.tagger:
        load_tagger(options.tagger)
    for metric, reason in unavailable(options).items():
        raise InputError(f"select is {metric}, which cannot be computed: {reason}")
