"""The corpus as a job found it. Later stages read this copy, so an edit in mid-study changes nothing."""

import heapq
import json
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any

from pydantic import TypeAdapter

from stepweave.corpus.derivation import derive_tree
from stepweave.corpus.inspection import FileProblems, Inspection, file_of, inspect_file
from stepweave.corpus.limits import STEP_WORDS
from stepweave.corpus.paths import path_inside_corpus
from stepweave.corpus.photos import BadFile, probe_photo, read_file
from stepweave.corpus.problems import empty_split_problems, quote, refuse
from stepweave.corpus.reader import read_procedures
from stepweave.corpus.records import RULES, SPLITS, UNSTATED, Procedure, Step, Tree
from stepweave.corpus.schema import from_record, to_record
from stepweave.digests import digest, digest_bytes
from stepweave.errors import InputError
from stepweave.evaluation.ranks import Photo
from stepweave.keys import photo_check_key
from stepweave.storage import Location, LocationInJson
from stepweave.storage.integrity import (
    is_whole,
    read_checked_json,
    require_content,
    write_checked,
    write_checked_json,
)
from stepweave.workspace import Workspace

PART_SIZE = 256  # procedures in a part, and so in the shard that is made from it
FACETS = ("steps", "materials", "trees", "references")  # what a trial may or may not read
SHARED_EARLIER = "The splits leak, which can raise scores: they share groups, text or photos."


@dataclass(frozen=True)
class SnapshotEntry:
    procedure: Procedure
    photos: list[str | None]  # the digest of each step's image or feature file

    @cached_property
    def tree(self) -> Tree:
        """The procedure's own, or else one derived from its text."""
        return self.procedure.tree or derive_tree(self.procedure)


@dataclass
class Split:
    parts: list[str] = field(default_factory=list)
    facets: dict[str, str] = field(default_factory=dict)  # a digest of each
    lengths: dict[int, int] = field(default_factory=dict)  # procedures by their number of steps
    trees: dict[str, int] = field(default_factory=dict)  # by kind, the derived ones too
    with_materials: int = 0
    without_photos: int = 0
    languages: list[str | None] = field(default_factory=list)
    long_steps: int = 0  # with enough bytes to have more than STEP_WORDS words
    titles: str = ""  # their digest. It is no facet, as only a model that reads them may depend on it.

    @property
    def steps(self) -> int:
        return sum(steps * count for steps, count in self.lengths.items())

    @property
    def size(self) -> int:
        return sum(self.lengths.values())


@dataclass
class Snapshot:
    corpus: LocationInJson
    splits: dict[str, Split] = field(default_factory=lambda: {name: Split() for name in SPLITS})
    languages: list[str | None] = field(default_factory=list)
    synthetic: bool = False
    images: int = 0  # different ones
    feature_width: int | None = None  # of the ready vectors, if there are any
    leaks: list[str] = field(default_factory=list)  # what was done about them, in words
    shared: str | None = None  # what these splits still share, as a sentence for captions
    has_hashed_splits: bool = False  # No procedure gives its split, so that Stepweave may move any.
    uploaded_to: LocationInJson | None = None  # holds the photos by content, if the corpus is out of reach
    folds: int | str | None = None  # the setting, if the splits are not the corpus's own
    fold: int | str | None = None  # whose they are then

    @property
    def digest(self) -> str:
        return digest({name: split.facets for name, split in self.splits.items()})

    @property
    def size(self) -> int:
        return sum(split.size for split in self.splits.values())

    def content(self, split: str, facets: Iterable[str] = FACETS) -> str:
        return digest([self.splits[split].facets[facet] for facet in facets])

    def titles(self, *splits: str) -> str:
        return digest([self.splits[split].titles for split in splits])

    def summary(self) -> dict[str, Any]:
        sizes = {name: split.size for name, split in self.splits.items()}
        about = {
            "name": self.corpus.name,
            "digest": self.digest,
            "synthetic": self.synthetic,
            "splits": sizes,
        }
        return about | ({"shared": self.shared} if self.shared else {})

    def read_photo(self, path: str, name: str) -> bytes:
        """A photo or feature file, provided that it still is what the snapshot saw."""
        data = read_file(self.uploaded_to, name) if self.uploaded_to else read_file(self.corpus, path)
        if digest_bytes(data) != name:
            if self.uploaded_to:
                raise BadFile(
                    f"its copy {self.uploaded_to / name} is damaged. Delete that, and submit again."
                )
            raise BadFile("the file changed while the job ran. Run the job again.")
        return data

    @property
    def photo_folder(self) -> Location:
        return self.uploaded_to or self.corpus

    def to_json(self) -> dict[str, Any]:
        return dict(_SNAPSHOT.dump_python(self, mode="json"))

    @staticmethod
    def from_json(stored: Mapping[str, Any], workspace: Workspace) -> "Snapshot":
        if stored.get("leaks") and "shared" not in stored:  # Earlier releases trained on them, with a note.
            stored = {**stored, "leaks": [], "shared": SHARED_EARLIER}
        return _SNAPSHOT.validate_python(stored).within(workspace)

    def within(self, workspace: Workspace) -> "Snapshot":
        """The workspace may have moved since the upload."""
        return replace(self, uploaded_to=workspace.uploaded_photos) if self.uploaded_to else self

    def photos_of(self, entry: SnapshotEntry) -> list[Photo | None]:
        """Each step's picture. A ready vector is none."""
        return [
            Photo(name, partial(self.read_or_refuse, step.image, name)) if step.image and name else None
            for step, name in zip(entry.procedure.steps, entry.photos, strict=True)
        ]

    def read_or_refuse(self, path: str, name: str) -> bytes:
        try:
            return self.read_photo(path, name)
        except BadFile as reason:
            raise InputError(f"{self.corpus}: {quote(path)}: {reason}") from None

    def in_corpus_order(self, workspace: Workspace) -> Iterator[SnapshotEntry]:
        splits = (self.entries(workspace, split) for split in SPLITS)
        return heapq.merge(*splits, key=lambda entry: entry.procedure.line)

    def entries(self, workspace: Workspace, *splits: str) -> Iterator[SnapshotEntry]:
        for split in splits:
            for part in self.splits[split].parts:
                yield from read_part(workspace, part)


_SNAPSHOT = TypeAdapter(Snapshot)


def read_part(workspace: Workspace, part: str) -> list[SnapshotEntry]:
    data = require_content(workspace.snapshot_part(part), part, "Run a job on its corpus to restore it.")
    return list(_parsed(data))


@lru_cache(maxsize=16)  # every score of every trial reads the same few parts
def _parsed(data: bytes) -> tuple[SnapshotEntry, ...]:
    def entry(line: dict[str, Any]) -> SnapshotEntry:
        procedure = replace(from_record(line["record"], line["line"]), joined=line.get("joined"))
        return SnapshotEntry(procedure, line["photos"])

    return tuple(entry(json.loads(line)) for line in data.splitlines())


def take_snapshot(
    corpus: Location, workspace: Workspace, needs_text: bool = True, needs_splits: bool = True
) -> Snapshot:
    """Check the corpus, and copy its text into the workspace a part at a time."""
    snapshot, files = Snapshot(corpus, has_hashed_splits=True), _PhotoFiles(corpus, workspace)

    def entries() -> Iterator[SnapshotEntry]:
        for procedure in read_procedures(corpus, needs_text=needs_text):
            snapshot.synthetic |= procedure.synthetic
            snapshot.has_hashed_splits &= not procedure.has_split
            if procedure.language not in snapshot.languages:
                snapshot.languages.append(procedure.language)
            yield SnapshotEntry(procedure, photos=[])

    for part in in_parts(entries()):
        files.name(part)
        add_part(snapshot, part, workspace)
    problems = sorted(files.problems.found(), key=lambda problem: problem.line or 0)
    if needs_splits and not snapshot.has_hashed_splits:  # those may yet be mended
        problems += empty_split_problems(snapshot.summary()["splits"])
    if problems:
        refuse(corpus, problems)
    snapshot.images, snapshot.feature_width = len(files.images), files.problems.feature_width
    return snapshot


class _PhotoFiles:
    """Names each photo file by its content."""

    def __init__(self, corpus: Location, workspace: Workspace) -> None:
        self.images: set[str] = set()
        self.problems = FileProblems()
        self._corpus, self._workspace, self._stamp = corpus, workspace, corpus.stamps()

    def name(self, part: list[SnapshotEntry]) -> None:
        """Fills in each entry's `photos`."""
        steps = [step for entry in part for step in entry.procedure.steps if file_of(step)]
        inspections = iter(self._inspect(steps))
        for entry in part:
            for index, step in enumerate(entry.procedure.steps):
                found = next(inspections) if file_of(step) else Inspection()
                self.problems.add(found, step, entry.procedure.line, index)
                entry.photos.append(found.name)
                if found.name and not step.features:
                    self.images.add(found.name)

    def _inspect(self, steps: list[Step]) -> list[Inspection]:
        """Files that have not changed are not read again: a large corpus would cost hours at every start."""
        stamps = [self._stamp(path_inside_corpus(file_of(step))) for step in steps]
        paths = [(step.image, step.features) for step in steps]
        known = self._workspace.findings(photo_check_key(paths, stamps))
        if is_whole(known):
            return [Inspection(*each) for each in read_checked_json(known)]

        def inspect(step: Step) -> Inspection:
            return inspect_file(self._corpus, file_of(step), bool(step.features), probe_photo)

        # Probing changes the warning filters, which threads share. This block puts them back.
        with warnings.catch_warnings(action="ignore"):
            found = self._corpus.map(inspect, steps)
        if all(stamps) and not any(each.fault for each in found):
            write_checked_json(known, [(each.name, each.width) for each in found])
        return found


def in_parts(entries: Iterable[SnapshotEntry]) -> Iterator[list[SnapshotEntry]]:
    """Each part holds one split's procedures, in the order in which they come."""
    waiting: dict[str, list[SnapshotEntry]] = {split: [] for split in SPLITS}
    for entry in entries:
        waiting[split := entry.procedure.split].append(entry)
        if len(waiting[split]) == PART_SIZE:
            yield waiting[split]
            waiting[split] = []
    yield from filter(None, waiting.values())


def add_part(snapshot: Snapshot, entries: list[SnapshotEntry], workspace: Workspace) -> None:
    procedures = [entry.procedure for entry in entries]
    split, lines = snapshot.splits[procedures[0].split], []
    for procedure, photos in ((entry.procedure, entry.photos) for entry in entries):
        line = {"line": procedure.line, "record": to_record(procedure), "photos": photos}
        lines.append(json.dumps(line | ({"joined": procedure.joined} if procedure.joined else {})))
    data = "\n".join(lines).encode()
    split.parts.append(digest_bytes(data))
    if not is_whole(file := workspace.snapshot_part(split.parts[-1]), content=split.parts[-1]):
        write_checked(file, data)

    facets = {
        "steps": [
            (procedure.id, procedure.language, [step.text for step in procedure.steps], entry.photos)
            for procedure, entry in zip(procedures, entries, strict=True)
        ],
        "materials": [procedure.materials for procedure in procedures],
        "trees": [tree and (tree.materials, tree.steps, tree.by) for tree in (p.tree for p in procedures)],
        "references": [(each.group, each.references, *filter(None, [each.joined])) for each in procedures],
    }
    split.facets = {name: digest(split.facets.get(name), content) for name, content in facets.items()}
    split.titles = digest(split.titles, [procedure.title for procedure in procedures])
    split.lengths = dict(Counter(split.lengths) + Counter(len(p.steps) for p in procedures))
    kinds = ((each.tree.by or UNSTATED) if each.tree else RULES for each in procedures)
    split.trees = dict(Counter(split.trees) + Counter(kinds))
    split.languages = list(dict.fromkeys([*split.languages, *(each.language for each in procedures)]))
    split.with_materials += sum(bool(procedure.materials) for procedure in procedures)
    split.without_photos += sum(not any(entry.photos) for entry in entries)
    split.long_steps += sum(
        len(step.text.encode(errors="replace")) > STEP_WORDS for each in procedures for step in each.steps
    )
