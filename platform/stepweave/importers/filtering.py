"""Checks and filters what a reader found, and gives each procedure that stays its photos."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from stepweave.corpus.photo_checks import in_threads
from stepweave.corpus.problems import quote
from stepweave.corpus.records import Procedure, Step
from stepweave.corpus.schema import parse_record
from stepweave.importers.doubts import Doubts
from stepweave.importers.downloads import DOWNLOADS_AT_ONCE
from stepweave.importers.import_log import ImportLog
from stepweave.importers.json_files import objects
from stepweave.importers.material_names import plain_name
from stepweave.importers.photo_store import MissingPhoto, PhotoReference, PhotoStore, is_vector
from stepweave.importers.source import PhotoName, RawProcedure
from stepweave.importers.tree_file import TreeFile

_PROCEDURES_AT_ONCE = 64
_LACKS_A_PHOTO = "a step has no photo, and --all-photos is given"


@dataclass(frozen=True)
class _Candidate:
    raw: RawProcedure
    procedure: Procedure
    wanted: list[PhotoReference | None]  # for each step


@dataclass
class ProcedureFilter:
    photos: PhotoStore
    trees: TreeFile | None
    language: str | None
    normalize_materials: bool
    all_photos: bool
    min_steps: int
    min_materials: int
    log: ImportLog
    _ids: set[str] = field(default_factory=set)

    def accepted(self, raw_procedures: Iterable[RawProcedure]) -> Iterator[tuple[RawProcedure, Procedure]]:
        candidates = filter(None, map(self._candidate, raw_procedures))
        doubts = Doubts(self.log)
        threads = DOWNLOADS_AT_ONCE if self.photos.downloader else None
        while batch := list(islice(candidates, _PROCEDURES_AT_ONCE)):
            wanted = list(dict.fromkeys(each for candidate in batch for each in candidate.wanted if each))
            found = dict(zip(wanted, in_threads(self.photos.fetch, wanted, threads), strict=True))
            for candidate in batch:
                if procedure := self._with_photos(candidate, found):
                    doubts.look_at(procedure, candidate.raw.place)
                    yield candidate.raw, procedure
        if self.trees:
            self.trees.report_unused()

    def _candidate(self, raw: RawProcedure) -> _Candidate | None:
        """All that can be judged before a photo is fetched."""
        record = raw.record | ({"language": self.language} if self.language else {})
        steps = record.get("steps")
        if isinstance(steps, list) and not record.get("tree"):  # A tree counts on them all.
            record["steps"] = [step for at, step in enumerate(steps, 1) if self._has_text(step, raw, at)]
        if record.get("steps") == []:
            self.log.skip("procedure", "it has no steps", raw.place)
            return None
        wanted = [_take_photo(step, raw) for step in objects(record.get("steps"))]
        procedure, faults = parse_record(record, line=0)
        if procedure is None or faults:
            self.log.skip("procedure", "it breaks a rule of the corpus format", raw.place, faults[0])
            return None
        if procedure.id in self._ids:
            self.log.skip("procedure", "an earlier one has its id", raw.place, quote(procedure.id))
            return None
        self._ids.add(procedure.id)
        procedure = self.trees.join(procedure) if self.trees else procedure
        if len(procedure.steps) < self.min_steps:
            self.log.skip("procedure", f"it has fewer than {self.min_steps} steps", raw.place)
        elif len(procedure.materials) < self.min_materials:
            self.log.skip("procedure", f"it has fewer than {self.min_materials} materials", raw.place)
        elif self.all_photos and None in wanted:
            self.log.skip("procedure", _LACKS_A_PHOTO, raw.place)
        else:
            kept = _normalized(procedure) if self.normalize_materials else procedure
            return _Candidate(raw, kept, wanted)
        return None

    def _has_text(self, step: Any, raw: RawProcedure, number: int) -> bool:
        if isinstance(step, dict) and step.get("text") == "":
            self.log.skip("step", "it has no text", f"{raw.place}, step {number}")
            return False
        return True

    def _with_photos(
        self, candidate: _Candidate, found: dict[PhotoReference, str | MissingPhoto]
    ) -> Procedure | None:
        steps: list[Step] = []
        for step, wanted in zip(candidate.procedure.steps, candidate.wanted, strict=True):
            outcome = wanted and found[wanted]
            if wanted and isinstance(outcome, MissingPhoto):
                place = f"{candidate.raw.place}, step {len(steps) + 1}"
                self.log.skip("photo", outcome.reason, place, outcome.detail)
                # With its URL kept, importing the corpus with --download can fetch it later.
                step = replace(step, extra={**step.extra, "image_url": wanted.url}) if wanted.url else step
            elif isinstance(outcome, str):
                step = replace(step, features=outcome) if is_vector(outcome) else replace(step, image=outcome)
            steps.append(step)
        if self.all_photos and not all(step.image or step.features for step in steps):
            self.log.skip("procedure", _LACKS_A_PHOTO, candidate.raw.place)
            return None
        return replace(candidate.procedure, steps=tuple(steps))


def _take_photo(step: dict[str, Any], raw: RawProcedure) -> PhotoReference | None:
    """Takes the step's file out of it. One with two stays whole, for the format's rules to refuse."""
    files = {key: step.get(key) for key in ("image", "features")}
    keys = [key for key, file in files.items() if file and isinstance(file, str | PhotoName | Path)]
    if len(keys) != 1:
        return None
    written, step[keys[0]] = step[keys[0]], None
    written = written.strip() if isinstance(written, str) else written
    return PhotoReference(written, keys == ["features"], raw.file)


def _normalized(procedure: Procedure) -> Procedure:
    """Names that become equal stay apart, since a tree counts materials by their place."""
    names = tuple(plain_name(material, procedure.language) for material in procedure.materials)
    if names == procedure.materials:
        return procedure
    extra = {"original_materials": list(procedure.materials), **procedure.extra}
    return replace(procedure, materials=names, extra=extra)
