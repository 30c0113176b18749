"""A snapshot with the splits that a job may use: nothing that is tested is also learned from."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from stepweave.corpus.inspection import file_of
from stepweave.corpus.leaks.finder import OverlapFinder
from stepweave.corpus.leaks.overlap import Overlap, Splits
from stepweave.corpus.leaks.similar_photos import PhotoFile, perceptual_hash
from stepweave.corpus.photo_checks import in_threads
from stepweave.corpus.photos import BadFile
from stepweave.corpus.problems import empty_split_problems, refuse
from stepweave.corpus.records import SPLITS, Procedure
from stepweave.corpus.splitting import (
    WAYS_OUT,
    FairSplits,
    blind_splits,
    describe_leaks,
    leave_out_leaks,
    own_splits,
)
from stepweave.digests import digest
from stepweave.features.snapshot import Snapshot, SnapshotEntry, Split, add_part, in_parts, read_part
from stepweave.keys import STAGE_VERSIONS
from stepweave.storage.integrity import is_whole, read_checked_json, write_checked_json
from stepweave.workspace import Workspace

Found = tuple[Procedure, list[PhotoFile | None]]

_BLIND = "A split of this corpus has no photos, so scores may not show what a system makes of photos."
_SUGGESTED = "Trees that were drawn from a model's suggestion are used for training only, and never scored."


def with_fair_splits(
    whole: Snapshot,
    workspace: Workspace,
    allow_leaks: bool,
    ways_out: str | None = WAYS_OUT,
    needs_splits: bool = True,
    needs_photos: bool = True,
) -> Snapshot:
    """Splits that leak too much are refused with the `ways_out`. With None, the test split alone stays."""
    overlap = find_overlap(whole, workspace)
    splits, notes = own_splits(overlap, whole.has_hashed_splits and not allow_leaks)
    empty = empty_split_problems(Counter(splits)) if needs_splits else []
    blind = list(blind_splits(overlap, splits))
    if problems := empty or (blind if needs_photos else []):
        refuse(whole.corpus, problems)
    fair = FairSplits(list(splits)) if allow_leaks else leave_out_leaks(overlap, splits, ways_out or "")
    if blind and fair.problems in ([], blind):
        fair.problems, fair.notes = [], [*fair.notes, _BLIND]
    if fair.problems and ways_out:
        refuse(whole.corpus, fair.problems)
    if fair.problems:
        fair.splits = [split if split == "test" else None for split in splits]
        fair.notes = [f"The splits of {whole.corpus.name} leak, so only its test split is used."]
    whole = replace(whole, leaks=notes + fair.notes, shared=describe_leaks(overlap, fair.splits))
    is_sound = fair.splits == overlap.splits and not any(
        _is_suggested(entry.procedure) for entry in whole.entries(workspace, "val", "test")
    )
    return whole if is_sound else resplit(whole, fair.splits, workspace)


def shared_with_model(trained_on: Snapshot, other: Snapshot, workspace: Workspace) -> str | None:
    """What the other's test split shares with all that a model was trained or chosen on."""
    finder = OverlapFinder()
    for split in ("train", "val"):
        for procedure, photos in _with_photo_files(trained_on, workspace, split):
            # Two corpora may have an id in common by chance.
            finder.add(replace(procedure, id=f"\0{procedure.id}", split="train"), photos)
    for procedure, photos in _with_photo_files(other, workspace, "test"):
        finder.add(procedure, photos)
    overlap = finder.found()
    return describe_leaks(overlap, overlap.splits)


def find_overlap(snapshot: Snapshot, workspace: Workspace) -> Overlap:
    """Its rows are in the order of the corpus."""
    finder = OverlapFinder()
    splits = (_with_photo_files(snapshot, workspace, split) for split in SPLITS)
    for procedure, photos in heapq.merge(*splits, key=lambda found: found[0].line):
        finder.add(procedure, photos)
    return finder.found()


def resplit(
    whole: Snapshot, splits: Splits, workspace: Workspace, joined: Sequence[str | None] = ()
) -> Snapshot:
    """`splits` and `joined` are in the order of the corpus. Only train keeps trees that a run suggested."""
    snapshot = replace(whole, splits={name: Split() for name in SPLITS}, has_hashed_splits=False)

    def moved() -> Iterator[SnapshotEntry]:
        entries = whole.in_corpus_order(workspace)
        for entry, split, name in zip(entries, splits, joined or [None] * len(splits), strict=True):
            if split:
                procedure = replace(entry.procedure, split=split, joined=name)
                if split != "train" and _is_suggested(procedure):
                    procedure, snapshot.leaks = replace(procedure, tree=None), [*whole.leaks, _SUGGESTED]
                yield replace(entry, procedure=procedure)

    for part in in_parts(moved()):
        add_part(snapshot, part, workspace)
    return snapshot


def _is_suggested(procedure: Procedure) -> bool:
    """People tend to accept what they are shown, so such a tree would flatter the model and its like."""
    return procedure.tree is not None and str(procedure.tree.extra.get("started_from")).startswith("run ")


def _with_photo_files(snapshot: Snapshot, workspace: Workspace, split: str) -> Iterator[Found]:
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
    known = workspace.findings(digest("perceptual hashes", sorted(paths), STAGE_VERSIONS["photos"]))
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
