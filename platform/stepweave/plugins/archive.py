"""A plugin's folder as one zip file, which is hashed, stored and shipped as a one-file plugin is."""

import io
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile, ZipInfo

from stepweave.digests import digest_bytes
from stepweave.errors import InputError
from stepweave.storage import DiskLocation, Location
from stepweave.storage.integrity import readable

UNPACKED = "stepweave-plugin-"  # starts the name of a folder from which a plugin runs

_FORMAT = 1
_MOST_FILES, _MOST_BYTES, _MOST_LEVELS = 1000, 20 * 10**6, 8
_SKIPPED = re.compile(
    r"\..*|#.*#|.*~|__pycache__|Thumbs\.db|.*\.(py[co]|bak|orig|sw[op]|tmp|egg-info|ipynb|log|out)", re.DOTALL
)
# A folder that holds one of these files is no part of a plugin.
_OTHER_FOLDERS = {
    "workspace.json": "a workspace",
    "procedures.jsonl": "a corpus",
    "stepweave.json": "an exported model",
    "report-files.json": "a report",
    "pyvenv.cfg": "a virtual environment",
}
_WAY_OUT = "Keep the plugin's code and small files in a folder of their own."


def is_archive(source: bytes) -> bool:
    return source.startswith(b"PK\x03\x04")


def read_folder(folder: Location) -> dict[str, bytes]:
    """The files that count, by their paths."""
    if kind := _other_kind(folder):
        raise InputError(f"this folder is {kind}. {_WAY_OUT}")
    files, size = dict[str, bytes](), 0
    for path, file in _files_below(folder):
        _require_small(len(files) + 1, size := size + file.size(), path)
        files[path] = file.read_bytes()
    return files


def pack(files: Mapping[str, bytes], package: str | None) -> bytes:
    """The same files give the same bytes on every machine. `package` is the name that they import it by."""
    with ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.comment = json.dumps({"version": _FORMAT, "package": package}).encode()
        for path in sorted(files):
            entry = ZipInfo(path)
            entry.create_system, entry.external_attr = 3, 0o644 << 16
            archive.writestr(entry, files[path])
    return stream.getvalue()


def unpack(source: bytes) -> tuple[dict[str, bytes], str | None]:
    with ZipFile(io.BytesIO(source)) as archive:
        paths = archive.namelist()
        if not archive.comment or any({"", ".."} & set(path.split("/")) for path in paths):
            raise InputError("Stepweave did not make this archive. Unpack it, and give the folder.")
        _require_small(len(paths), sum(entry.file_size for entry in archive.infolist()), paths[-1])
        package = readable(json.loads(archive.comment), _FORMAT, "This plugin")["package"]
        return {path: archive.read(path) for path in paths}, package


def on_disk(source: bytes) -> Path:
    """A machine's processes share one copy, since those that Ray kills could not remove their own."""
    files, draft = unpack(source)[0], Path(tempfile.mkdtemp(prefix=UNPACKED))
    for path, data in files.items():
        (draft / path).parent.mkdir(parents=True, exist_ok=True)
        (draft / path).write_bytes(data)
    shared = draft.with_name(f"{UNPACKED}{os.getuid()}-{digest_bytes(source)}")
    with suppress(OSError):
        return draft.rename(shared)
    with suppress(OSError, InputError):
        if shared.lstat().st_uid == os.getuid() and read_folder(DiskLocation(shared)) == files:
            shutil.rmtree(draft)
            return shared
    return draft


def _files_below(folder: Location, above: tuple[str, ...] = ()) -> Iterator[tuple[str, Location]]:
    for child in (each for each in folder.children() if not _SKIPPED.fullmatch(each.name)):
        path = "/".join(parts := (*above, child.name))
        if not child.is_folder():
            if isinstance(child, DiskLocation) and not child.path.is_file():
                raise InputError(f"{path} is a broken link, or no ordinary file. Remove it.")
            yield path, child
        elif not _other_kind(child):
            if len(parts) > _MOST_LEVELS:
                raise InputError(f"{path} is more than {_MOST_LEVELS} folders deep. {_WAY_OUT}")
            yield from _files_below(child, parts)


def _other_kind(folder: Location) -> str | None:
    return next((kind for name, kind in _OTHER_FOLDERS.items() if (folder / name).exists()), None)


def _require_small(files: int, size: int, path: str) -> None:
    if files > _MOST_FILES or size > _MOST_BYTES:
        limits = f"{_MOST_FILES:,} files and {_MOST_BYTES // 10**6} MB"
        raise InputError(f"a plugin may have {limits}, and with {path} it has more. {_WAY_OUT}")
