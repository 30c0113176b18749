"""The version of every stage, and the keys under which its output is stored.

A key is a hash of what a stage reads: settings, content, and the versions below. Source code is no part of
it, so an upgrade keeps all stored work. Raise a version when a change makes that stage give other output for
the same input. The tests in tests/golden notice such a change, and name the version to raise.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, fields, replace
from typing import TYPE_CHECKING, Any

from stepweave.corpus.limits import STEP_WORDS
from stepweave.corpus.records import RULES
from stepweave.digests import digest
from stepweave.evaluation.scoring import ScoreOptions, fingerprint
from stepweave.settings.defaults import has_tree, reads_titles, writes_text
from stepweave.settings.job import Job
from stepweave.settings.schedules import hidden_by_epoch
from stepweave.settings.schema import PLACEMENT_KEYS, SEARCH_KEYS, Options, Settings
from stepweave.settings.space import space_to_json
from stepweave_models.config import GENERATORS, PHRASES

if TYPE_CHECKING:
    from stepweave.training.trial import Trial

Fingerprint = Callable[[ScoreOptions], str]  # it depends on the libraries of the machine that is asked

STAGE_VERSIONS = {
    "synthetic": 1,  # the recipes and drawings of `corpus=synthetic:N`
    "photos": 1,  # decoding a photo, and the encoders
    "photo_tokens": 1,  # scaling a photo for a vision tower
    "shards": 1,  # tokenisers, the vocabulary, and the rows
    "floors": 1,  # what `random_text` and `nearest_photo` write
    "constant_text": 1,
    "fitted": 1,  # word vectors, phases, the joint embedding, and a language model's examples
    "tree_rules": 1,  # trees derived from text
    "training": 1,  # row order, collation, the loop, and the layers and losses that generators share
    "decoding": 1,  # beam search, quoting, and turning words into text
    "scoring": 1,
    "embeddings": 1,  # the vectors that `meaning` and `grounding` compare
}
GENERATOR_VERSIONS = {
    "xe": 1,
    "inet": 1,
    "images2seq": 1,
    "glac": 1,
    "ssid": 1,
    "ssil": 1,
    "retattn": 1,
    "tree_only": 1,
    "pretrained": 1,
    "vlm": 1,
}

# Stepweave 0.1 put a hash of its source at each of these places in a key. They stand for version 1.
_VERSION_1 = {
    "synthetic": "a48a4f3bcb10ef5c27344282",
    "photo_check": "47c289136404adbb60ea7554",
    "encoder": "1a8cbca327b7d66ecdf2a7f6",
    "shards": "0106ca54e3b88e52ad113a44",
    "floors_and_trees": "15909d50cd9a6c3e2f82ff73",
    "fitted": "b17c2f07da7e295b6e05ae98",
    "tree_rules": "c2c3c666b1d92d76b0d31ff1",
    "training": "728232d16fcd792adde4dfd3",
    "selection": "87b6c706895b42118cfc249c",
    "decoding": "a764ee8cf1474a900592b3a0",
    "scoring": "734f5635bb478d7cbe8e3411",
    "generation": "5495057488c9ae251f72601f",
}
# These were in its keys whatever their value. Any later one counts only where it is not at its default.
_ALWAYS_COUNTED = """
    preset model variant model_args size infill use_materials copy encoder weights photo_features tokenizer
    min_count max_steps trees labeled_ratio tau lambda_tc lambda_t2i lambda_s2i forget_gate epochs patience lr
    adam_beta1 adam_beta2 batch_size seed select precision workers cpus gpus beam length_penalty no_repeat
    min_words quote score_by tagger corpus plugins hide_step seeds baseline prune trials minutes run data
""".split()  # noqa: SIM905
_ALWAYS_COUNTED_ARGUMENTS = ("lm", "rank", "examples")  # of `pretrained`
_SHAPE_OF_A_PROMPT = {"model", "epochs", "use_materials", "max_steps", "precision", "select"}


def synthetic_key() -> str:
    return _code("synthetic", "synthetic")[:8]


def photo_check_key(paths: Sequence[object], stamps: Sequence[str | None]) -> str:
    return digest(paths, stamps, _code("photo_check", "photos"))


def encoder_key(name: str, weights_digest: str | None, precision: str, as_timm: bool = False) -> str:
    code = _code("encoder", "photos")
    return (
        digest(name, code, weights_digest, precision, *["timm"] * as_timm)
        if weights_digest
        else digest(name, code)
    )


def tower_key(model: str, resolution: int, precision: str) -> str:
    return digest(model, resolution, precision, _code("encoder", "photos"), STAGE_VERSIONS["photo_tokens"])


def chat_format_key(tower: str) -> str:
    return digest(tower, PHRASES, GENERATOR_VERSIONS["vlm"])


def method_key(
    encoder: str | None, tokenizers: Sequence[str], min_count: int, lm: str | None, tower: str | None = None
) -> str:
    """How a corpus becomes rows."""
    return digest(encoder, tokenizers, min_count, lm, _code("shards", "shards"), *filter(None, [tower]))


def shards_key(method: str, corpus: str) -> str:
    return digest(method, corpus, _code("floors_and_trees", "floors", "tree_rules"))


def constant_text_key(steps: str, method: str, max_steps: int | None) -> str:
    return digest(steps, method, max_steps, STAGE_VERSIONS["constant_text"])


def embeddings_key(metric: str, model: str) -> str:
    return digest(metric, model, STAGE_VERSIONS["embeddings"])


def fitted_key() -> str:
    return _code("fitted", "fitted")


def training_key(trial: "Trial", fingerprint: Fingerprint = fingerprint) -> str:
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
        {name: value for name, value in _counted(settings).items() if name in trains},
        # A plugin's implementation is named by its content, and a language model is in the shards' method.
        GENERATORS[settings.model].implementation,
        _arguments(settings) | ({named: None} if named else {}),
        hidden_by_epoch(settings),
        trial.prepared.method,
        snapshot.content("train", read),
        snapshot.content("val", read),
        _code("training", *stages, generator=settings.model),
    ]
    if reads_titles(settings):
        parts += [snapshot.titles("train", "val")]
    if trial.labels:
        parts += [trial.labels, _trees(trial, "train")]
    if has_tree(settings) and not writes_text(settings):
        parts += [_trees(trial, "val")]
    if settings.select != "loss":  # a score picks the epoch, so decoding and scoring shape the weights too
        parts += [
            _search(settings),
            _code("selection", "decoding"),
            scoring_key(trial, "val", (settings.select,), fingerprint),
        ]
    return digest(parts)


def decoding_key(trial: "Trial") -> str:
    """All but the weights that decides the predictions."""
    settings = trial.settings
    read = ["steps", "materials"] if settings.use_materials else ["steps"]
    inputs = [trial.prepared.snapshot.content(split, read) for split in ("val", "test")]
    if reads_titles(settings):
        inputs.append(trial.prepared.snapshot.titles("val", "test"))
    # The generator's version too: `evaluate` may run it on weights that an earlier version trained.
    limit = [STEP_WORDS] if trial.prepared.has_long_steps else []
    return digest(_search(settings), inputs, _code("decoding", "decoding", generator=settings.model), *limit)


def scoring_key(
    trial: "Trial", split: str, metrics: tuple[str, ...] | None = None, fingerprint: Fingerprint = fingerprint
) -> str:
    """All but the predictions that decides a split's scores."""
    snapshot, options = trial.prepared.snapshot, fingerprint(trial.score_options(split, metrics))
    content = [snapshot.content(split), snapshot.splits["train"].facets["materials"]]
    return digest(options, content, _trees(trial, split), _code("scoring", "scoring"))


def result_key(trial: "Trial") -> str:
    """All that decides the scores. MLflow has one run for each of these."""
    # A run gains `meaning` and `grounding` when a job asks for them. By another model, they need another run.
    models = [each.model for each in trial.embeddings]
    others = [model.key for model in models if model.name != getattr(Options, f"{model.metric}_model")]
    return digest(
        trial.key, trial.decoding_key, scoring_key(trial, "val"), scoring_key(trial, "test"), *others
    )


def study_key(job: Job, trials: Sequence["Trial"]) -> str:
    """The same study has the same run in MLflow, however often and wherever it is started."""
    space = {f"space.{key}": each for key, each in space_to_json(job.space).items()}
    return digest(job.name, study_options(job) | {"corpus": None}, space, list(map(result_key, trials)))


def study_options(job: Job) -> dict[str, Any]:
    return {
        name: value for name, value in _counted(job.options).items() if name not in (*PLACEMENT_KEYS, "name")
    }


def generation_key(model_digest: str, settings: Settings, tower: str | None = None) -> str:
    """All but the corpus that decides what `run generate` writes."""
    counted = _counted(settings)
    flat = replace(settings, gpus=None, model_args=_arguments(settings)).flat()
    chosen = {name: value for name, value in flat.items() if name.partition(".")[0] in counted}
    code = _code("generation", "photos", "shards", "decoding", generator=settings.model)
    return digest(model_digest, chosen, code, *filter(None, [tower]))


def _code(place: str, *stages: str, generator: str | None = None) -> str:
    """What stands for the code of these stages at this place in a key."""
    versions = {stage: STAGE_VERSIONS[stage] for stage in stages}
    if generator and GENERATORS[generator].paper != "plugin":
        versions[generator] = GENERATOR_VERSIONS[generator]
    raised = {name: version for name, version in versions.items() if version > 1}
    return digest(_VERSION_1[place], raised) if raised else _VERSION_1[place]


def _counted(chosen: Settings | Options) -> dict[str, Any]:
    defaults = {each.name: each.default for each in fields(chosen)}
    return _without_neutral(asdict(chosen), defaults, _ALWAYS_COUNTED)


def _arguments(settings: Settings) -> dict[str, Any]:
    traits = GENERATORS[settings.model]
    if traits.paper == "plugin":  # a new argument is an edit of the plugin, which counts anyway
        return dict(settings.model_args)
    return _without_neutral(settings.model_args, traits.arguments, _ALWAYS_COUNTED_ARGUMENTS)


def _without_neutral(
    values: Mapping[str, Any], defaults: Mapping[str, Any], always: Collection[str]
) -> dict[str, Any]:
    """None marks a setting that the model ignores."""
    return {
        name: each for name, each in values.items() if name in always or each not in (None, defaults[name])
    }


def _search(settings: Settings) -> list[object]:
    counted = _counted(settings)
    return [
        counted[name] if name in _ALWAYS_COUNTED else {name: counted[name]}
        for name in SEARCH_KEYS
        if name in counted
    ]


def _trees(trial: "Trial", split: str) -> list[object]:
    """Derived trees follow from the materials, the text and the rules."""
    kinds, content = trial.tree_kinds[split], trial.prepared.snapshot.content
    derived = [content(split, ["materials"]), _code("tree_rules", "tree_rules")] if RULES in kinds else []
    return [kinds, content(split, ["trees"]), *derived]
