"""Plain text files as people save them."""

import re

from stepweave.errors import InputError
from stepweave.storage import Location
from stepweave.storage.text import encoding_of

_LARGEST_FILE = 200_000_000  # bytes
_LINE_END = re.compile(r"(?<!\r)\r*\n|\r")  # the look behind keeps a long row of CRs linear


def read_text(file: Location) -> str:
    """UTF-8, -16 or -32, without a byte-order mark, and with its line ends as they are."""
    if file.is_folder() or not file.exists():
        raise InputError(
            f"{file} {'is a folder' if file.is_folder() else 'does not exist'}. Give a text file."
        )
    with file.open() as stream:
        data = stream.read(_LARGEST_FILE + 1)
    if len(data) > _LARGEST_FILE:
        raise InputError(f"{file} has more than {_LARGEST_FILE:,} bytes. Give a smaller part of it.")
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise InputError(
            f"{file}, line {_last_line(error.object[: error.start].decode(encoding, errors='replace'))}: not "
            "valid UTF-8 text. The file is binary, damaged, or in another encoding such as Shift-JIS or "
            "Windows-1252. Save it as UTF-8."
        ) from None
    if "\0" in text:
        line = _last_line(text.partition("\0")[0])
        raise InputError(
            f"{file}, line {line}: it has a NUL byte, which no text has. Remove it, or save as UTF-8."
        )
    return text


def _last_line(text: str) -> int:
    return len(_LINE_END.findall(text)) + 1


def read_lines(file: Location) -> list[str]:
    """Only CR and LF end a line: `str.splitlines` would also cut a text at U+2028 or a form feed."""
    # Joined files have byte-order marks in the middle, and old Windows tools end a file with Ctrl-Z.
    lines = _LINE_END.split(read_text(file).replace("\ufeff", "").removesuffix("\x1a"))
    return lines if lines[-1] else lines[:-1]
