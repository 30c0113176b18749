"""A snapshot with the splits that a job may use: nothing that is tested is also learned from."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from stepweave.corpus.inspection import file_of
from stepweave.corpus.leaks.finder import OverlapFinder
from stepweave.corpus.leaks.overlap import Overlap, Splits
from stepweave.corpus.leaks.similar_photos import PhotoFile, perceptual_hash
from stepweave.corpus.photo_checks import in_threads
from stepweave.corpus.photos import BadFile
from stepweave.corpus.problems import refuse
from stepweave.corpus.records import SPLITS, Procedure
from stepweave.corpus.splitting import WAYS_OUT, blind_splits, describe_leaks, leave_out_leaks, own_splits
from stepweave.digests import digest
from stepweave.features.snapshot import Snapshot, Split, add_part, in_parts, read_part
from stepweave.keys import STAGE_VERSIONS
from stepweave.storage.integrity import is_whole, read_checked_json, write_checked_json
from stepweave.workspace import Workspace

Found = tuple[Procedure, list[PhotoFile | None]]


def with_fair_splits(whole: Snapshot, workspace: Workspace, allow_leaks: bool) -> Snapshot:
    overlap = find_overlap(whole, workspace)
    if allow_leaks:
        if problems := list(blind_splits(overlap, overlap.splits)):
            refuse(whole.corpus, problems)
        return replace(whole, leaks=[], shared=describe_leaks(overlap, overlap.splits))
    splits, notes = own_splits(overlap, whole.has_hashed_splits)
    fair = leave_out_leaks(overlap, splits, WAYS_OUT)
    if fair.problems:
        refuse(whole.corpus, fair.problems)
    snapshot = whole if fair.splits == overlap.splits else resplit(whole, fair.splits, workspace)
    return replace(snapshot, leaks=notes + fair.notes, shared=None)


def find_overlap(snapshot: Snapshot, workspace: Workspace) -> Overlap:
    """Its rows are in the order of the corpus."""
    finder = OverlapFinder()
    splits = (with_photo_files(snapshot, workspace, split) for split in SPLITS)
    for procedure, photos in heapq.merge(*splits, key=lambda found: found[0].line):
        finder.add(procedure, photos)
    return finder.found()


def resplit(
    whole: Snapshot, splits: Splits, workspace: Workspace, joined: Sequence[str | None] = ()
) -> Snapshot:
    """`splits` and `joined` are in the order of the corpus."""
    snapshot = replace(whole, splits={name: Split() for name in SPLITS}, has_hashed_splits=False)
    entries = zip(whole.in_corpus_order(workspace), splits, joined or [None] * len(splits), strict=True)
    moved = (
        replace(entry, procedure=replace(entry.procedure, split=split, joined=name))
        for entry, split, name in entries
        if split
    )
    for part in in_parts(moved):
        add_part(snapshot, part, workspace)
    return snapshot


def with_photo_files(snapshot: Snapshot, workspace: Workspace, split: str) -> Iterator[Found]:
    read = snapshot.read_photo
    for part in snapshot.splits[split].parts:
        entries = read_part(workspace, part)
        named = [list(zip(entry.procedure.steps, entry.photos, strict=True)) for entry in entries]
        images = {name: step.image for own in named for step, name in own if name and step.image}
        sketches = _sketches(images, snapshot, workspace) if images else {}
        for entry, own in zip(entries, named, strict=True):
            files = [
                PhotoFile(name, file_of(step), sketches.get(name), read) if name else None
                for step, name in own
            ]
            yield entry.procedure, files


def _sketches(paths: dict[str, str], snapshot: Snapshot, workspace: Workspace) -> dict[str, bytes]:
    """By the photos' names. They are stored: decoding a large corpus would cost hours at every start."""
    known = workspace.findings(digest("sketches", sorted(paths), STAGE_VERSIONS["photos"]))
    if is_whole(known):
        return {name: bytes.fromhex(each) for name, each in read_checked_json(known).items()}

    def sketch(name: str) -> bytes | None:
        with suppress(BadFile):  # A job that needs the photo says what is wrong with it.
            return perceptual_hash(snapshot.read_photo(paths[name], name))
        return None

    found = {name: each for name, each in zip(paths, in_threads(sketch, list(paths)), strict=True) if each}
    if len(found) == len(paths):
        write_checked_json(known, {name: each.hex() for name, each in found.items()})
    return found
