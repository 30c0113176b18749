"""Where a job's corpus comes from: a folder, the synthetic kitchen, or what `submit` uploaded by content."""

import re
from dataclasses import replace
from functools import partial
from itertools import chain

from stepweave.corpus.inspection import file_of
from stepweave.corpus.reader import read_procedures
from stepweave.corpus.records import PROCEDURES_FILE, SPLITS
from stepweave.digests import digest, digest_bytes
from stepweave.errors import InputError
from stepweave.features.snapshot import Snapshot, read_part, take_snapshot
from stepweave.keys import synthetic_key
from stepweave.progress import Progress
from stepweave.storage import Location, parse_location
from stepweave.storage.integrity import (
    add_checksums,
    is_whole,
    own_files,
    read_checked_json,
    readable,
    write_checked,
    write_checked_json,
)
from stepweave.workspace import Workspace

SYNTHETIC = "synthetic:"
SYNTHETIC_FILES = re.compile(r"procedures\.jsonl|images/synthetic-\d+-\d+\.png")

_SYNTHETIC_SIZES = range(10, 100_001)
_FORMAT = 1
_SNAPSHOT_FILE = "snapshot.json"


def read_corpus(
    corpus: str, workspace: Workspace, progress: Progress, needs_text: bool = True, needs_splits: bool = True
) -> Snapshot:
    folder = corpus_folder(corpus, workspace, progress)
    progress.begin("Checking the corpus")
    return uploaded_snapshot(folder, workspace) or take_snapshot(folder, workspace, needs_text, needs_splits)


def corpus_folder(corpus: str, workspace: Workspace, progress: Progress) -> Location:
    """A synthetic corpus is drawn into the workspace."""
    if not corpus.startswith(SYNTHETIC):
        return parse_location(corpus)
    digits = corpus.removeprefix(SYNTHETIC)
    if not re.fullmatch("[0-9]{1,6}", digits) or (size := int(digits)) not in _SYNTHETIC_SIZES:
        raise InputError(
            f"corpus is {corpus!r}; give {SYNTHETIC}N with N from {_SYNTHETIC_SIZES[0]} to "
            f"{_SYNTHETIC_SIZES[-1]:,}, or a folder."
        )
    folder = workspace.synthetic_corpus(f"{synthetic_key()}/kitchen-{size}")
    if is_whole(folder / PROCEDURES_FILE, rows=size):
        photos = (folder / file_of(step) for each in read_procedures(folder) for step in each.steps)
        if all(folder.map(partial(is_whole, expected=True), photos)):
            return folder
    from stepweave.corpus.synthetic import draw_kitchen

    progress.begin(f"Drawing {size:,} synthetic recipes")
    for record in (record for own in own_files(folder) for record in own.records):
        record.location.remove()  # another Pillow packs the same drawing into other bytes
    draw_kitchen(folder, size)
    add_checksums(folder, lambda parts: SYNTHETIC_FILES.fullmatch("/".join(parts)) is not None)
    return folder


def upload_corpus(snapshot: Snapshot, workspace: Workspace, progress: Progress) -> Location:
    """Returns a folder that stands for the corpus. The snapshot has already put its text in the workspace."""
    files, parts = workspace.uploaded_photos, [*chain(*(snapshot.splits[s].parts for s in SPLITS))]
    folder = workspace.uploads / "corpora" / digest(parts) / snapshot.corpus.name
    progress.begin("Uploading the photos that the workspace lacks")
    there = {file.name for file in files.children()}

    def upload(photo: tuple[str, str]) -> None:
        name, path = photo
        (files / name).write_bytes(snapshot.read_or_refuse(path, name))

    for done, part in enumerate(parts, start=1):
        missing = {
            name: file_of(step)
            for entry in read_part(workspace, part)
            for step, name in zip(entry.procedure.steps, entry.photos, strict=True)
            if name and name not in there
        }
        files.map(upload, missing.items())
        there |= missing.keys()
        progress.update(done / len(parts))
    stored = replace(snapshot, uploaded_to=files).to_json()
    write_checked_json(folder / _SNAPSHOT_FILE, {"version": _FORMAT, "snapshot": stored})
    return folder


def uploaded_snapshot(folder: Location, workspace: Workspace) -> Snapshot | None:
    if not str(folder).startswith(f"{workspace.uploads}/") or not (folder / _SNAPSHOT_FILE).exists():
        return None
    stored = readable(read_checked_json(folder / _SNAPSHOT_FILE), _FORMAT, folder)
    return Snapshot.from_json(stored["snapshot"], workspace)


def upload_files(source: Location, workspace: Workspace, key: str) -> Location:
    """One file, or a folder of small ones. `key` is the setting that names it."""
    if not source.exists():
        raise InputError(f"{key} is {source}, which does not exist. Correct the path.")
    files = _files_below(source, source.name)
    contents = {path: digest_bytes(file.read_bytes()) for path, file in files.items()}
    folder = workspace.uploads / "files" / digest(contents)
    for path, file in files.items():
        if not is_whole(folder / path, content=contents[path]):
            write_checked(folder / path, file.read_bytes())
    return folder / source.name


def _files_below(source: Location, path: str) -> dict[str, Location]:
    if not source.is_folder():
        return {path: source}
    shown = (child for child in source.children() if not child.name.startswith("."))
    return dict(pair for child in shown for pair in _files_below(child, f"{path}/{child.name}").items())
