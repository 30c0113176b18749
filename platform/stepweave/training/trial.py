"""One model to train on one corpus, and the files that it leaves in the workspace."""

import platform
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from stepweave.corpus.records import RULES, UNSTATED, Procedure
from stepweave.digests import source_digest
from stepweave.evaluation.ranks import Photo
from stepweave.evaluation.scores import Scores
from stepweave.evaluation.scoring import ScoreOptions
from stepweave.features.embeddings import StoredEmbeddings
from stepweave.features.shards import Prepared
from stepweave.plugins import use_plugins
from stepweave.settings.defaults import fits_search, minimises
from stepweave.settings.schedules import last_stage
from stepweave.settings.schema import Settings
from stepweave.settings.values import Value
from stepweave.storage import Location
from stepweave.storage.integrity import (
    is_whole,
    read_checked_json,
    readable,
    remove_checked,
    require_content,
    write_checked_json,
)
from stepweave.workspace import Workspace
from stepweave_models.config import needs

_FORMAT = 1  # of trained.json and search.json
_TRIAL_FORMAT = 3  # 1 and 2 were files of MLflow's runs, which the migration reads
_SETTINGS = TypeAdapter(Settings)
Params = dict[str, Value]
History = list[dict[str, float]]  # a row per epoch. A zero-shot model has one, for epoch 0.


@dataclass(frozen=True)
class View:
    """A split as the model gets to see it."""

    split: str
    hidden: int | None = None  # the position of the photo to hide
    swapped: bool = False  # the photos are those of other procedures

    @property
    def name(self) -> str:
        if self.swapped:
            return f"{self.split}_swapped"
        return self.split if self.hidden is None else f"{self.split}_hide_{self.hidden}"


VAL, TEST, SWAPPED = View("val"), View("test"), View("test", swapped=True)


@dataclass(frozen=True)
class SearchFit:
    """What validation gave for the settings that are `auto`."""

    min_words: int = 0  # for beam search
    no_repeat: int = 0
    word_cost: float = 0.0  # in the choice among a step's candidates
    decoding: str | None = None  # for which that cost holds


@dataclass(frozen=True, eq=False)
class Trial:
    """One setting with one seed. Trials that differ only in what the model ignores share a key."""

    settings: Settings
    prepared: Prepared
    tree_kinds: dict[str, tuple[str, ...]]  # by split: those that count as labels, or as truth
    labels: int  # how many training procedures keep their tree
    plugins: tuple[str, ...] = ()  # their keys in the workspace
    key: str = ""  # all that decides the trained weights
    decoding_key: str = ""  # all else that decides the predictions
    server: str = ""  # the address that `model=api` asks
    # The rest says what a job wants of the trial, and is not stored with it.
    views: tuple[View, ...] = (VAL, TEST)  # one with a hidden photo comes after the whole of its split
    params: Params = field(default_factory=dict)  # the searched keys
    baseline: bool = False
    embeddings: tuple[StoredEmbeddings, ...] = ()  # for `meaning` and `grounding`, where they are wanted

    def to_json(self) -> dict[str, Any]:
        """All that is needed to use it again. Planning it anew gives another once a version is raised."""
        return {
            "version": _TRIAL_FORMAT,
            "key": self.key,
            "decoding_key": self.decoding_key,
            "settings": asdict(self.settings),
            "plugins": list(self.plugins),
            "tree_kinds": {split: list(kinds) for split, kinds in self.tree_kinds.items()},
            "labels": self.labels,
            "prepared": self.prepared.to_json(),
        } | ({"server": self.server} if self.server else {})

    @staticmethod
    def from_json(document: Mapping[str, Any], workspace: Workspace) -> "Trial":
        """This runs none of its plugins: `use_plugins` does."""
        stored = readable(document, _TRIAL_FORMAT, f"The trial {document.get('key')}")
        return Trial(
            _SETTINGS.validate_python(stored["settings"]),
            Prepared.from_json(stored["prepared"], workspace),
            {split: tuple(kinds) for split, kinds in stored["tree_kinds"].items()},
            stored["labels"],
            tuple(stored["plugins"]),
            stored["key"],
            stored["decoding_key"],
            stored.get("server", ""),
        )

    @property
    def fold(self) -> int | str | None:
        return self.prepared.snapshot.fold

    @property
    def config(self) -> Params:
        """What tells it from the job's other trials. In a baseline, None stands for a key's default."""
        chosen = {key: value for key, value in self.params.items() if value is not None or not self.baseline}
        return chosen | {"seed": self.settings.seed} | ({} if self.fold is None else {"fold": self.fold})

    @property
    def effective_params(self) -> Params:
        """With None for each key that this trial ignores."""
        settings = self.settings.flat()
        return {key: None if settings.get(key) is None else value for key, value in self.params.items()}

    @property
    def folder(self) -> Location:
        return self.prepared.workspace.trials / self.key

    @property
    def model_file(self) -> Location:
        return self.folder / "model.safetensors"

    @property
    def checkpoints(self) -> Location:
        return self.folder / "epochs"

    def epochs_saved(self) -> int:
        """Of an unfinished trial, by its newest checkpoint that is whole."""
        newest = next(filter(is_whole, reversed(self.checkpoints.children())), None)
        return int(newest.name[:5]) if newest else 0

    @property
    def record_file(self) -> Location:
        """Written after the model: it marks the training as finished."""
        return self.folder / "trained.json"

    @property
    def is_trained(self) -> bool:
        return is_whole(self.record_file) and (bool(self.server) or is_whole(self.model_file, expected=True))

    def has_predictions(self, view: View) -> bool:
        has_texts = is_whole(self.predictions(view), rows=self.prepared.snapshot.splits[view.split].size)
        return has_texts and (not self.server or is_whole(self.receipts(view)))

    @property
    def is_predicted(self) -> bool:
        has_fit = not fits_search(self.settings) or is_whole(self._search_file)
        return self.is_trained and has_fit and all(map(self.has_predictions, self.views))

    @property
    def _search_file(self) -> Location:
        return self.folder / "predictions" / self.decoding_key / "search.json"

    @property
    def reranker_file(self) -> Location:
        """For a model that has none of its own. The shards that it was fitted on may be cleaned away."""
        return self._search_file.parent / "reranker.safetensors"

    def read_search_fit(self) -> SearchFit | None:
        """None if one is due."""
        if not fits_search(self.settings):
            return SearchFit()
        if not is_whole(file := self._search_file):
            return None
        return SearchFit(**readable(read_checked_json(file), _FORMAT, file)["fit"])

    def save_search_fit(self, fit: SearchFit) -> None:
        write_checked_json(self._search_file, {"version": _FORMAT, "fit": asdict(fit)})

    def read_record(self) -> dict[str, Any]:
        return readable(read_checked_json(self.record_file), _FORMAT, self.record_file)

    def save_record(self, history: History, parameters: int | None, hardware: str) -> None:
        record = {
            "version": _FORMAT,
            "settings": asdict(self.settings),
            "procedures": self.prepared.snapshot.splits["train"].size,
            "parameters": parameters,
            "history": history,
            "kept_epoch": self.best(history)["epoch"],
            "versions": versions(),
            "hardware": hardware,
        }
        write_checked_json(self.record_file, record)

    def forget_lost_model(self) -> None:
        """Training it again may end in other weights, as on a GPU, so nothing of the old one may stay."""
        # Listed first, so that what a second job stores meanwhile is spared.
        files = [file for folder in (self.folder / "predictions").children() for file in folder.children()]
        if self.record_file.exists():
            files.append(self.record_file)
        if files and not self.is_trained:
            for file in files:
                remove_checked(file)

    def predictions(self, view: View) -> Location:
        return self.folder / "predictions" / self.decoding_key / f"{view.name}.jsonl"

    def receipts(self, view: View) -> Location:
        """The tokens and the faults of a served model's answers."""
        return self.predictions(view).parent / f"{view.name}.answers.json"

    @property
    def plugin_files(self) -> tuple[Location, ...]:
        return tuple(map(self.prepared.workspace.plugin, self.plugins))

    def use_plugins(self) -> None:
        for plugin in reversed(self.plugins):  # `evaluate` may have added a later version of a generator
            file = self.prepared.workspace.plugin(plugin)
            require_content(file, plugin.removesuffix(".zip"), "Run a job with that plugin to restore it.")
            use_plugins([file])

    @property
    def needs(self) -> frozenset[str]:
        """What `prepare` must fit for this model."""
        settings = self.settings
        variant = settings.variant or "original"
        return needs(settings.model, variant, bool(settings.use_materials), settings.photo_features)

    @property
    def objective(self) -> str:
        """The column of the history that picks the epoch."""
        return f"val/{self.settings.select}"

    def best(self, history: History) -> dict[str, float]:
        """The earliest row of the best so far. Once the infill schedule is in its last stage, only there."""
        rows = history[last_stage(self.settings) - 1 :] or history
        return (min if minimises(self.settings.select) else max)(rows, key=lambda row: row[self.objective])

    def kept_epoch(self, stored: Mapping[str, Any]) -> int:
        """Of a record or a checkpoint."""
        return int(stored.get("kept_epoch") or epoch_kept_by_0_1(stored["history"]))

    def truths(self, split: str) -> list[Procedure]:
        """What predictions of the split are scored against."""
        entries = self.prepared.snapshot.entries(self.prepared.workspace, split)
        derives = RULES in self.tree_kinds[split]
        return [replace(each.procedure, tree=each.tree) if derives else each.procedure for each in entries]

    def photos(self, split: str) -> dict[str, list[Photo | None]]:
        """By procedure. None is read until a score asks for it."""
        snapshot = self.prepared.snapshot
        return {
            each.procedure.id: snapshot.photos_of(each)
            for each in snapshot.entries(self.prepared.workspace, split)
        }

    def score_options(self, split: str, metrics: tuple[str, ...] | None = None) -> ScoreOptions:
        settings = self.settings
        kinds = frozenset(None if kind == UNSTATED else kind for kind in self.tree_kinds[split])
        embeddings = tuple(
            (each.model.metric, each) for each in self.embeddings if each.model.metric in (metrics or ())
        )
        return ScoreOptions(
            settings.tokenizer,
            settings.score_by,
            settings.tagger,
            kinds,
            metrics,
            self.plugin_files,
            embeddings,
        )


@dataclass
class TrialProgress:
    """What a running trial's first worker tells the driver, beside each epoch's metrics."""

    epochs_done: float = 0
    workers: list[str] = field(default_factory=list)  # each one's node and device, once they have started
    failure: str | None = None
    unstored_scores: dict[str, Scores] = field(default_factory=dict)  # by view: provisional ones


def epoch_kept_by_0_1(history: History) -> int:
    """It stored no number, and kept the best epoch of any stage, by the selected score or the loss."""
    score = next((name for name in history[0] if name.startswith("val/") and name != "val/loss"), None)
    return int(max(history, key=lambda row: row[score] if score else -row["val/loss"])["epoch"])


def without_timings(history: History) -> History:
    """What the same trial gives every time."""
    return [
        {k: v for k, v in row.items() if k != "seconds" and not k.startswith("speed/")} for row in history
    ]


@cache
def versions() -> dict[str, str]:
    packages = ("stepweave", "torch", "torchvision", "ray", "optuna", "mlflow", "gensim", "numpy")
    return {name: version(name) for name in packages} | {
        "python": platform.python_version(),
        "source": source_digest(),
    }
