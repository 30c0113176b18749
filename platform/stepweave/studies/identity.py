"""What makes two trials the same. Each stage has its own key, so a change redoes only what follows it."""

from stepweave.digests import digest, source_digest
from stepweave.evaluation.scoring import fingerprint
from stepweave.features.snapshot import RULES, RULES_CODE
from stepweave.settings.defaults import has_tree, language_model, writes_text
from stepweave.settings.schedules import hidden_by_epoch
from stepweave.settings.schema import SEARCH_KEYS, SETTINGS, Settings
from stepweave.training.trial import Trial
from stepweave_models.config import GENERATORS

_TRAINING_CODE = ("stepweave_models", "stepweave/training", "stepweave/settings/schedules.py")
_DECODING_CODE = (
    *(f"stepweave_models/{name}.py" for name in ("decoding", "guidance", "search")),
    *(f"stepweave/training/{name}.py" for name in ("predicting", "quoting")),
)
_PLUMBING = tuple(
    f"stepweave/training/{name}.py" for name in ("channel", "process_group", "ray_train", "streaming")
)
_SCORING_CODE = ("stepweave/evaluation", "stepweave/corpus/tokenizers.py", "stepweave/corpus/languages.py")


def training_key(trial: Trial) -> str:
    """All that decides the weights. Nothing of the test split is in it."""
    settings, snapshot = trial.settings, trial.prepared.snapshot
    # Word vectors are fitted on the materials too, whichever part of the model needs them.
    read = ["steps", "materials"] if trial.needs else ["steps"]
    parts: list[object] = [
        {key: getattr(settings, key) for key, each in SETTINGS.items() if each.metadata["trains"]},
        # A plugin's code, and a language model, count by their content and not by their path.
        GENERATORS[settings.model].implementation,
        settings.model_args | ({"lm": None} if language_model(settings) else {}),
        hidden_by_epoch(settings),
        trial.prepared.method,
        snapshot.content("train", read),
        snapshot.content("val", read),
        source_digest(*_TRAINING_CODE, without=_DECODING_CODE + _PLUMBING),
    ]
    if trial.labels:
        parts += [trial.labels, _trees(trial, "train")]
    if has_tree(settings) and not writes_text(settings):
        parts += [_trees(trial, "val")]
    if settings.select != "loss":  # a score picks the epoch, so decoding and scoring shape the weights too
        parts += [
            _search(settings),
            source_digest(*_DECODING_CODE),
            scoring_key(trial, "val", (settings.select,)),
        ]
    return digest(parts)


def decoding_key(trial: Trial) -> str:
    read = ["steps", "materials"] if trial.settings.use_materials else ["steps"]
    inputs = [trial.prepared.snapshot.content(split, read) for split in ("val", "test")]
    # The models' code too: `evaluate` may run it on weights that an earlier version trained.
    return digest(_search(trial.settings), inputs, source_digest("stepweave_models", *_DECODING_CODE))


def scoring_key(trial: Trial, split: str, metrics: tuple[str, ...] | None = None) -> str:
    """All but the predictions that decides a split's scores."""
    options = fingerprint(trial.score_options(split, metrics))
    content = [trial.prepared.snapshot.content(split), trial.prepared.snapshot.pantry_digest]
    return digest(options, content, _trees(trial, split), source_digest(*_SCORING_CODE))


def result_key(trial: Trial) -> str:
    """All that decides the scores. MLflow has one run for each of these."""
    return digest(trial.key, trial.decoding_key, scoring_key(trial, "val"), scoring_key(trial, "test"))


def _search(settings: Settings) -> list[object]:
    return [getattr(settings, key) for key in SEARCH_KEYS]


def _trees(trial: Trial, split: str) -> list[object]:
    """Derived trees follow from the materials, the text and the rules."""
    kinds, content = trial.tree_kinds[split], trial.prepared.snapshot.content
    derived = [content(split, ["materials"]), source_digest(RULES_CODE)] if RULES in kinds else []
    return [kinds, content(split, ["trees"]), *derived]
