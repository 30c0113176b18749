"""A shard is a Parquet file with a row per procedure. Every model reads the same shards."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from stepweave.corpus.photos import BadFile, decode_features
from stepweave.corpus.problems import Problem, quote, refuse
from stepweave.corpus.records import UNSTATED
from stepweave.features.encoders import Array
from stepweave.features.parquet import write_table
from stepweave.features.photo_cache import PhotoCache
from stepweave.features.prepared import Prepared
from stepweave.features.snapshot import PART_SIZE, Entry, read_part
from stepweave.features.vocabulary import Vocabulary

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


def write_shard(prepared: Prepared, split: str, number: int, packs: Sequence[str]) -> None:
    """`packs` are the files of the photo cache that hold this shard's images."""
    entries = read_part(prepared.workspace, prepared.snapshot.splits[split].parts[number])
    vocabulary = prepared.vocabulary()
    encoded = {}
    if prepared.encoder:
        wanted = {photo for entry in entries for photo in entry.photos if photo}
        encoded = PhotoCache(prepared.workspace.photo_features(prepared.encoder.key)).read(packs, wanted)
    vectors = prepared.snapshot.photo_folder.map(
        lambda each: _photo_vectors(prepared, each, encoded), entries
    )
    rows = []
    for place, entry in enumerate(entries):
        procedure, tree = entry.procedure, entry.tree
        has_photo = [photo is not None for photo in entry.photos]
        row = input_row(vocabulary, vectors[place], has_photo, procedure.materials, procedure.language)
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
    write_table(prepared.shard(split, number), pa.Table.from_pylist(rows, SCHEMA))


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


def photos_of(row: Row) -> Array:
    return np.frombuffer(row["photos"], np.float32).reshape(len(row["has_photo"]), -1)


def _photo_vectors(prepared: Prepared, entry: Entry, encoded: dict[str, Array]) -> Array:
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
