"""What a report calls metrics, generators and the values of settings."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

from rich.cells import cell_len, set_cell_size

from stepweave.runs.records import Run
from stepweave.settings.values import Value

LAMBDAS = {"lambda_tc": "λ_tc", "lambda_t2i": "λ_t2i", "lambda_s2i": "λ_s2i"}
THIS_MODEL = "this model"  # in the notes of a single run
ENTITIES = ("ingredient", "action")

_KEYS = {"tau": "τ", "labeled_ratio": "labeled ratio", **LAMBDAS}
_GENERATORS = {
    "xe": "XE",
    "inet": "INet",
    "images2seq": "Images2seq",
    "glac": "GLAC Net",
    "ssid": "SSiD",
    "ssil": "SSiL",
    "retattn": "RetAttn",
    "pretrained": "Pretrained",
    "vlm": "VLM",
    "tree_only": "Merging tree only",
}
_METRICS = {
    **{f"bleu{order}": f"BLEU-{order}" for order in (1, 2, 3, 4)},
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
    "meteor": "METEOR",
    "meteor_hter": "METEOR-hter",
    "meteor_nltk": "METEOR-nltk",
    "distinct1": "Distinct-1",
    "distinct2": "Distinct-2",
    "length": "Length",
    "meaning": "Meaning",
    "grounding": "Grounding",
    "repetition": "Repetition",
    "materials_named": "Materials named",
    "materials_unlisted": "Unlisted materials",
    "tree_materials": "Material-to-step",
    "tree_steps": "Step-to-step",
    "tree_total": "All links",
    "tree_skips": "Skipping links",
}


def split_metric(metric: str) -> tuple[str, str]:
    """The kind of entity that a metric is about, if any, and the name of the rest."""
    entity, _, rest = metric.partition("_")
    if entity in ENTITIES:
        return entity.capitalize(), _METRICS.get(rest, rest)
    return "", _METRICS.get(metric, metric)


def metric_name(metric: str) -> str:
    return " ".join(split_metric(metric)).strip()


def key_name(key: str) -> str:
    return _KEYS.get(key, key.removeprefix("model_args."))


def value_name(key: str, value: Value) -> str:
    if key == "model":
        return _GENERATORS.get(str(value), str(value))
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, float):
        return str(value)
    if key == "labeled_ratio" and float(share := Fraction(value).limit_denominator(64)) == value:
        return str(share)
    return f"{value:.4g}"


def params_name(params: Mapping[str, Value]) -> str:
    """A generator or a variant speaks for itself; any other value needs its key."""

    def name(key: str, value: Value) -> str:
        if (key, value) == ("epochs", 0):
            return "zero-shot"
        return ("" if key in ("model", "variant") else f"{key_name(key)} = ") + value_name(key, value)

    return ", ".join(name(key, value) for key, value in params.items() if value is not None)


def params_as_typed(params: Mapping[str, Value]) -> str:
    return " ".join(
        f"{key}={value if key == 'model' else value_name(key, value)}"
        for key, value in params.items()
        if value is not None
    )


def on_corpus(run: Run) -> str:
    return f"the {'synthetic ' if run.corpus['synthetic'] else ''}corpus {run.corpus['name']}"


def leak_caption(corpus: Mapping[str, Any]) -> list[str]:
    """The sentence that every caption ends with, where a job was allowed to train on splits that leak."""
    return [corpus["shared"]] if corpus.get("shared") else []


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: Iterable[str], most: int = 6) -> str:
    names = list(dict.fromkeys(items))
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ("; " if any("," in name for name in names) else ", ").join(names[:most]) + more


def shorten(text: str, width: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def cut_to(text: str, cells: int) -> str:
    """A Japanese letter takes two cells."""
    return text if cell_len(text) <= cells else f"{set_cell_size(text, cells - 1).rstrip()}…"
