"""What a shard holds. It is a Parquet file with a row per procedure."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from stepweave.corpus.photos import BadFile, decode_features
from stepweave.corpus.problems import Problem, quote, refuse
from stepweave.corpus.records import UNSTATED
from stepweave.features.encoders import Array
from stepweave.features.photo_cache import PhotoCache
from stepweave.features.shards import Prepared
from stepweave.features.snapshot import PART_SIZE, SnapshotEntry, read_part
from stepweave.features.vocabulary import Vocabulary
from stepweave.storage.integrity import (
    write_checked_table,
)

Row = dict[str, Any]

_IDS = pa.list_(pa.list_(pa.int32()))
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "language": pa.string(),
        "source": pa.int32(),  # the procedure's place in the training split; -1 in the others
        "photos": pa.binary(),  # steps × photo width float32, zero where a photo is missing
        "has_photo": pa.list_(pa.bool_()),
        "words": _IDS,
        "materials": _IDS,
        "unseen": pa.list_(pa.string()),  # the words of its materials that the vocabulary lacks
        "tree_kind": pa.string(),
        "material_parents": pa.list_(pa.int32()),
        "step_parents": pa.list_(pa.int32()),  # without the last step's
    }
)
# A vision-language model's shards have these too. The first is steps × tokens × width float32.
_FOR_A_TOWER = pa.schema({"tokens": pa.large_binary(), "title": pa.list_(pa.int32())})
PHOTO_COLUMNS = ("photos", "tokens")


def write_shard(prepared: Prepared, split: str, number: int, packs: Mapping[str, Sequence[str]]) -> None:
    """`packs` are, for each encoder's key, the files of its photo cache that hold this shard's images."""
    entries = read_part(prepared.workspace, prepared.snapshot.splits[split].parts[number])
    vocabulary = prepared.vocabulary()
    wanted = {photo for entry in entries for photo in entry.photos if photo}
    encoded, sequences = (
        PhotoCache(prepared.workspace.photo_features(each.key)).read(packs[each.key], wanted) if each else {}
        for each in (prepared.encoder, prepared.tower)
    )
    blank = np.zeros(prepared.chat_format()["numbers"] if prepared.tower else 0, np.float32)
    vectors = prepared.snapshot.photo_folder.map(
        lambda each: _photo_vectors(prepared, each, encoded), entries
    )
    rows = []
    for place, entry in enumerate(entries):
        procedure, tree = entry.procedure, entry.tree
        has_photo = [photo is not None for photo in entry.photos]
        row = input_row(vocabulary, vectors[place], has_photo, procedure.materials, procedure.language)
        if prepared.tower:
            tokens_SQ = np.stack([sequences[photo] if photo else blank for photo in entry.photos])
            row |= tower_columns(vocabulary, tokens_SQ, procedure.title)
        tokens = vocabulary.tokenizer_for(procedure.language).split
        rows.append(
            row
            | {
                "id": procedure.id,
                "source": number * PART_SIZE + place if split == "train" else -1,
                "words": [vocabulary.encode(tokens(step.text), row["unseen"]) for step in procedure.steps],
                "tree_kind": tree.by or UNSTATED,
                "material_parents": tree.materials,
                "step_parents": tree.steps[:-1],
            }
        )
    schema = pa.unify_schemas([SCHEMA, _FOR_A_TOWER]) if prepared.tower else SCHEMA
    del sequences  # a vision-language model's are gigabytes, as is each further copy
    table = pa.Table.from_pylist(rows, schema)
    del rows
    write_checked_table(prepared.shard(split, number), table)


def input_row(
    vocabulary: Vocabulary,
    vectors: Array,
    has_photo: Sequence[bool],
    materials: Sequence[str],
    language: str | None,
) -> Row:
    """The columns that generation reads."""
    names = list(map(vocabulary.tokenizer_for(language).split, materials))
    unseen = vocabulary.unseen(chain(*names))
    return {
        "language": language,
        "source": -1,
        "photos": vectors.tobytes(),
        "has_photo": list(has_photo),
        "materials": [vocabulary.encode(name, unseen) for name in names],
        "unseen": unseen,
    }


def tower_columns(vocabulary: Vocabulary, tokens: Array, title: str | None) -> Row:
    pieces = vocabulary.tokenizer_for(None).split(title or "")
    return {"tokens": tokens.tobytes(), "title": vocabulary.encode(pieces)}


def photos_of(row: Row, column: str = "photos") -> Array:
    return np.frombuffer(row[column], np.float32).reshape(len(row["has_photo"]), -1)


def _photo_vectors(prepared: Prepared, entry: SnapshotEntry, encoded: dict[str, Array]) -> Array:
    corpus = prepared.snapshot.corpus
    vectors = np.zeros((len(entry.photos), prepared.photo_width), np.float32)
    for vector, step, photo in zip(vectors, entry.procedure.steps, entry.photos, strict=True):
        if photo and step.features:
            try:
                vector[:] = decode_features(prepared.snapshot.read_photo(step.features, photo))
            except BadFile as reason:
                refuse(corpus, [Problem(entry.procedure.line, f"{quote(step.features)}: {reason}")])
        elif photo:
            vector[:] = encoded[photo]
    return vectors
