"""Which encoding a file has. Only what its bytes make plain is assumed: a wrong guess garbles text unseen."""

import codecs
import json
import re
from functools import partial
from pathlib import Path

from stepweave.corpus.importers.draft import Unreadable

_CHUNK = 2**20
_DECLARED = re.compile(rb"""<meta[^<>]{1,200}charset=["']?([\w-]+)""", re.IGNORECASE)
_KANA = re.compile("[\u3041-\u30ff]{2}|[\u4e00-\u9fff][\u3041-\u3093]")
# Western text has accents one or two at a time. Other scripts come in runs, and so does stray UTF-8.
_NOT_WESTERN = re.compile(rb"[\x80-\x9f\xa1-\xff]{4}|[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]")


def unicode_encoding(file: Path) -> str | None:
    """UTF-8, -16 or -32, if the whole file is valid in it."""
    with file.open("rb") as stream:
        encoding = json.detect_encoding(stream.read(4))
        stream.seek(0)
        try:
            for _ in codecs.iterdecode(iter(partial(stream.read, _CHUNK), b""), encoding):
                pass
        except UnicodeError:
            return None
    return encoding


def older_encoding(file: Path) -> str:
    sample = bytearray()
    with file.open("rb") as stream:
        while len(sample) < _CHUNK and (line := stream.readline(_CHUNK)):
            if (declared := _DECLARED.search(line)) and (encoding := _page_encoding(declared[1].decode())):
                return encoding
            if not line.isascii():
                sample += line
    if encoding := plain_guess(bytes(sample)):
        return encoding
    raise Unreadable(
        "the text is not UTF-8, and not plainly Shift-JIS or Windows-1252 either. "
        "Save it as UTF-8, or name its encoding, as in --encoding cp932 for Japanese or gb18030 for Chinese."
    )


def plain_guess(data: bytes) -> str | None:
    if _KANA.search(_decoded(data, "cp932")):
        return "cp932"
    return "cp1252" if _decoded(data, "cp1252") and not _NOT_WESTERN.search(data) else None


def known_encoding(name: str) -> str | None:
    try:
        "".encode(name)  # Unlike a look-up, this refuses codecs that are not for text.
    except (LookupError, ValueError):
        return None
    return codecs.lookup(name).name


def _page_encoding(name: str) -> str | None:
    """Browsers read these names as their Windows supersets, and pages count on it."""
    encoding = known_encoding(name)
    supersets = {"iso8859-1": "cp1252", "shift_jis": "cp932", "gb2312": "gb18030", "gbk": "gb18030"}
    return (
        None
        if encoding is None or encoding.startswith(("utf", "ascii"))
        else supersets.get(encoding, encoding)
    )


def _decoded(data: bytes, encoding: str) -> str:
    try:
        return codecs.getincrementaldecoder(encoding)().decode(data)  # A sample may end within a character.
    except UnicodeError:
        return ""
