"""The entity tagger: a linear-chain CRF, stored as a line of JSON followed by CRFsuite's own model."""

import json
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pycrfsuite

from stepweave.digests import digest, digest_bytes
from stepweave.errors import InputError
from stepweave.storage import Location, location_of

_FORMAT = 1  # raise it when the features change
_MARK = b'{"stepweave_tagger": '
_ITERATIONS = 100


class Entity(NamedTuple):
    """From `start` up to, but without, `end`: in characters within a file, in tokens within a sentence."""

    kind: str
    start: int
    end: int


class Sentence(NamedTuple):
    tokens: Sequence[str]
    entities: Sequence[Entity]


class Tagger:
    def __init__(self, model: bytes, tokenizer: str, language: str) -> None:
        self.tokenizer, self.language = tokenizer, language
        self._model = model  # CRFsuite reads these bytes in place
        self._crf = pycrfsuite.Tagger()
        self._crf.open_inmemory(model)
        self.digest = _checksum(model, tokenizer, language)
        self.kinds = {label[2:] for label in self._crf.labels() if label != "O"}

    def tag(self, tokens: Sequence[str]) -> list[Entity]:
        return entities_of(self._crf.tag(_features(tokens)))

    def save(self, file: Location) -> None:
        header = {
            "stepweave_tagger": _FORMAT,
            "tokenizer": self.tokenizer,
            "language": self.language,
            "checksum": self.digest,
        }
        file.write_bytes(json.dumps(header).encode() + b"\n" + self._model)


def fit(
    sentences: Iterable[Sentence], penalties: Mapping[str, float], tokenizer: str, language: str
) -> Tagger:
    """`penalties` holds c1 and c2, the weights of L1 and L2 regularisation."""
    settings = {**penalties, "max_iterations": _ITERATIONS, "feature.possible_transitions": True}
    trainer = pycrfsuite.Trainer("lbfgs", settings, verbose=False)
    for sentence in sentences:
        trainer.append(_features(sentence.tokens), _labels(sentence))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model")
        trainer.train(str(file))
        return Tagger(file.read_bytes(), tokenizer, language)


def load_tagger(path: str) -> Tagger:
    file = location_of(path)
    way_out = "Train one with `stepweave run tagger data=DIR`, and give the file that it prints."
    if not file.exists() or file.is_folder():
        raise InputError(f"tagger is {path}, which is not a file. {way_out}")
    with file.open() as stream:
        if stream.read(len(_MARK)) != _MARK:
            raise InputError(f"{path} is not a Stepweave tagger. {way_out}")
        content = _MARK + stream.read()
    try:
        return _opened(content)
    except (ValueError, KeyError):
        raise InputError(f"{path} is damaged, or from a newer Stepweave. {way_out}") from None


@lru_cache(maxsize=2)
def _opened(content: bytes) -> Tagger:
    line, _, model = content.partition(b"\n")
    header: dict[str, Any] = json.loads(line)
    parts = model, header["tokenizer"], header["language"]
    # CRFsuite trusts its input, and would crash on a damaged model.
    if header["stepweave_tagger"] > _FORMAT or header["checksum"] != _checksum(*parts):
        raise ValueError("wrong format or checksum")
    return Tagger(*parts)


def _checksum(model: bytes, tokenizer: str, language: str) -> str:
    return digest(digest_bytes(model), tokenizer, language)


def entities_of(labels: Sequence[str]) -> list[Entity]:
    """Read B-kind, I-kind and O labels. An I that continues nothing begins an entity."""
    entities: list[Entity] = []
    for place, label in enumerate(labels):
        if label == "O":
            continue
        kind = label[2:]
        if label[0] == "I" and entities and (entities[-1].kind, entities[-1].end) == (kind, place):
            entities[-1] = entities[-1]._replace(end=place + 1)
        else:
            entities.append(Entity(kind, place, place + 1))
    return entities


def _labels(sentence: Sentence) -> list[str]:
    labels = ["O"] * len(sentence.tokens)
    for kind, start, end in sentence.entities:
        labels[start:end] = [f"B-{kind}"] + [f"I-{kind}"] * (end - start - 1)
    return labels


def _features(tokens: Sequence[str]) -> list[list[str]]:
    """None reads case, which generated text lacks."""
    words = ["<s>", "<s>", *("0" if token.isdigit() else token.lower() for token in tokens), "</s>", "</s>"]
    windows = (words[place : place + 5] for place in range(len(tokens)))
    return [
        [
            "bias",
            f"word={word}",
            f"head={word[:3]}",
            f"tail={word[-3:]}",
            f"ending={word[-2:]}",
            f"last={word[-1:]}",
            f"-2={second_before}",
            f"-1={before}",
            f"+1={after}",
            f"+2={second_after}",
            f"-1ending={before[-2:]}",
            f"+1ending={after[-2:]}",
            f"-1,0={before} {word}",
            f"0,+1={word} {after}",
            f"-2,-1={second_before} {before}",
        ]
        for second_before, before, word, after, second_after in windows
    ]
