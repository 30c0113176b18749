"""What some models need beside the shards, fitted on the training split, such as word vectors.

These belong to the corpus, not to a trial, so their seed is fixed.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial

import safetensors.torch
import torch

from stepweave.features.collate import Collator
from stepweave.features.rows import SCHEMA
from stepweave.features.shards import FITTED_FILES, Prepared
from stepweave.storage.integrity import read_checked, read_checked_table, write_checked, write_checked_json
from stepweave_models.batch import Batch
from stepweave_models.photo_words import without_held_out

WORD_WIDTH = 300
_SEED = 0


def fit(prepared: Prepared, name: str) -> None:
    from stepweave_models.fitting import fit_examples, fit_joint, fit_phases, fit_photo_words

    train, val = (partial(_batches, prepared, split) for split in ("train", "val"))
    if name == "words":
        tensors = {"word_vectors": _word_vectors(prepared)}
    elif name == "examples":
        tensors = fit_examples(train)
    elif name == "photo_words":
        snapshot = prepared.snapshot
        procedures = (entry.procedure for entry in snapshot.entries(prepared.workspace, "train"))
        groups = [each.joined or each.group or each.line for each in procedures]
        tensors = fit_photo_words(train, groups, snapshot.splits["train"].steps)
    elif name == "phases":
        tensors = fit_phases(train, _read(prepared, "words")["word_vectors"], _SEED)
    else:
        tensors, figures = fit_joint(train, val, _read(prepared, "words")["word_vectors"], _SEED)
        write_checked_json(prepared.fitted(name, ".json"), figures)
    data = safetensors.torch.save({key: tensor.contiguous() for key, tensor in tensors.items()})
    write_checked(prepared.fitted(name), data)


def load_fitted(prepared: Prepared, needs: Collection[str]) -> dict[str, torch.Tensor]:
    """Only the tensors that a model with these needs reads."""
    tensors = {key: value for need in needs for key, value in _read(prepared, FITTED_FILES[need]).items()}
    unread = tuple(bank for bank in ("retrieval", "training_texts") if bank not in needs)
    return {key: value for key, value in tensors.items() if not key.startswith(unread)}


def photo_words_of(prepared: Prepared) -> dict[str, torch.Tensor]:
    """For `decoding=rerank` with a model that was trained without them."""
    for name in prepared.unfitted(["photo_words"]):
        fit(prepared, name)
    return without_held_out(load_fitted(prepared, ["photo_words"]))


def _read(prepared: Prepared, name: str) -> dict[str, torch.Tensor]:
    return safetensors.torch.load(read_checked(prepared.fitted(name)))


def _batches(prepared: Prepared, split: str) -> Iterator[Batch]:
    collator = Collator(prepared.vocabulary().size)
    for shard in prepared.shards(split):
        for rows in read_checked_table(shard, SCHEMA.names).to_batches(max_chunksize=64):
            yield collator.with_targets(rows.to_pylist())


@dataclass(frozen=True)
class _Sentences:
    """Steps and material names as lists of ids. gensim passes over them once an epoch."""

    prepared: Prepared

    def __iter__(self) -> Iterator[list[int]]:
        for shard in self.prepared.shards("train"):
            for row in read_checked_table(shard, ["words", "materials"]).to_pylist():
                yield from row["words"] + row["materials"]


def _word_vectors(prepared: Prepared) -> torch.Tensor:
    """Skip-gram word2vec, centred and of unit length. The special words stay zero."""
    from gensim.models import Word2Vec

    # gensim's five passes suit millions of words; a small corpus gets more. Only one thread repeats exactly.
    epochs = min(20, max(5, 1_000_000 // prepared.manifest()["words"]))
    model = Word2Vec(
        _Sentences(prepared), vector_size=WORD_WIDTH, sg=1, min_count=1, epochs=epochs, seed=_SEED, workers=1
    )
    learned = torch.tensor(model.wv.vectors)
    vectors = torch.zeros(len(prepared.vocabulary().words), WORD_WIDTH)
    vectors[model.wv.index_to_key] = torch.nn.functional.normalize(learned - learned.mean(dim=0), dim=1)
    return vectors
