"""What the text floors write for each validation and test step. All draw on the training split alone.

Q photos to answer, T training photos, F photo features.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stepweave.corpus.records import Procedure
from stepweave.corpus.tokenizers import Tokenizer, tokenizer_for
from stepweave.digests import digest
from stepweave.evaluation.constant_text import MOST_PROCEDURES, paragraphs
from stepweave.evaluation.scoring import languages_of
from stepweave.features.rows import Row, photos_of
from stepweave.features.shards import Prepared
from stepweave.features.snapshot import read_part
from stepweave.keys import STAGE_VERSIONS, constant_text_key
from stepweave.storage.integrity import (
    is_whole,
    read_checked_json,
    read_checked_table,
    readable,
    write_checked_json,
)

BANK_SHARDS = 16  # Comparing each photo with all training photos would take quadratic time.
_FORMAT = 1


def write_floor_texts(prepared: Prepared, split: str, number: int) -> None:
    """For one shard, a random training step's text and the nearest training photo's, by cosine.

    The bank streams past a shard at a time. A step without a photo has no nearest one, and gets its
    random text.
    """
    columns = ["id", "photos", "has_photo", "words"]
    rows = read_checked_table(prepared.shard(split, number), columns).to_pylist()
    queries_QF, asks_Q = _unit_photos(rows)
    parts = prepared.snapshot.splits["train"].parts
    texts: list[str] = []
    nearest_Q, best_Q = np.zeros(len(asks_Q), int), np.full(len(asks_Q), -np.inf)
    for shard in _bank(parts):
        bank = read_checked_table(prepared.shard("train", shard), ["photos", "has_photo"]).to_pylist()
        photos_TF, present_T = _unit_photos(bank)
        cosines_QT = np.where(present_T, queries_QF @ photos_TF.T, -np.inf)
        closer_Q = asks_Q & (cosines_QT.max(axis=1) > best_Q)
        best_Q[closer_Q] = cosines_QT.max(axis=1)[closer_Q]
        nearest_Q[closer_Q] = len(texts) + cosines_QT.argmax(axis=1)[closer_Q]
        texts += [
            step.text for each in read_part(prepared.workspace, parts[shard]) for step in each.procedure.steps
        ]

    draws = [int(digest(row["id"], at), 16) % len(texts) for row in rows for at in range(len(row["words"]))]
    random = np.array(texts, object)[draws]
    nearest = np.where(np.isfinite(best_Q), np.array(texts, object)[nearest_Q], random)

    ends = np.cumsum([len(row["words"]) for row in rows])[:-1]
    by_procedure = zip(rows, np.split(random, ends), np.split(nearest, ends), strict=True)
    floors = {
        row["id"]: {"random_text": list(drawn), "nearest_photo": list(near)}
        for row, drawn, near in by_procedure
    }
    write_checked_json(prepared.floor_texts(split)[number], floors)


def read_floor_texts(prepared: Prepared, split: str) -> dict[str, dict[str, list[str]]]:
    """By procedure, then by floor."""
    files = prepared.floor_texts(split)
    return {name: texts for file in files for name, texts in read_checked_json(file).items()}


def constant_texts(prepared: Prepared, max_steps: int | None) -> dict[str, dict[str, str]]:
    """The paragraphs of `constant_text`: by language, the commonest first, and then by what they aim at."""
    file = prepared.workspace.constant_text(_training_text_key(prepared, max_steps))
    if not is_whole(file):
        found = {
            language: paragraphs(procedures[:MOST_PROCEDURES], language, tokenizer, max_steps)
            for language, tokenizer, procedures in _bank_by_language(prepared)
        }
        write_checked_json(file, {"version": _FORMAT, "paragraphs": found})
    return dict(readable(read_checked_json(file), _FORMAT, file)["paragraphs"])


def texts_without_photos(
    prepared: Prepared, max_steps: int | None, reads: Sequence[str]
) -> dict[str, dict[str, list[str]]]:
    """For the test split: by procedure, and then by what they aim at."""
    snapshot, workspace = prepared.snapshot, prepared.workspace
    tested = snapshot.content("test", ["steps", "materials"]), snapshot.titles("train", "test")
    file = workspace.constant_text(
        digest(_training_text_key(prepared, max_steps), reads, tested, STAGE_VERSIONS["without_photos"])
    )
    if not is_whole(file):
        from stepweave.evaluation.blind.writer import BlindWriter  # scikit-learn would slow every command

        writers = {
            language: BlindWriter(procedures, tokenizer, reads, max_steps)
            for language, tokenizer, procedures in _bank_by_language(prepared)
        }
        commonest = next(iter(writers.values()))
        procedures = [entry.procedure for entry in snapshot.entries(workspace, "test")]
        texts = {
            procedure.id: writers.get(language, commonest).write(procedure)
            for procedure, language in zip(procedures, languages_of(procedures), strict=True)
        }
        write_checked_json(file, {"version": _FORMAT, "texts": texts})
    return dict(readable(read_checked_json(file), _FORMAT, file)["texts"])


def _training_text_key(prepared: Prepared, max_steps: int | None) -> str:
    words_only = replace(prepared, encoder=None, min_count=1, language_model=None, tower=None)
    content = prepared.snapshot.content("train", ["steps", "materials", "references"])
    return constant_text_key(content, words_only.method_for(prepared.snapshot.languages), max_steps)


def _bank_by_language(prepared: Prepared) -> Iterator[tuple[str, Tokenizer, list[Procedure]]]:
    """The commonest language first, and its training procedures in the order of their hashes."""
    parts = prepared.snapshot.splits["train"].parts
    bank = [
        each.procedure for number in _bank(parts) for each in read_part(prepared.workspace, parts[number])
    ]
    bank.sort(key=lambda procedure: digest(procedure.id))
    languages = languages_of(bank)
    for language, _ in Counter(languages).most_common():
        chosen = [each for each, its in zip(bank, languages, strict=True) if its == language]
        yield language, tokenizer_for(prepared.tokenizer, language), chosen


def _bank(parts: Sequence[str]) -> list[int]:
    return list(np.linspace(0, len(parts) - 1, min(len(parts), BANK_SHARDS)).round().astype(int))


def _unit_photos(rows: Sequence[Row]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    photos = np.concatenate([photos_of(row) for row in rows])
    lengths = np.linalg.norm(photos, axis=1, keepdims=True)
    return photos / np.maximum(lengths, 1e-30), np.concatenate([row["has_photo"] for row in rows])
