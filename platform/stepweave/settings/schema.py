"""Every key that a user can set, with its default, range and meaning. The manual's table comes from here."""

import json
import shlex
from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import cache
from typing import Any, NamedTuple

from stepweave.corpus.tokenizers import TOKENIZERS
from stepweave.errors import InputError
from stepweave.evaluation.scores import METRICS, NO_MERIT, in_table_order
from stepweave.plugins import PLUGIN_METRICS
from stepweave.settings import values
from stepweave.settings.values import FLAG, TEXT, Allowed, between, either, number, one_of, several, whole
from stepweave_models.config import FORGET_GATES, GENERATORS, PHOTO_FEATURES, SIZES, VARIANTS, Argument

ARGUMENT = "model_args."
MOST_FOLDS = 100
MEANING_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class EncoderFacts(NamedTuple):
    width: int
    on_hub: str | None  # where its weights are, if it has any


ENCODERS = {
    **{
        f"resnet{depth}": EncoderFacts(512 if depth < 50 else 2048, f"timm/resnet{depth}.a1_in1k")
        for depth in (18, 34, 50, 101, 152)
    },
    "dinov2": EncoderFacts(768, "facebook/dinov2-small"),
    "dinov2_base": EncoderFacts(1536, "facebook/dinov2-base"),
    "siglip": EncoderFacts(768, "google/siglip-base-patch16-224"),
    "pixels": EncoderFacts(264, None),
}

# Views, which gain the metrics of each plugin as it is loaded.
_SCORES = ChainMap[str, Any](PLUGIN_METRICS, dict.fromkeys(METRICS))
_SELECTABLE = ChainMap[str, Any](
    PLUGIN_METRICS, {name: None for name in ("loss", *METRICS) if name not in NO_MERIT}
)


_BESIDE_PHOTOS = ("title", "materials")


def _in_order(inputs: list[str]) -> tuple[str, ...]:
    return tuple(each for each in _BESIDE_PHOTOS if each in inputs)


def _key(default: Any, allowed: Allowed, *, trains: bool = True) -> Any:
    """`trains` is False for a key whose value is no part of the trained weights' identity.

    The docstring below a key is its help, in which `{words}` stands for the built-in choices.
    """
    words = ", ".join(f"`{word}`" for word in allowed.words)
    return field(default=default, metadata={"allowed": allowed, "words": words, "trains": trains})


@dataclass(frozen=True)
class Settings:
    """One trial. A study may search any of these. Once planned, those that the model ignores are None."""

    preset: str | None = _key(None, one_of(("nishimura", "chandu", "small_corpus")), trains=False)
    """A bundle of settings: `nishimura` or `chandu` for that paper's, or `small_corpus` for a few hundred
    procedures"""
    model: str = _key(
        "word_prior", replace(one_of(GENERATORS), wording="one of {words}, or add your own with plugins=")
    )
    """The text generator: {words}"""
    variant: str | None = _key("original", one_of(VARIANTS))
    """The model variant: {words}. `half` and `full` predict a merging tree"""
    # `read_value` and the weights' identity both take these one by one.
    model_args: dict[str, Argument] = field(default_factory=dict, metadata={"trains": False})
    """Settings specific to `pretrained`, `vlm`, `api` or a plugin's generator, given as
    `model_args.KEY=value`"""
    size: str = _key("small", one_of(SIZES))
    """The defaults of `width` and `dropout`: {words}"""
    width: int | None = _key(None, whole(8, 8192))
    """The width from which every layer's follows. The default depends on `size`"""
    dropout: float | None = _key(None, values.PROBABILITY)
    """The dropout rate in training. The default depends on `size` and `model`"""
    # The identity holds the count for each epoch, so that 0-0 and 0 are one trial.
    infill: str = _key("0", values.SCHEDULE, trains=False)
    """Photos hidden per procedure in training: a number, or a schedule such as `0-1-2-2`. `inet` has its
    own default"""
    use_materials: bool | None = _key(None, FLAG)
    """Whether the model reads the materials list. The default is true, except for `word_prior`,
    `retrieval`, `xe` and `inet` with `variant=original` and `copy=false`. In a study, all settings read it
    if any does"""
    copy: bool | None = _key(False, FLAG)
    """Whether the model can copy words from the materials list"""
    encoder: str | None = _key(None, one_of(ENCODERS))
    """The photo encoder: {words}. The default is `siglip`, `resnet50` if `weights` is given, or `pixels` for
    `corpus=synthetic:N`"""
    weights: str | None = _key("hub", TEXT, trains=False)
    """The source of the photo encoder's weights: `hub` (Hugging Face), `torchvision` or a file"""
    photo_features: str = _key("raw", one_of(PHOTO_FEATURES))
    """`raw` uses the photo encoder's output, and `joint` a learned embedding of photos and step texts"""
    tokenizer: str = _key("auto", one_of(TOKENIZERS))
    """The tokeniser: {words}. `auto` chooses by language"""
    min_count: int | None = _key(3, whole(1))
    """Words seen fewer times than this in training become the unknown word"""
    max_steps: int | None = _key(None, whole(1))
    """The model reads and writes only this many steps. References are not shortened"""

    # For these two, the identity holds the kinds and the number of the trees that they pick in the corpus.
    trees: str | None = _key(None, one_of(("person", "rules", "any")), trains=False)
    """Which trees are used as labels: `person` (annotated), `rules` (derived from the text) or `any`"""
    labeled_ratio: float | None = _key(1.0, values.SHARE, trains=False)
    """The fraction of training trees that are kept as labels"""
    tau: float | str | None = _key(0.5, either(values.ANNEAL, values.POSITIVE))
    """The Gumbel-softmax temperature τ for sampling trees. `anneal` lowers it from 5 to 0.05"""
    lambda_tc: float | None = _key(None, values.WEIGHT)
    """Weight of the tree re-prediction loss. The default depends on `model`"""
    lambda_t2i: float | None = _key(None, values.WEIGHT)
    """Weight of the tree-to-photo VAE loss. The default depends on `model`"""
    lambda_s2i: float | None = _key(None, values.WEIGHT)
    """Weight of the text-to-photo VAE loss. The default depends on `model`"""
    forget_gate: str | None = _key("per_child", one_of(FORGET_GATES))
    """The Tree-LSTM's forget gate: `per_child`, or `shared` as in Nishimura et al.'s Eq. 9"""

    epochs: int = _key(20, whole(0, 10_000))
    """Passes over the training split. `word_prior` has 40, with `patience=4`. With 0, `vlm` is scored
    zero-shot"""
    patience: int | None = _key(None, whole(1))
    """Stop after this many epochs without improvement in `select`"""
    lr: float = _key(None, values.POSITIVE)
    """Adam's learning rate. The default is 0.001, or 0.004 with `size=tiny`"""
    warmup: float = _key(0.0, values.SHARE)
    """The fraction of all updates over which the learning rate rises from 0"""
    lr_decay: str = _key("constant", one_of(("constant", "linear", "cosine")))
    """The learning rate after warm-up: `constant`, or `linear` or `cosine` decay to 0"""
    adam_beta1: float = _key(0.9, values.DECAY)
    """Adam's β₁"""
    adam_beta2: float = _key(0.999, values.DECAY)
    """Adam's β₂"""
    weight_decay: float | None = _key(0.0, values.WEIGHT)
    """Decoupled weight decay, as in AdamW. Biases and normalisation layers have none"""
    label_smoothing: float | None = _key(0.0, values.PROBABILITY)
    """The share of each word's target that training spreads over the vocabulary. Validation has none"""
    clip: float | None = _key(10.0, values.WEIGHT)  # Chandu et al., Table 6. Nishimura et al. state none.
    """The largest norm of an update's gradient. 0 means no limit"""
    batch_size: int = _key(16, whole(1))
    """Procedures per batch, summed over all workers"""
    accumulate: int = _key(1, whole(1))
    """Batches whose gradients are accumulated for one update"""
    seed: int = _key(0, values.SEED)
    """The seed for initial weights, data order and all sampling"""
    select: str = _key("loss", one_of(_SELECTABLE))
    """The validation metric that picks the best epoch and setting: `loss` or a score's name. Where losses
    cannot be compared, BLEU-4 picks the setting"""
    precision: str = _key("fp32", one_of(("fp32", "bf16")))
    """The precision of training and photo encoding: `fp32` or `bf16`. `vlm` has `bf16` on a GPU that
    supports it"""
    workers: int = _key(1, whole(1))
    """Data-parallel workers per trial"""
    cpus: int = _key(1, whole(1))
    """CPU cores and torch threads per worker"""
    gpus: float | None = _key(None, values.GPU_SHARE, trains=False)
    """GPUs per worker: 1, 0 or a fraction. The default is 1 if there is a GPU"""

    decoding: str | None = _key("beam", one_of(("beam", "sample", "consensus", "rerank")), trains=False)
    """How a step's text is chosen: {words}. `word_prior` reranks, unless `beam` or `length_penalty` is
    given"""
    samples: int | None = _key(48, whole(2, 1000), trains=False)
    """How many texts `consensus` and `rerank` draw for each step"""
    top_p: float | None = _key(0.9, number("a share above 0, up to 1", gt=0, le=1), trains=False)
    """Words are sampled from the likeliest ones that together have this probability"""
    beam: int | None = _key(3, whole(1, 100), trains=False)
    """Beam width"""
    length_penalty: float | None = _key(0.0, between(0, 5), trains=False)
    """α in the beam score log p / length^α. The papers use 0, and 1 gives the mean per word"""
    no_repeat: int | str | None = _key(values.AUTO, either(values.AUTO, whole(0, 100)), trains=False)
    """Forbid repeating any n-gram of this length within a step. 0 allows repeats, and `auto` forbids them
    if the model loops on validation"""
    min_words: int | str | None = _key(values.AUTO, either(values.AUTO, whole(0, 1000)), trains=False)
    """The minimum length of a step in words, or in subword tokens for `pretrained` and `vlm`. `auto`
    fits the length to the references' on validation"""
    photo_guidance: float | None = _key(0.0, between(0, 100), trains=False)
    """How strongly decoding favours words that the step's photo makes more likely. Try 1. `vlm` has 3"""
    quote: bool | None = _key(False, FLAG, trains=False)
    """Whether `pretrained` assembles each step from sentences of similar training steps and its own output"""
    score_by: str = _key("procedure", one_of(("procedure", "group")), trains=False)
    """Score one text per `procedure`, or one per `group`, such as a VIST album"""
    tagger: str | None = _key(None, TEXT, trains=False)
    """The entity tagger for ingredient and action scores, as trained by `run tagger`"""

    def flat(self) -> dict[str, Any]:
        """By the keys that a user types."""
        plain = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "model_args"}
        return plain | {ARGUMENT + key: value for key, value in self.model_args.items()}


@dataclass(frozen=True)
class Options:
    """One job: where it works, and what it does besides training."""

    corpus: str | None = _key(None, TEXT)
    """The corpus: a folder, `s3://…`, or `synthetic:N` for N synthetic recipes"""
    workspace: str | None = _key(None, TEXT)
    """The folder or `s3://…` path for results. The default is `$STEPWEAVE_WORKSPACE` if set, or
    `./workspace`"""
    plugins: tuple[str, ...] = _key((), values.PATHS)
    """Python files or folders with your own generators and metrics"""
    max_parallel: int | None = _key(None, whole(1))
    """The most trials that run at once. The default is as many as fit. With `model=api`, also the most
    requests at once, which is 8 by default"""
    ray_train: bool = _key(False, FLAG)
    """Whether even small CPU trials run on Ray Train. Results are the same"""
    hide_step: int | str | None = _key(None, either(values.EACH, whole(0)))
    """Also score the test split with the photo at this position (from 0) hidden. `each` tries every
    position"""
    swap_photos: bool = _key(False, FLAG)
    """Whether the test split is also scored with photos from other procedures"""
    metrics: tuple[str, ...] = _key(
        (), several(one_of(_SCORES), "a list of scores, such as [meaning,grounding]", in_table_order)
    )
    """Extra scores to compute: `grounding`, or `meaning` on a synthetic corpus"""
    meaning_model: str | None = _key(MEANING_MODEL, values.TEXT_OR_NULL)
    """The sentence encoder for `meaning`: a Hugging Face name or a folder. `null` leaves that score out"""
    grounding_model: str = _key("google/siglip2-base-patch16-224", TEXT)
    """The image-text model for `grounding`: a Hugging Face name or a folder"""
    folds: int | str | None = _key(None, either(values.DOMAIN, whole(2, MOST_FOLDS)))
    """Cross-validate instead of using the corpus's splits: a number of folds, or `domain` for one per
    domain"""
    allow_leaks: bool = _key(False, FLAG)
    """Whether to train on the corpus's splits even where they share groups, photos or text. Every caption
    then says so"""
    seeds: tuple[int, ...] = _key((0, 1, 2), values.SEEDS)
    """The seeds with which each setting is trained. The default for `train` is `[0]`"""
    baseline: str | None = _key(None, one_of(("original", "wide", "deep")))
    """A variant that a study also trains for comparison: `original`, `wide` or `deep`"""
    reference: str | None = _key(None, replace(TEXT, wording="one setting of the study, as in 'model=xe'"))
    """The setting that a study's other settings are tested against, as in `model=xe`. It changes no trial"""
    prune: bool = _key(False, FLAG)
    """Whether a study stops weak settings early"""
    trials: int | None = _key(None, whole(1))
    """How many settings Optuna's TPE sampler tries, each with all `seeds`"""
    minutes: float | None = _key(None, values.POSITIVE)
    """A study starts no new setting after this many minutes"""
    run: str | None = _key(None, TEXT)
    """The model for `evaluate` or `generate`: a trial, a study (its best trial) or `STUDY:key=value`"""
    predictions: tuple[str, ...] = _key((), values.PATHS)
    """Another system's prediction files, one per seed, for `evaluate` to score instead of `run`"""
    reads: tuple[str, ...] = _key(
        _BESIDE_PHOTOS, several(one_of(_BESIDE_PHOTOS), "[title,materials], one of them, or []", _in_order)
    )
    """What the system behind `predictions` read besides the photos. The floor `without_photos` reads the
    same"""
    name: str | None = _key(None, values.RUN_NAME)
    """A name by which commands can refer to this run. It changes no result"""
    data: str | None = _key(None, TEXT)
    """The training data for `run tagger`: a folder of brat or CoNLL files"""


SETTINGS = {each.name: each for each in fields(Settings)}
OPTIONS = {each.name: each for each in fields(Options)}
KEYS = SETTINGS | OPTIONS
PLACEMENT_KEYS = ("workspace", "max_parallel", "ray_train")  # where a job runs changes none of its results
SEARCH_KEYS = (
    "beam",
    "length_penalty",
    "no_repeat",
    "min_words",
    "quote",
    "photo_guidance",
    "decoding",
    "samples",
    "top_p",
)


def _allowed(key: str) -> Allowed | None:
    """The type of its default decides for a generator's argument. None stands for an unknown key."""
    if key in (defaults := _arguments()):
        return {bool: FLAG, int: whole(0), float: number("a number"), str: TEXT}[type(defaults[key])]
    return KEYS[key].metadata.get("allowed") if key in KEYS else None


def read_value(key: str, raw: Any, label: str | None = None) -> Any:
    """The checked value of a key. `label` is how the user spelt the key, as in `space.lr`."""
    if not (allowed := _allowed(key)):
        known = _arguments()
        raise InputError(f"No generator has {key}.{values.nearest(key, known)} There are {', '.join(known)}.")
    if raw is None and key in KEYS and KEYS[key].default is None:
        return None
    return allowed.read(raw, label or key)


def _arguments() -> dict[str, Argument]:
    return {ARGUMENT + name: each for own in GENERATORS.values() for name, each in own.arguments.items()}


def likely_key(key: str, known: Collection[str]) -> str:
    """A question that names it, or nothing."""
    return f" Did you mean {ARGUMENT}{key}?" if ARGUMENT + key in _arguments() else values.nearest(key, known)


def takes_text(key: str) -> bool:
    return bool((allowed := _allowed(key)) and allowed.is_text)


def is_setting(key: str) -> bool:
    return key.startswith(ARGUMENT) or (key in SETTINGS and key != "model_args")


def describe(params: Mapping[str, Any]) -> str:
    return " ".join(
        f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in params.items()
        if value is not None
    )


def command_line(job: str, keys: Mapping[str, Any]) -> str:
    """As a user would type it into a shell."""
    return shlex.join(["stepweave", "run", job, *(f"{key}={_typed(value)}" for key, value in keys.items())])


def _typed(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_typed(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_typed, value))}]"
    return value if isinstance(value, str) else json.dumps(value, default=str)


def meaning_of(key: str) -> str:
    return _docstrings()[key].format(words=KEYS[key].metadata.get("words"))


def key_table() -> list[tuple[str, str, str]]:
    """Each key, its default as a user would type it, and its meaning."""
    return [
        (key, "" if each.default in (None, MISSING, ()) else _typed(each.default), meaning_of(key))
        for key, each in KEYS.items()
    ]


@cache
def _docstrings() -> dict[str, str]:
    from pydantic import TypeAdapter  # `python -m tests.gpu` uses `Settings` without pydantic

    schema = TypeAdapter(tuple[Settings, Options], config={"use_attribute_docstrings": True}).json_schema()
    keys = schema["$defs"]["Settings"]["properties"] | schema["$defs"]["Options"]["properties"]
    return {key: each["description"].replace("\n", " ") for key, each in keys.items()}
