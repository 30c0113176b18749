"""The one place that tells which encoding some bytes have, and that reads a whole file as text."""

import re

import chardet
from chardet import EncodingEra

from stepweave.errors import InputError
from stepweave.storage.location import Location

LINE_END = re.compile(r"(?<!\r)\r*\n|\r")  # the look behind keeps a long row of CRs linear
_LARGEST_FILE = 200_000_000  # bytes


def encoding_of(data: bytes, legacy: str | None = "utf-8", era: EncodingEra = EncodingEra.MODERN_WEB) -> str:
    """Unicode's encodings are recognised. Other bytes have the `legacy` one or, if it is None, a guessed one.

    By default they are called UTF-8, so that reading them shows where they are damaged.
    """
    found = chardet.detect(
        data, max_bytes=len(data) + 1, encoding_era=era, prefer_superset=True, compat_names=False
    )["encoding"]
    if found and found.startswith("utf"):
        return found
    return legacy or (found if found and not data.isascii() else "utf-8")


def read_text(file: Location) -> str:
    """UTF-8, -16 or -32, without a byte-order mark, and with its line ends as they are."""
    if file.is_folder() or not file.exists():
        raise InputError(
            f"{file} {'is a folder' if file.is_folder() else 'does not exist'}. Give a text file."
        )
    with file.open() as stream:  # It may be a pipe, which has no size.
        data = stream.read(_LARGEST_FILE + 1)
    if len(data) > _LARGEST_FILE:
        raise InputError(f"{file} has more than {_LARGEST_FILE:,} bytes. Give a smaller part of it.")
    try:
        before, nul, _ = data.decode(encoding := encoding_of(data)).partition("\0")
        if not nul:
            return before
        fault = "it has a NUL byte, which no text has. Remove it, or save as UTF-8."
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, errors="replace")
        fault = (
            "not valid UTF-8 text. The file is binary, damaged, or in another encoding such as Shift-JIS or "
            "Windows-1252. Save it as UTF-8."
        )
    raise InputError(f"{file}, line {len(LINE_END.findall(before)) + 1}: {fault}")
