"""What a model is, in plain values. No torch here: settings are checked before it loads."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

Argument = str | int | float | bool

VARIANTS = ("original", "wide", "deep", "half", "full")
TREE_VARIANTS = ("half", "full")
PHOTO_FEATURES = ("raw", "joint")
FORGET_GATES = ("per_child", "shared")


@dataclass(frozen=True)
class Size:
    width: int  # every layer's width follows from this one
    growth: int  # wide and deep try hidden sizes that are multiples of this
    dropout: float


SIZES = {
    "tiny": Size(width=64, growth=4, dropout=0.0),
    "small": Size(width=256, growth=16, dropout=0.2),
    "paper": Size(width=512, growth=50, dropout=0.2),
}


@dataclass(frozen=True)
class Traits:
    """The facts about a generator that are known without importing it."""

    implementation: str | None  # "module:Class" of a Generator; None predicts trees alone
    paper: str = "nishimura"
    needs: frozenset[str] = frozenset()  # kinds of fitted tensor, such as "phases"
    lambdas: tuple[float, float, float] = (0.01, 0.01, 0.01)  # tc, t2i, s2i (Nishimura's Table 7)
    reads_materials: bool = True  # as `original`, unless the settings say otherwise
    arguments: Mapping[str, Argument] = field(default_factory=dict)  # its `model_args`, with their defaults
    defaults: Mapping[str, Argument] = field(default_factory=dict)  # its own, for other settings
    language_model: str | None = None  # the argument that names its pretrained weights
    retrieves: bool = False  # it copies training steps, and has no weights, decoder or variants
    has_tower: bool = False  # it reads each photo as the tokens of a vision tower
    dropout: float | None = None  # its own, in place of that of each size that has any
    base: str | None = None  # the bundled generator that a plugin's class extends
    served: bool = False  # it runs on a server, and is no torch module at all

    @property
    def writes_text(self) -> bool:
        return self.implementation is not None or self.served


_HERE = "stepweave_models.generators"
_PHASES = frozenset({"words", "phases"})
_FINE_TUNING: dict[str, Argument] = {
    "epochs": 2,
    "batch_size": 4,
    "lr": 5e-4,
    "length_penalty": 1.0,
    "no_repeat": 4,
}

# The fixed parts of what `vlm` is asked. The model's chat template goes around them.
PHRASES = {
    "opening": "A how-to guide.\n",
    "title": "Title:",
    "materials": "Materials:",
    "comma": ",",
    "history": "So far:",
    "before": "Photo before:",
    "after": "Photo after:",
    "own": "Photo:",
    "no_photo": " none",
    "line_break": "\n",
    "request": "Write the instructions for the step in this photo.",
}
# The `model_args` that shape a step's prompt.
CHAT_ARGUMENTS: dict[str, Argument] = {
    "neighbours": 1,
    "history": 0,
    "title": False,
    "prompt": PHRASES["request"],
    "shots": 0,
}

# A line here registers a generator, for the settings and for the contract tests alike.
GENERATORS = {
    "word_prior": Traits(
        f"{_HERE}.word_prior:WordPrior",
        paper="neither",
        needs=frozenset({"photo_words"}),
        reads_materials=False,
        defaults={"decoding": "rerank", "epochs": 40, "patience": 4, "lr": 0.003},
        dropout=0.5,
    ),
    "retrieval": Traits(
        f"{_HERE}.retrieval:Retrieval",
        paper="neither",
        needs=frozenset({"photo_words", "training_texts"}),
        reads_materials=False,
        retrieves=True,
    ),
    "xe": Traits(f"{_HERE}.xe:XE", paper="chandu", reads_materials=False),
    # Jung et al. hide one photo from epoch 50 and two from epoch 80, here taken as shares of 100 epochs.
    "inet": Traits(
        f"{_HERE}.inet:INet",
        paper="chandu",
        reads_materials=False,
        defaults={"infill": "0-0-0-0-0-1-1-1-2-2"},
    ),
    "images2seq": Traits(f"{_HERE}.images2seq:Images2seq", lambdas=(0.1, 0.01, 0.1)),
    "glac": Traits(f"{_HERE}.glac:GLACNet", lambdas=(0.01, 0.01, 0.1)),
    "ssid": Traits(f"{_HERE}.ssid:SSiD", needs=_PHASES, lambdas=(0.001, 0.1, 0.001)),
    "ssil": Traits(f"{_HERE}.ssil:SSiL", needs=_PHASES, lambdas=(0.1, 0.1, 0.001)),
    "retattn": Traits(
        f"{_HERE}.retattn:RetAttn", needs=frozenset({"retrieval"}), lambdas=(0.001, 0.001, 0.01)
    ),
    "tree_only": Traits(None),
    "pretrained": Traits(
        f"{_HERE}.pretrained:Pretrained",
        paper="neither",
        needs=frozenset({"examples"}),
        arguments={"lm": "HuggingFaceTB/SmolLM2-135M", "rank": 16, "examples": 1},
        defaults=_FINE_TUNING,
        language_model="lm",
    ),
    "vlm": Traits(
        f"{_HERE}.vlm:VisionLanguage",
        paper="neither",
        arguments={
            "name": "HuggingFaceTB/SmolVLM-500M-Instruct",
            "rank": 16,
            "resolution": 0,
            **CHAT_ARGUMENTS,
        },
        defaults=_FINE_TUNING | {"warmup": 0.05, "lr_decay": "linear", "beam": 1, "photo_guidance": 3.0},
        language_model="name",
        has_tower=True,
    ),
    "api": Traits(
        None,
        paper="neither",
        arguments={"name": "", "resolution": 768, "max_tokens": 1024, **CHAT_ARGUMENTS},
        served=True,
    ),
}


@dataclass(frozen=True)
class ModelConfig:
    generator: str
    variant: str
    size: str
    photo_width: int
    vocabulary_size: int  # of the output layer, the four special words included
    use_materials: bool
    photo_features: str = "raw"
    forget_gate: str = "per_child"  # "shared" is Eq. 9 as printed
    copy: bool = False  # needs the materials
    arguments: dict[str, Argument] = field(default_factory=dict)  # those left out have their defaults
    # Its transformers "config", the id of the "line_end" that ends a step, and perhaps its "chat" format.
    language_model: dict[str, Any] | None = None
    precision: str = "fp32"
    width: int | None = None  # None leaves these two to the size
    dropout: float | None = None
    label_smoothing: float = 0.0

    @property
    def layers(self) -> Size:
        usual = usual_size(self.generator, self.size)
        dropout = usual.dropout if self.dropout is None else self.dropout
        return replace(usual, width=self.width or usual.width, dropout=dropout)

    def __post_init__(self) -> None:
        choices = {
            "generator": tuple(GENERATORS),
            "variant": VARIANTS,
            "size": tuple(SIZES),
            "photo_features": PHOTO_FEATURES,
            "forget_gate": FORGET_GATES,
        }
        for key, allowed in choices.items():
            if getattr(self, key) not in allowed:
                raise ValueError(f"{key} is {getattr(self, key)!r}; give one of {', '.join(allowed)}.")


def usual_size(generator: str, size: str) -> Size:
    usual, own = SIZES[size], GENERATORS[generator].dropout
    return replace(usual, dropout=own) if own and usual.dropout else usual


def predicts_trees(generator: str, variant: str) -> bool:
    traits = GENERATORS[generator]
    return not (traits.retrieves or traits.served) and (variant in TREE_VARIANTS or not traits.writes_text)


def reads_vectors(generator: str, variant: str) -> bool:
    """Of photos and materials. A vision-language model, as it comes, has both in its prompt instead."""
    traits = GENERATORS[generator]
    return not (traits.retrieves or traits.served) and (variant != "original" or not traits.has_tower)


def needs(generator: str, variant: str, use_materials: bool, photo_features: str) -> frozenset[str]:
    """Which fitted tensors the model reads: its generator's, and perhaps "words" and "joint"."""
    parts = set(GENERATORS[generator].needs)
    if use_materials and reads_vectors(generator, variant):
        parts.add("words")
    if photo_features == "joint" or "retrieval" in parts:
        parts.add("joint")
    return frozenset(parts)
