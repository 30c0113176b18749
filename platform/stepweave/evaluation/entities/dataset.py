"""A folder of labelled text as training, validation and test sentences."""

import random
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from stepweave.corpus.tokenizers import Tokenizer, sentence_slices
from stepweave.errors import InputError
from stepweave.evaluation.entities.crf import Entity, Sentence
from stepweave.evaluation.entities.labelled_files import Document, read_brat, read_conll
from stepweave.storage import Location

_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation", "testa"), "val"),
    **dict.fromkeys(("test", "testb"), "test"),
}
_CONLL_FILE = re.compile(r".*\.(conll\w*|bio|iob2?|tsv)|(train|dev|val|valid|test)\.txt", re.IGNORECASE)
_STEP_NUMBER = re.compile(r"^[ \t]*\d+[.)](?=\s)", re.MULTILINE)
_DEEPEST_FOLDER = 8
_HELD_OUT_SHARE = 0.1


def read_splits(data: Location) -> tuple[dict[str, list[Document]], list[str]]:
    """The documents of train, val and test, and a line for each thing that was skipped."""
    if not data.exists():
        raise InputError(f"data is {data}, which does not exist. Give a folder of brat or CoNLL files.")
    splits: dict[str, list[Document]] = {"test": [], "val": [], "train": []}
    skipped = []
    for file, folders, sibling in _files(data.children() if data.is_folder() else [data], ()):
        if file.name.lower().endswith(".ann"):
            if sibling is None:
                skipped.append(f"{file}: no .txt file beside it")
            elif (document := read_brat(file, sibling)).entities:
                splits[_split_named(folders)].append(document)
            else:  # brat makes an empty file for each text that nobody has labelled yet
                skipped.append(f"{file}: no entities")
        elif _CONLL_FILE.fullmatch(file.name) and sibling is None:
            splits[_split_named([*folders, file.name])] += read_conll(file)
        elif file.name.lower().endswith(".txt") and sibling is None:
            skipped.append(f"{file}: no .ann file beside it. If it is CoNLL, end its name with .conll")
    skipped += _drop_repeats(splits)
    _hold_out(data, splits)
    return {name: splits[name] for name in ("train", "val", "test")}, skipped


def _files(
    entries: Sequence[Location], folders: tuple[str, ...]
) -> Iterator[tuple[Location, tuple[str, ...], Location | None]]:
    """Each visible file, the folders that lead to it, and the other half of its brat pair, if it has one."""
    by_name = {entry.name.lower(): entry for entry in entries}
    for entry in entries:
        stem, _, suffix = entry.name.lower().rpartition(".")
        if entry.name.startswith((".", "__MACOSX")):
            continue
        if not entry.is_folder():
            yield entry, folders, by_name.get(f"{stem}.{'txt' if suffix == 'ann' else 'ann'}")
        elif len(folders) < _DEEPEST_FOLDER:
            yield from _files(entry.children(), (*folders, entry.name))
        else:
            raise InputError(
                f"{entry} is more than {_DEEPEST_FOLDER} folders deep. Give a folder nearer to it."
            )


def _split_named(path: Sequence[str]) -> str:
    words = re.findall("[a-z]+", "/".join(path).lower())
    return next((_SPLIT_NAMES[word] for word in words if word in _SPLIT_NAMES), "train")


def _drop_repeats(splits: dict[str, list[Document]]) -> list[str]:
    """Keep each text in the first split that has it, so that no held-out text is trained on."""
    first: dict[str, Document] = {}
    skipped = []
    for name, documents in splits.items():
        splits[name] = []
        for document in documents:
            earlier = first.setdefault("".join(document.text.split()), document)
            if earlier is document:
                splits[name].append(document)
            else:
                skipped.append(f"{document.name}: the same text as {earlier.name}")
    return skipped


def _hold_out(data: Location, splits: dict[str, list[Document]]) -> None:
    missing = [name for name in ("test", "val") if not splits[name]]
    pool = splits["train"]
    if len(pool) <= len(missing):
        raise InputError(
            f"{data} has {len(pool)} labelled documents to train on, and needs at least {len(missing) + 1}. "
            "Give brat pairs (.txt and .ann) or CoNLL files (.conll, .conllu, .bio, .iob, .tsv)."
        )
    random.Random(0).shuffle(pool)
    size = max(1, round(_HELD_OUT_SHARE * len(pool)))
    for name in missing:
        splits[name] = [pool.pop() for _ in range(size)]


def labelled_sentences(document: Document, tokenizer: Tokenizer) -> Iterator[Sentence]:
    """Cut the text as generated text will be cut, and move each entity onto the tokens that it touches."""
    text = _STEP_NUMBER.sub(lambda match: " " * len(match[0]), document.text)  # generated steps have none
    entities = sorted(document.entities, key=lambda entity: entity.start - entity.end)
    for line in re.finditer(".+", text):
        tokens = tokenizer.split(line[0])
        here = [
            Entity(kind, start - line.start(), min(end, line.end()) - line.start())
            for kind, start, end in entities
            if line.start() <= start < line.end()
        ]
        placed = _on_tokens(here, line[0], tokens, tokenizer)
        for part in sentence_slices(tokens):
            inside = [
                Entity(kind, start - part.start, min(end, part.stop) - part.start)
                for kind, start, end in placed
                if part.start <= start < part.stop
            ]
            yield Sentence(tokens[part], inside)


def _on_tokens(
    entities: Sequence[Entity], line: str, tokens: Sequence[str], tokenizer: Tokenizer
) -> list[Entity]:
    """Where entities overlap, the first wins."""
    # A tokeniser drops spaces and may merge accents, so places are counted in the characters that it keeps.
    offsets = sorted({0, *(offset for entity in entities for offset in entity[1:])})
    sizes = (sum(map(len, tokenizer.split(line[start:end]))) for start, end in pairwise(offsets))
    kept = dict(zip(offsets, accumulate(sizes, initial=0), strict=True))
    borders = list(accumulate(map(len, tokens), initial=0))
    placed, taken = [], set[int]()
    for kind, start, end in entities:
        span = range(
            bisect_right(borders, kept[start]) - 1, min(len(tokens), bisect_left(borders, kept[end]))
        )
        if span and taken.isdisjoint(span):
            taken.update(span)
            placed.append(Entity(kind, span.start, span.stop))
    return placed
