"""Runs the stages of preparation on Ray Data. Each stage skips what the workspace already holds."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain

import numpy as np

from stepweave.cluster.placement import Node
from stepweave.cluster.spreading import spread, spread_over_actors
from stepweave.corpus.problems import refuse
from stepweave.corpus.records import SPLITS
from stepweave.features.counting import Counts, count_words
from stepweave.features.floor_texts import write_floor_texts
from stepweave.features.photo_cache import PhotoCache
from stepweave.features.photo_packs import PackEncoder, image_files
from stepweave.features.prepared import MANIFEST_FORMAT, Prepared
from stepweave.features.shards import write_shard
from stepweave.features.snapshot import read_part
from stepweave.features.vocabulary import Vocabulary
from stepweave.progress import Progress

PACK_SIZE = 128  # photos that an actor encodes and stores at a time
_ACTORS_PER_GPU = 4
_PANTRY = 2000  # materials that a text can be caught naming unlisted
_FITTING = {
    "words": "Fitting word vectors",
    "phases": "Clustering steps into phases",
    "joint": "Fitting the photo-to-step embedding",
    "examples": "Keeping examples for the language model",
}


def make_shards(prepared: Prepared, nodes: Sequence[Node], progress: Progress) -> int:
    """Returns the number of photos that had to be encoded."""
    encoded, pack_of = _encode_photos(prepared, nodes, progress)

    progress.begin("Counting words")
    counts, parts = Counts(), [(part,) for part in prepared.snapshot.splits["train"].parts]
    for each in spread(partial(count_words, prepared), parts, progress):
        counts.add(each)
    in_steps, lengths = counts.in_steps, counts.lengths
    if pieces := prepared.pieces():
        vocabulary = Vocabulary.of_pieces(pieces)
    else:
        vocabulary = Vocabulary.build(in_steps, counts.in_materials, prepared.min_count, prepared.tokenizer)
    prepared.vocabulary_file.write_json(asdict(vocabulary))

    progress.begin("Writing shards")
    shards = [
        (split, number, _packs_for(prepared, part, pack_of))
        for split in SPLITS
        for number, part in enumerate(prepared.snapshot.splits[split].parts)
    ]
    list(spread(partial(write_shard, prepared), shards, progress))

    progress.begin("Finding the floors' texts")
    scored = [(split, number) for split, number, _ in shards if split != "train"]
    list(spread(partial(write_floor_texts, prepared), scored, progress))

    # Generation stops at a length that 99% of the training steps keep to.
    longest = np.quantile(list(lengths), 0.99, weights=list(lengths.values()), method="inverted_cdf")
    prepared.manifest_file.write_json(
        {
            "version": MANIFEST_FORMAT,
            "words": in_steps.total(),
            "max_words": int(longest),
            "counts": vocabulary.counts(in_steps, lengths.total()),
            "pantry": sorted(counts.materials, key=lambda name: (-counts.materials[name], name))[:_PANTRY],
        }
    )
    return encoded


def make_fitted(prepared: Prepared, needs: Collection[str], progress: Progress) -> None:
    for name in prepared.unfitted(needs):
        progress.begin(_FITTING[name])
        list(spread(partial(_fit, prepared), [(name,)], progress))


def _fit(prepared: Prepared, name: str) -> None:
    from stepweave.features.fitting import fit  # torch and gensim load in the worker alone

    fit(prepared, name)


def _encode_photos(
    prepared: Prepared, nodes: Sequence[Node], progress: Progress
) -> tuple[int, dict[str, str]]:
    """The number of photos encoded now, and the pack that holds each photo."""
    if prepared.encoder is None:
        return 0, {}
    cache = PhotoCache(prepared.workspace.photo_features(prepared.encoder.key))
    cached = cache.index()
    missing = list({file.photo: file for file in image_files(prepared) if file.photo not in cached}.values())
    if not missing:
        return 0, cached

    progress.begin(f"Encoding {len(missing):,} photo{'s' * (len(missing) > 1)} with {prepared.encoder.name}")
    packs = [(missing[start : start + PACK_SIZE],) for start in range(0, len(missing), PACK_SIZE)]
    weights = prepared.encoder.weights.read_bytes() if prepared.encoder.weights else None
    gpus = int(sum(node.gpus for node in nodes)) if weights else 0
    # On a GPU the decoding of JPEGs is the slow part, so several actors share one.
    actors = min(int(sum(node.cpus for node in nodes)), _ACTORS_PER_GPU * gpus or len(packs))
    work, share = PackEncoder(prepared, weights), bool(gpus) / _ACTORS_PER_GPU
    if problems := [*chain.from_iterable(spread_over_actors(work, packs, progress, actors, share))]:
        refuse(prepared.snapshot.corpus, problems)
    return len(missing), cache.index()


def _packs_for(prepared: Prepared, part: str, pack_of: dict[str, str]) -> list[str]:
    photos = (photo for entry in read_part(prepared.workspace, part) for photo in entry.photos)
    return sorted({pack_of[photo] for photo in photos if photo in pack_of})
