"""From a reader's drafts to the procedures that the corpus takes, each with its photos."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from stepweave.corpus.files import map_in_chunks
from stepweave.corpus.importers import limits
from stepweave.corpus.importers.doubts import Doubts
from stepweave.corpus.importers.draft import Draft, PhotoName
from stepweave.corpus.importers.json_files import objects
from stepweave.corpus.importers.materials import plain_name
from stepweave.corpus.importers.photos import Missing, Photos, Wanted, is_vector
from stepweave.corpus.importers.report import Report
from stepweave.corpus.importers.trees import Trees
from stepweave.corpus.problems import quote
from stepweave.corpus.records import Procedure, Step
from stepweave.corpus.schema import parse_record

_PROCEDURES_AT_ONCE = 64


@dataclass(frozen=True)
class _Candidate:
    draft: Draft
    procedure: Procedure
    wanted: list[Wanted | None]  # for each step


@dataclass
class Admission:
    photos: Photos
    trees: Trees | None
    language: str | None
    normalize_materials: bool
    all_photos: bool
    min_steps: int
    min_materials: int
    report: Report
    _ids: set[str] = field(default_factory=set)

    def admitted(self, drafts: Iterable[Draft]) -> Iterator[tuple[Draft, Procedure]]:
        candidates = filter(None, map(self._candidate, drafts))
        doubts = Doubts(self.report)
        threads = limits.DOWNLOADS_AT_ONCE if self.photos.downloader else min(8, os.cpu_count() or 1)
        with ThreadPoolExecutor(threads) as pool:
            while batch := list(islice(candidates, _PROCEDURES_AT_ONCE)):
                wanted = list(dict.fromkeys(each for candidate in batch for each in candidate.wanted if each))
                fetch, downloads = self.photos.fetch, self.photos.downloader
                fetched = pool.map(fetch, wanted) if downloads else map_in_chunks(pool, fetch, wanted)
                found = dict(zip(wanted, fetched, strict=True))
                for candidate in batch:
                    if procedure := self._with_photos(candidate, found):
                        doubts.look_at(procedure, candidate.draft.place)
                        yield candidate.draft, procedure
        if self.trees:
            self.trees.report_unused()

    def _candidate(self, draft: Draft) -> _Candidate | None:
        """All that can be judged before a photo is fetched."""
        record = draft.record | ({"language": self.language} if self.language else {})
        if isinstance(steps := record.get("steps"), list) and not record.get(
            "tree"
        ):  # A tree counts on them all.
            record["steps"] = [
                step for number, step in enumerate(steps, 1) if self._has_text(step, draft, number)
            ]
        if record.get("steps") == []:
            self.report.skip("procedure", "it has no steps", draft.place)
            return None
        wanted = [_take_photo(step, draft) for step in objects(record.get("steps"))]
        procedure, faults = parse_record(record, line=0)
        if procedure is None or faults:
            self.report.skip("procedure", "it breaks a rule of the corpus format", draft.place, faults[0])
            return None
        if procedure.id in self._ids:
            self.report.skip("procedure", "an earlier one has its id", draft.place, quote(procedure.id))
            return None
        self._ids.add(procedure.id)
        procedure = self.trees.join(procedure) if self.trees else procedure
        if len(procedure.steps) < self.min_steps:
            self.report.skip("procedure", f"it has fewer than {self.min_steps} steps", draft.place)
        elif len(procedure.materials) < self.min_materials:
            self.report.skip("procedure", f"it has fewer than {self.min_materials} materials", draft.place)
        elif self.all_photos and None in wanted:
            self._skip_for_photos(draft)
        else:
            return _Candidate(
                draft, _normalized(procedure) if self.normalize_materials else procedure, wanted
            )
        return None

    def _has_text(self, step: Any, draft: Draft, number: int) -> bool:
        if isinstance(step, dict) and step.get("text") == "":
            self.report.skip("step", "it has no text", f"{draft.place}, step {number}")
            return False
        return True

    def _with_photos(self, candidate: _Candidate, found: dict[Wanted, str | Missing]) -> Procedure | None:
        steps: list[Step] = []
        for step, wanted in zip(candidate.procedure.steps, candidate.wanted, strict=True):
            outcome = wanted and found[wanted]
            if wanted and isinstance(outcome, Missing):
                place = f"{candidate.draft.place}, step {len(steps) + 1}"
                self.report.skip("photo", outcome.reason, place, outcome.detail)
                # With its URL kept, importing the corpus with --download can fetch it later.
                step = replace(step, extra={**step.extra, "image_url": wanted.url}) if wanted.url else step
            elif isinstance(outcome, str):
                step = replace(step, features=outcome) if is_vector(outcome) else replace(step, image=outcome)
            steps.append(step)
        if self.all_photos and not all(step.image or step.features for step in steps):
            self._skip_for_photos(candidate.draft)
            return None
        return replace(candidate.procedure, steps=tuple(steps))

    def _skip_for_photos(self, draft: Draft) -> None:
        self.report.skip("procedure", "a step has no photo, and --all-photos is given", draft.place)


def _take_photo(step: dict[str, Any], draft: Draft) -> Wanted | None:
    """Takes the step's file out of it. One with two stays whole, for the format's rules to refuse."""
    keys = [
        key
        for key in ("image", "features")
        if isinstance(step.get(key), str | PhotoName | Path) and step[key]
    ]
    if len(keys) != 1:
        return None
    written, step[keys[0]] = step[keys[0]], None
    return Wanted(written.strip() if isinstance(written, str) else written, keys == ["features"], draft.file)


def _normalized(procedure: Procedure) -> Procedure:
    """Names that become equal stay apart, since a tree counts materials by their place."""
    names = tuple(plain_name(material, procedure.language) for material in procedure.materials)
    if names == procedure.materials:
        return procedure
    extra = {"original_materials": list(procedure.materials), **procedure.extra}
    return replace(procedure, materials=names, extra=extra)
