"""Unpacks a zip or tar archive. Only regular files are written, and only inside the folder given."""

import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from chardet import EncodingEra

from stepweave.corpus.paths import BadFile, path_inside_corpus
from stepweave.importers.import_log import ImportLog
from stepweave.importers.source import Unreadable
from stepweave.storage.text import encoding_of

ARCHIVE_BYTES = 500_000_000_000  # unpacked
ARCHIVE_FILES = 2_000_000
ARCHIVE_RATIO = 200  # unpacked to packed, where text gives about 10 and photos 1

_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_HARMLESS_BYTES = 10**8  # Below this, no ratio matters.
_UTF8_NAME = 0x800
# RuntimeError is what zipfile raises for a password or an unknown compression.
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError)
_Member = tuple[str, int, IO[bytes] | None]  # its name, size and content, which a link or a device lacks


def is_archive(file: Path) -> bool:
    return file.name.lower().endswith(_SUFFIXES)


def unpack(archive: Path, folder: Path, encoding: str | None, log: ImportLog) -> Path:
    """Returns the folder of its contents, without a wrapping folder that holds them all."""
    folder.mkdir()
    members = _zip_members(archive, encoding) if archive.suffix.lower() == ".zip" else _tar_members(archive)
    total = 0
    try:
        for count, (name, size, content) in enumerate(members, start=1):
            total += size
            refuse_if_too_large(archive, total, count)
            if fault := _write(name, content, folder):
                log.skip("file", fault, name)
    except _DAMAGE as error:
        cause = str(error).splitlines()[0] if str(error) else "it ends early"
        raise Unreadable(f"the archive is damaged or locked ({cause}). Unpack it yourself.") from None
    shown = [child for child in folder.iterdir() if not child.name.startswith((".", "__MACOSX"))]
    return shown[0] if len(shown) == 1 and shown[0].is_dir() else folder


def refuse_if_too_large(archive: Path, size: int, files: int) -> None:
    allowed = min(max(ARCHIVE_RATIO * archive.stat().st_size, _HARMLESS_BYTES), ARCHIVE_BYTES)
    if size > allowed or files > ARCHIVE_FILES:
        raise Unreadable(
            f"it unpacks to more than {allowed:,} bytes or {ARCHIVE_FILES:,} files, "
            "the limit for a file of its size. If you trust it, unpack it yourself."
        )


def _write(name: str, content: IO[bytes] | None, folder: Path) -> str | None:
    """Returns the reason if it writes nothing."""
    if content is None:
        return "a link or a device in the archive"
    try:
        (target := folder / path_inside_corpus(name)).parent.mkdir(parents=True, exist_ok=True)
        with content, target.open("xb") as copy:
            shutil.copyfileobj(content, copy)
    except BadFile:
        return "its path leads out of the archive"
    except (FileExistsError, NotADirectoryError):
        return "its name is in the archive twice, and the first is kept"
    return None


def _zip_members(archive: Path, encoding: str | None) -> Iterator[_Member]:
    with zipfile.ZipFile(archive) as opened:
        entries = [entry for entry in opened.infolist() if not entry.is_dir()]
        # Windows and macOS write names in their own encoding without saying so, and zipfile assumes cp437.
        raw = {each: each.filename.encode("cp437") for each in entries if not each.flag_bits & _UTF8_NAME}
        encoding = encoding_of(b"\n".join(raw.values()), encoding, EncodingEra.MODERN_WEB | EncodingEra.DOS)
        for entry in entries:
            name = raw[entry].decode(encoding, errors="replace") if entry in raw else entry.filename
            is_link = stat.S_ISLNK(entry.external_attr >> 16)
            yield name, entry.file_size, None if is_link else opened.open(entry)


def _tar_members(archive: Path) -> Iterator[_Member]:
    with tarfile.open(archive, "r|*") as opened:
        for entry in opened:
            if not entry.isdir():
                yield entry.name, entry.size, opened.extractfile(entry) if entry.isfile() else None
