"""Makes shards, fitted tensors and embeddings on Ray Data. Ray starts only for work that needs it."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from stepweave.cluster.connection import Cluster, is_remote
from stepweave.cluster.placement import Node
from stepweave.cluster.spreading import in_this_process, spread, spread_over_actors
from stepweave.corpus.problems import refuse
from stepweave.corpus.records import SPLITS
from stepweave.errors import InputError
from stepweave.evaluation.ranks import Item
from stepweave.features.embeddings import StoredEmbeddings
from stepweave.features.encoders import Encoder, PhotoEncoder, build_encoder
from stepweave.features.floor_texts import write_floor_texts
from stepweave.features.photo_cache import PackEncoder, PhotoCache, image_files
from stepweave.features.rows import write_shard
from stepweave.features.shards import CHAT_FORMAT, CLEANED, KNOWN_MATERIALS, MANIFEST_FORMAT, Prepared
from stepweave.features.snapshot import read_part
from stepweave.features.tower import Tower, TowerEncoder
from stepweave.features.vocabulary import Vocabulary
from stepweave.progress import Progress
from stepweave.storage.integrity import is_whole, remove_checked, write_checked_json

PACK_SIZE = 128  # photos that an actor encodes and stores at a time
_FEW_PROCEDURES, _FEW_PHOTOS = 1000, 500  # whose shards and `pixels` take less time than Ray Data's start
_ACTORS_PER_GPU = 4
_SHARD_GIGABYTES = 16
_SHARD_COPIES = 3  # that are in memory while one is written
_LARGE_MODELS_PER_NODE = 4
_KNOWN_MATERIALS = 2000  # that a text can be caught naming unlisted
_FITTING = {
    "words": "Fitting word vectors",
    "phases": "Clustering steps into phases",
    "joint": "Fitting the photo-to-step embedding",
    "examples": "Keeping examples for the language model",
    "photo_words": "Learning which words go with a photo",
}


def prepare(
    prepared: Prepared, needs: Collection[str], cluster: Cluster, progress: Progress, use_gpus: bool
) -> int:
    """Returns the number of photos that had to be encoded."""
    encoded = prepare(prepared.trained_on, (), cluster, progress, use_gpus) if prepared.trained_on else 0

    def connect() -> list[Node]:
        nodes = _nodes(cluster, use_gpus)
        cluster.require_shared(prepared.snapshot.photo_folder, "corpus")
        return nodes

    if not prepared.has_shards():
        encoded += make_shards(prepared, connect, progress)
    if prepared.unfitted(needs):
        cluster.connect()
        make_fitted(prepared, needs, progress)
    return encoded


def make_shards(prepared: Prepared, connect: Callable[[], Sequence[Node]], progress: Progress) -> int:
    """Returns the number of photos that had to be encoded."""
    size = sum(split.size for split in prepared.snapshot.splits.values())
    nodes = connect() if size > _FEW_PROCEDURES or prepared.tower or is_remote() else ()
    each_of: Callable[..., Iterable[Any]] = spread if nodes else in_this_process
    if prepared.tower and not is_whole(prepared.chat_format_file):
        progress.begin(f"Checking how {prepared.tower.name} reads a photo")
        calls = [(prepared, prepared.tower)]
        list(spread_over_actors(_write_chat_format, calls, progress, *_for_large(nodes)))
    room: Any = _room_for_shards(prepared, nodes) if prepared.tower else ()
    encoded, pack_of = 0, {}
    for encoder in (each for each in (prepared.encoder, prepared.tower) if each):
        count, pack_of[encoder.key] = _encode_photos(prepared, encoder, connect, progress)
        encoded = max(encoded, count)

    progress.begin("Counting words")
    counts, parts = Counts(), [(part,) for part in prepared.snapshot.splits["train"].parts]
    for each in each_of(partial(count_words, prepared), parts, progress):
        counts.add(each)
    in_steps, lengths = counts.in_steps, counts.lengths
    if prepared.trained_on:
        vocabulary = prepared.trained_on.vocabulary()
    elif pieces := prepared.pieces:
        vocabulary = Vocabulary.of_pieces(pieces)
    else:
        vocabulary = Vocabulary.build(in_steps, counts.in_materials, prepared.min_count, prepared.tokenizer)
    write_checked_json(prepared.vocabulary_file, asdict(vocabulary))

    progress.begin("Writing shards")
    shards = [
        (split, number, _packs_for(prepared, part, pack_of))
        for split in SPLITS
        for number, part in enumerate(prepared.snapshot.splits[split].parts)
    ]
    if own := [shard for shard in shards if not prepared.is_borrowed(shard[0])]:
        list(each_of(partial(write_shard, prepared), own, progress, *room))

    progress.begin("Computing the floors")
    scored = [(split, number) for split, number, _ in shards if split != "train"]
    list(each_of(partial(write_floor_texts, prepared), scored, progress))

    # Generation stops at a length that 99% of the training steps keep to.
    longest = np.quantile(list(lengths), 0.99, weights=list(lengths.values()), method="inverted_cdf")
    commonest_materials = sorted(counts.materials, key=lambda name: (-counts.materials[name], name))
    manifest = {
        "version": MANIFEST_FORMAT,
        "words": in_steps.total(),
        "max_words": int(longest),
        "counts": vocabulary.counts(in_steps, lengths.total()),
        KNOWN_MATERIALS: commonest_materials[:_KNOWN_MATERIALS],
    }
    write_checked_json(prepared.manifest_file, manifest)
    remove_checked(prepared.folder / CLEANED)
    return encoded


def make_fitted(prepared: Prepared, needs: Collection[str], progress: Progress) -> None:
    for name in prepared.unfitted(needs):
        progress.begin(_FITTING[name])
        list(spread(partial(_fit, prepared), [(name,)], progress))


def embed(
    embeddings: StoredEmbeddings, items: Iterable[Item], cluster: Cluster, progress: Progress, use_gpus: bool
) -> None:
    """Stores the embeddings that are missing."""
    if not (packs := embeddings.missing_packs(items)):
        return
    actors, gpus = _for_large(_nodes(cluster, use_gpus))
    progress.begin(f"Embedding for {embeddings.model.metric}: {sum(map(len, packs)):,} texts and photos")
    list(spread_over_actors(embeddings.add_pack, [(pack,) for pack in packs], progress, actors, gpus))


def _fit(prepared: Prepared, name: str) -> None:
    from stepweave.features.fitting import fit  # torch and gensim load in the worker alone

    fit(prepared, name)


def _write_chat_format(prepared: Prepared, tower: Tower) -> None:
    from stepweave.features.chat_format import find_chat_format

    found = find_chat_format(tower, prepared.workspace.language_model(str(prepared.language_model)))
    write_checked_json(prepared.chat_format_file, {"version": CHAT_FORMAT, **found})


def _room_for_shards(prepared: Prepared, nodes: Sequence[Node]) -> tuple[int, ...]:
    """The bytes that writing one takes, and how many are written at once."""
    parts = (part for split in prepared.snapshot.splits.values() for part in split.parts)
    steps = max(sum(len(entry.photos) for entry in read_part(prepared.workspace, part)) for part in parts)
    largest, memory = 4 * steps * prepared.chat_format()["numbers"], max(node.memory for node in nodes)
    if largest > (limit := min(_SHARD_GIGABYTES * 1e9, memory / _SHARD_COPIES)):
        raise InputError(
            f"The photos would take {largest / 1e9:.1f} GB in a shard, and the limit is {limit / 1e9:.1f}: "
            f"a third of a node's memory, up to {_SHARD_GIGABYTES}. Lower model_args.resolution, or give "
            "the job more memory."
        )
    needed = _SHARD_COPIES * largest
    return () if math.isinf(memory) else (needed, int(sum(node.memory // needed for node in nodes)))


def _encode_photos(
    prepared: Prepared, encoder: Encoder | Tower, connect: Callable[[], Sequence[Node]], progress: Progress
) -> tuple[int, dict[str, str]]:
    """The number of photos encoded now, and the pack that holds each photo."""
    cache = PhotoCache(prepared.workspace.photo_features(encoder.key))
    cached = cache.index()
    files = image_files(
        prepared.snapshot, prepared.workspace, [each for each in SPLITS if not prepared.is_borrowed(each)]
    )
    missing = list({file.photo: file for file in files if file.photo not in cached}.values())
    if not missing:
        return 0, cached

    is_light = isinstance(encoder, Encoder) and not encoder.weights and len(missing) <= _FEW_PHOTOS
    nodes = () if is_light and not is_remote() else connect()
    progress.begin(f"Encoding {len(missing):,} photos ({encoder.name})")
    packs = [(missing[start : start + PACK_SIZE],) for start in range(0, len(missing), PACK_SIZE)]
    build: Callable[[], PhotoEncoder]
    if isinstance(encoder, Tower):
        assert prepared.language_model_folder is not None
        build = partial(
            TowerEncoder, encoder, prepared.language_model_folder, prepared.chat_format()["layout"]
        )
        actors, share = _for_large(nodes)
    else:
        weights = encoder.weights.read_bytes() if encoder.weights else None
        build = partial(build_encoder, encoder.name, weights, encoder.precision, encoder.resizing)
        gpus = int(sum(node.gpus for node in nodes)) if weights else 0
        # On a GPU the decoding of JPEGs is the slow part, so several actors share one.
        actors = min(int(sum(node.cpus for node in nodes)), _ACTORS_PER_GPU * gpus or len(packs))
        share = bool(gpus) / _ACTORS_PER_GPU
    work = PackEncoder(prepared.snapshot, cache, build)
    each_of = partial(spread_over_actors, actors=actors, gpus=share) if nodes else in_this_process
    if problems := [*chain.from_iterable(each_of(work, packs, progress))]:
        refuse(prepared.snapshot.corpus, problems)
    return len(missing), cache.index()


def _nodes(cluster: Cluster, use_gpus: bool) -> list[Node]:
    return [node if use_gpus else replace(node, gpus=0) for node in cluster.connect()]


def _for_large(nodes: Sequence[Node]) -> tuple[int, float]:
    """How many actors hold a model of gigabytes, and the GPUs of each."""
    gpus = int(sum(node.gpus for node in nodes))
    return gpus or int(sum(min(node.cpus, _LARGE_MODELS_PER_NODE) for node in nodes)), min(gpus, 1)


def _packs_for(prepared: Prepared, part: str, pack_of: dict[str, dict[str, str]]) -> dict[str, list[str]]:
    photos = [photo for entry in read_part(prepared.workspace, part) for photo in entry.photos]
    return {key: sorted({each[photo] for photo in photos if photo in each}) for key, each in pack_of.items()}


@dataclass
class Counts:
    """What the training split's texts hold, counted a part at a time."""

    in_steps: Counter[str] = field(default_factory=Counter)  # words
    in_materials: Counter[str] = field(default_factory=Counter)
    materials: Counter[str] = field(default_factory=Counter)  # whole names
    lengths: Counter[int] = field(default_factory=Counter)  # steps, by their number of words

    def add(self, other: "Counts") -> None:
        for name, counter in vars(self).items():
            counter.update(getattr(other, name))


def count_words(prepared: Prepared, part: str) -> Counts:
    counts = Counts()
    for entry in read_part(prepared.workspace, part):
        procedure = entry.procedure
        split = prepared.tokenizer_for(procedure.language).split
        for tokens in (split(step.text) for step in procedure.steps):
            counts.in_steps.update(tokens)
            counts.lengths[len(tokens)] += 1
        counts.in_materials.update(token for material in procedure.materials for token in split(material))
        counts.materials.update(procedure.materials)
    return counts
