"""Finds what procedures share, whatever their splits, in time and memory that grow about linearly."""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from stepweave.corpus.leaks.boilerplate import Counts, in_procedures_and_groups, is_boilerplate
from stepweave.corpus.leaks.overlap import Member, Overlap, Share, Use
from stepweave.corpus.leaks.similar_photos import PhotoFile, similar_photos
from stepweave.corpus.leaks.similar_texts import SimilarTexts
from stepweave.corpus.records import Procedure
from stepweave.corpus.tokenizers import fold

_LONG_STEP = 100  # bytes, about 20 words. Shorter ones, such as "Serve warm.", recur by chance.
_WHOLE = -1  # in place of a step


class OverlapFinder:
    def __init__(self) -> None:
        self._members: list[Member] = []
        self._uses = {kind: array("q") for kind in ("text", "step", "photo")}  # a key, a row and a step each
        self._texts = SimilarTexts()
        self._files: list[PhotoFile] = []
        self._places: dict[str, int] = {}  # in `_files`, by name

    def add(self, procedure: Procedure, photos: Sequence[PhotoFile | None]) -> None:
        row = len(self._members)
        self._members.append(Member.of(procedure))
        texts = [" ".join(fold(step.text).split()) for step in procedure.steps]
        self._texts.add(" ".join(texts))
        if any(texts):
            self._uses["text"].extend((_key(" ".join(texts)), row, _WHOLE))
        for step, (text, photo) in enumerate(zip(texts, photos, strict=True)):
            if len(text.encode()) >= _LONG_STEP:
                self._uses["step"].extend((_key(text), row, step))
            if photo:
                if (place := self._places.setdefault(photo.name, len(self._files))) == len(self._files):
                    self._files.append(photo)
                self._uses["photo"].extend((place, row, step))

    def found(self) -> Overlap:
        overlap = Overlap(self._members)
        if not self._members:
            return overlap
        numbers = {group: at for at, group in enumerate({member.group: 0 for member in self._members})}
        groups_N = np.array([numbers[member.group] for member in self._members])
        uses = {kind: np.array(each).reshape(-1, 3) for kind, each in self._uses.items()}
        uses["similar_photo"] = self._of_similar_photos(uses["photo"], groups_N)
        for kind, uses_U3 in uses.items():
            for own, is_common in _recurring(uses_U3, groups_N):
                # A whole text gives its procedure away, however many copies of it there are.
                is_ignored = is_common and kind != "text"
                (overlap.boilerplate if is_ignored else overlap.shares).append(Share(kind, own))
        for pair in self._texts.pairs(groups_N):
            overlap.shares.append(Share("similar_text", [Use(row, None) for row in pair]))
        return overlap

    def _of_similar_photos(self, uses_U3: Counts, groups_N: Counts) -> Counts:
        """The uses of the files that have a copy, with one key for all copies of a photo."""
        files_U, groups_U, size = uses_U3[:, 0], groups_N[uses_U3[:, 1]], len(self._files)
        owners_F = np.zeros(size, int)
        owners_F[files_U] = groups_U
        of_several = files_U[owners_F[files_U] != groups_U]
        owners_F[of_several] = -1 - of_several
        if not (pairs := list(similar_photos(self._files, owners_F))):
            return uses_U3[:0]
        links_FF = coo_array((np.ones(len(pairs)), tuple(np.transpose(pairs))), shape=(size, size))
        photos_F = connected_components(links_FF, directed=False)[1]
        return np.column_stack([photos_F[files_U], uses_U3[:, 1:]])[np.isin(files_U, pairs)]


def _key(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], signed=True)


def _recurring(uses_U3: Counts, groups_N: Counts) -> Iterator[tuple[list[Use], bool]]:
    """The uses of each thing that several procedures have, and whether it is boilerplate."""
    things_U = np.unique(uses_U3[:, 0], return_inverse=True)[1]
    procedures_T, groups_T = in_procedures_and_groups(things_U, uses_U3[:, 1], groups_N)
    is_common_T, recurs_U = is_boilerplate(procedures_T, groups_T, groups_N), procedures_T[things_U] > 1
    by_thing = defaultdict(list)
    for thing, (_, row, step) in zip(things_U[recurs_U].tolist(), uses_U3[recurs_U].tolist(), strict=True):
        by_thing[thing].append(Use(row, None if step == _WHOLE else step))
    return ((uses, bool(is_common_T[thing])) for thing, uses in by_thing.items())
