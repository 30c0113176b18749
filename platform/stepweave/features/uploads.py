"""Copies local files into the workspace, where a cluster can read them. Each goes once, by content."""

from dataclasses import replace
from functools import partial
from itertools import chain

from pydantic import TypeAdapter

from stepweave.corpus.photos import BadFile
from stepweave.corpus.problems import quote
from stepweave.corpus.records import SPLITS
from stepweave.digests import digest, digest_bytes
from stepweave.errors import InputError
from stepweave.features.photo_files import file_of
from stepweave.features.snapshot import Snapshot, read_part
from stepweave.progress import Progress
from stepweave.storage import Location
from stepweave.storage.versions import readable
from stepweave.workspace import Workspace

_FORMAT = 1
_SNAPSHOT_FILE = "snapshot.json"


def upload_corpus(snapshot: Snapshot, workspace: Workspace, progress: Progress) -> Location:
    """Returns a folder that stands for the corpus. The snapshot has already put its text in the workspace."""
    files, parts = workspace.uploaded_photos, [*chain(*(snapshot.splits[s].parts for s in SPLITS))]
    folder = workspace.uploads / "corpora" / digest(parts) / snapshot.corpus.name
    if (folder / _SNAPSHOT_FILE).exists():
        return folder

    progress.begin("Uploading the photos that the workspace lacks")
    there = {file.name for file in files.children()}
    for done, part in enumerate(parts, start=1):
        missing = {
            name: file_of(step)
            for entry in read_part(workspace, part)
            for step, name in zip(entry.procedure.steps, entry.photos, strict=True)
            if name and name not in there
        }
        files.map(partial(_upload_photo, snapshot, files), missing.items())
        there |= missing.keys()
        progress.update(done / len(parts))
    stored = TypeAdapter(Snapshot).dump_python(replace(snapshot, uploaded_to=files), mode="json")
    (folder / _SNAPSHOT_FILE).write_json({"version": _FORMAT, "snapshot": stored})
    return folder


def uploaded_snapshot(folder: Location, workspace: Workspace) -> Snapshot | None:
    if not str(folder).startswith(f"{workspace.uploads}/") or not (folder / _SNAPSHOT_FILE).exists():
        return None
    stored = readable((folder / _SNAPSHOT_FILE).read_json(), _FORMAT, folder)
    return TypeAdapter(Snapshot).validate_python(stored["snapshot"]).within(workspace)


def upload_files(source: Location, workspace: Workspace, key: str) -> Location:
    """One file, or a folder of small ones. `key` is the setting that names it."""
    if not source.exists():
        raise InputError(f"{key} is {source}, which does not exist. Correct the path.")
    files = _files_below(source, source.name)
    contents = {path: digest_bytes(file.read_bytes()) for path, file in files.items()}
    folder = workspace.uploads / "files" / digest(contents)
    for path, file in files.items():
        if not (folder / path).exists():
            (folder / path).write_bytes(file.read_bytes())
    return folder / source.name


def _upload_photo(snapshot: Snapshot, files: Location, photo: tuple[str, str]) -> None:
    name, path = photo
    try:
        (files / name).write_bytes(snapshot.read_photo(path, name))
    except BadFile as reason:
        raise InputError(f"{snapshot.corpus}: {quote(path)}: {reason}") from None


def _files_below(source: Location, path: str) -> dict[str, Location]:
    if not source.is_folder():
        return {path: source}
    shown = (child for child in source.children() if not child.name.startswith("."))
    return dict(pair for child in shown for pair in _files_below(child, f"{path}/{child.name}").items())
