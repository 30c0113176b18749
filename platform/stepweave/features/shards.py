"""A corpus as models read it: the keys and files of its shards, and of what is fitted on them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter

from stepweave.corpus.limits import STEP_WORDS
from stepweave.corpus.records import SPLITS
from stepweave.corpus.tokenizers import Tokenizer, tokenizer_for, tokenizer_key
from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.features.encoders import Encoder
from stepweave.features.language_models import TOKENIZER, piece_tokenizer
from stepweave.features.snapshot import PART_SIZE, Snapshot
from stepweave.features.tower import Tower
from stepweave.features.vocabulary import Vocabulary
from stepweave.keys import chat_format_key, fitted_key, method_key, shards_key
from stepweave.storage import Location
from stepweave.storage.integrity import (
    is_whole,
    read_checked,
    read_checked_json,
    read_checked_table,
    readable,
)
from stepweave.workspace import Workspace

MANIFEST_FORMAT, CHAT_FORMAT = 1, 2
CLEANED = "cleaned"  # an empty file, where `clean` has removed the shards
KNOWN_MATERIALS = "pantry"  # their key in a manifest
# The file of fitted tensors that meets each need of a model, in the order in which they must be made.
FITTED_FILES = {
    "words": "words",
    "phases": "phases",
    "joint": "joint",
    "retrieval": "joint",
    "examples": "examples",
    "photo_words": "photo_words",
    "training_texts": "photo_words",
}
_ENCODER: TypeAdapter[Encoder | None] = TypeAdapter(Encoder | None)


@dataclass(frozen=True)
class Prepared:
    """One way of preparing a snapshot, and the folder that holds the outcome."""

    workspace: Workspace
    snapshot: Snapshot
    encoder: Encoder | None  # None where the corpus has no image
    tokenizer: str
    min_count: int
    method: str  # a digest of all the above, of the corpus only the languages that a model learns from
    key: str
    language_model: str | None = None  # the digest of the one whose pieces stand for words
    has_long_steps: bool = False  # so many that STEP_WORDS, and not the corpus, limits what a model writes
    trained_on: "Prepared | None" = None  # where the vocabulary is that of another corpus
    tower: Tower | None = None  # that of `language_model`, if the photos are also wanted as its tokens

    @staticmethod
    def plan(
        workspace: Workspace,
        snapshot: Snapshot,
        encoder: Encoder | None,
        tokenizer: str,
        min_count: int,
        language_model: str | None,
        tower: Tower | None = None,
    ) -> "Prepared":
        if encoder and snapshot.feature_width not in (None, encoder.width):
            raise InputError(
                f"{snapshot.corpus} has ready vectors of {snapshot.feature_width} numbers beside its "
                f"photos, and encoder={encoder.name} gives {encoder.width}. Choose the one that made them."
            )
        prepared = Prepared(
            workspace, snapshot, encoder, tokenizer, min_count, "", "", language_model, tower=tower
        )
        prepared._require_readable(snapshot)
        fitted_on = [*snapshot.splits["train"].languages, *snapshot.splits["val"].languages]
        return replace(
            prepared,
            method=prepared.method_for(fitted_on or snapshot.languages),  # 0.1 uploaded none by split
            key=shards_key(prepared.method_for(snapshot.languages), prepared._content(snapshot)),
            has_long_steps=prepared._finds_long_steps(),
        )

    def method_for(self, languages: Iterable[str | None]) -> str:
        tokenizers = sorted({tokenizer_key(self.tokenizer, language) for language in languages})
        encoder, tower = (each.key if each else None for each in (self.encoder, self.tower))
        return method_key(encoder, tokenizers, self.min_count, self.language_model, tower)

    def applied_to(self, other: Snapshot) -> "Prepared":
        """Another corpus in this one's vocabulary. An empty split of it is filled with this one's."""
        self._require_readable(other)
        source = self.trained_on or self
        splits = {
            name: each if each.size else source.snapshot.splits[name] for name, each in other.splits.items()
        }
        snapshot = replace(other, splits=splits)
        key = shards_key(self.method_for(other.languages), digest(self._content(snapshot), source.key))
        return replace(self, snapshot=snapshot, key=key, trained_on=source)

    def to_json(self) -> dict[str, Any]:
        """A part of a stored trial, whose version covers it. It names no workspace, as that may move."""
        return {
            "key": self.key,
            "method": self.method,
            "snapshot": self.snapshot.to_json(),
            "encoder": _ENCODER.dump_python(self.encoder, mode="json"),
            "tokenizer": self.tokenizer,
            "min_count": self.min_count,
            "language_model": self.language_model,
            "tower": self.tower and asdict(self.tower),
            "has_long_steps": self.has_long_steps,
            "trained_on": self.trained_on and self.trained_on.to_json(),
        }

    @staticmethod
    def from_json(stored: Mapping[str, Any], workspace: Workspace) -> "Prepared":
        return Prepared(
            workspace,
            Snapshot.from_json(stored["snapshot"], workspace),
            _ENCODER.validate_python(stored["encoder"]),
            stored["tokenizer"],
            stored["min_count"],
            stored["method"],
            stored["key"],
            stored["language_model"],
            stored["has_long_steps"],
            stored["trained_on"] and Prepared.from_json(stored["trained_on"], workspace),
            stored["tower"] and Tower(**stored["tower"]),
        )

    def is_borrowed(self, split: str) -> bool:
        source = self.trained_on
        return source is not None and source.snapshot.splits[split].parts == self.snapshot.splits[split].parts

    def _require_readable(self, snapshot: Snapshot) -> None:
        for language in snapshot.languages:
            tokenizer_for(self.tokenizer, language)  # it names the extra that a language needs
        if self.tower and (snapshot.feature_width or not snapshot.images):
            found = "ready vectors" if snapshot.feature_width else "no photo"
            raise InputError(
                f"model=vlm looks at the photos themselves, and {snapshot.corpus} has {found}. Give its "
                'steps an "image" and no "features", or choose another model.'
            )

    def _content(self, snapshot: Snapshot) -> str:
        return digest(snapshot.digest, snapshot.titles(*SPLITS)) if self.tower else snapshot.digest

    def _finds_long_steps(self) -> bool:
        """A model writes up to the length that 99% of its training steps keep to."""
        train = self.snapshot.splits["train"]
        allowed, found = train.steps / 100, 0
        if train.long_steps <= allowed:
            return False
        for procedure in (entry.procedure for entry in self.snapshot.entries(self.workspace, "train")):
            split = self.tokenizer_for(procedure.language).split
            texts = (step.text for step in procedure.steps)
            long = (text for text in texts if len(text.encode(errors="replace")) > STEP_WORDS)
            found += sum(len(split(text)) > STEP_WORDS for text in long)
        return found > allowed

    @property
    def folder(self) -> Location:
        return self.workspace.prepared(self.key)

    @property
    def photo_width(self) -> int:
        return self.encoder.width if self.encoder else self.snapshot.feature_width or 1

    @property
    def manifest_file(self) -> Location:
        """Written last: it marks the shards as complete."""
        return self.folder / "manifest.json"

    @property
    def vocabulary_file(self) -> Location:
        return self.folder / "vocabulary.json"

    def has_shards(self) -> bool:
        if not is_whole(self.manifest_file):
            return False
        files: dict[Location, int | None] = {self.vocabulary_file: None}  # with their numbers of rows
        if self.tower:
            files[self.chat_format_file] = None
        for split in SPLITS:
            for number, shard in enumerate(self.shards(split)):
                files[shard] = min(PART_SIZE, self.snapshot.splits[split].size - number * PART_SIZE)
        files |= dict.fromkeys([*self.floor_texts("val"), *self.floor_texts("test")])
        expected = not (self.folder / CLEANED).exists()
        return all(self.folder.map(lambda file: is_whole(file, rows=files[file], expected=expected), files))

    def has_floors(self) -> bool:
        """All that scores and reports read here."""
        return all(map(is_whole, [self.manifest_file, *self.floor_texts("val"), *self.floor_texts("test")]))

    def manifest(self) -> dict[str, Any]:
        return readable(read_checked_json(self.manifest_file), MANIFEST_FORMAT, self.manifest_file)

    def vocabulary(self) -> Vocabulary:
        return Vocabulary(**read_checked_json(self.vocabulary_file))

    @property
    def language_model_folder(self) -> Location | None:
        return self.workspace.language_model(self.language_model) if self.language_model else None

    @property
    def pieces(self) -> str | None:
        return _pieces(self.language_model_folder) if self.language_model_folder else None

    def tokenizer_for(self, language: str | None) -> Tokenizer:
        return piece_tokenizer(self.pieces) if self.pieces else tokenizer_for(self.tokenizer, language)

    @property
    def chat_format_file(self) -> Location:
        assert self.tower is not None
        return self.workspace.chat_format(chat_format_key(self.tower.key, CHAT_FORMAT))

    def chat_format(self) -> dict[str, Any]:
        return readable(read_checked_json(self.chat_format_file), CHAT_FORMAT, self.chat_format_file)

    def known_materials(self) -> list[str]:
        """The commonest materials of the training split."""
        return list(self.manifest()[KNOWN_MATERIALS])

    def unknown_words(self, split: str) -> float:
        """The percentage of the split's words that a model with this vocabulary cannot write."""
        vocabulary, unknown, words = self.vocabulary(), 0, 0
        for shard in self.shards(split):
            column = read_checked_table(shard, ["words"])["words"]
            ids = column.combine_chunks().flatten().flatten().to_numpy()
            unknown, words = unknown + vocabulary.count_unknown(ids), words + len(ids)
        return 100 * unknown / max(1, words)

    def shard(self, split: str, number: int) -> Location:
        if self.trained_on and self.is_borrowed(split):
            return self.trained_on.shard(split, number)
        return self.folder / split / f"{number:05}.parquet"

    def shards(self, split: str) -> list[Location]:
        return [self.shard(split, number) for number in range(len(self.snapshot.splits[split].parts))]

    def floor_texts(self, split: str) -> list[Location]:
        """One for each shard."""
        numbers = range(len(self.snapshot.splits[split].parts))
        return [self.folder / "floors" / f"{split}-{number:05}.json" for number in numbers]

    def fitted(self, name: str, suffix: str = ".safetensors") -> Location:
        return self.folder / "fitted" / fitted_key() / f"{name}{suffix}"

    def unfitted(self, needs: Collection[str]) -> list[str]:
        """The files that a model with these needs still lacks."""
        names = {FITTED_FILES[need] for need in needs}
        names |= {"words"} if names & {"phases", "joint"} else set()
        return [
            each
            for each in dict.fromkeys(FITTED_FILES.values())
            if each in names and not self._is_fitted(each)
        ]

    def _is_fitted(self, name: str) -> bool:
        return is_whole(self.fitted(name)) and (
            name != "joint" or is_whole(self.fitted(name, ".json"), expected=True)
        )

    def retrieval_figures(self) -> dict[str, float]:
        """How well the joint embedding finds a validation photo's step."""
        file = self.fitted("joint", ".json")
        return dict(read_checked_json(file)) if is_whole(file) else {}


@lru_cache(maxsize=2)  # the folder is named by its content
def _pieces(language_model: Location) -> str:
    return read_checked(language_model / TOKENIZER).decode()
