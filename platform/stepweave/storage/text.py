"""The one place that tells which encoding some bytes have."""

from collections.abc import Sequence

import chardet

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# Each further Latin code page makes a short Western text likelier to be misread.
COMMON = (
    *(*UNICODE, "ascii", "cp1252", "cp1250", "cp1254"),
    *("cp1251", "koi8-r", "cp1253", "cp1255", "cp1256", "cp874"),
    *("cp932", "euc_jis_2004", "gb18030", "big5hkscs", "cp949"),
)


def encoding_of(data: bytes, among: Sequence[str] = UNICODE) -> str:
    """What fits none is called UTF-8, so that reading it shows where it is damaged."""
    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=among, compat_names=False, no_match_encoding=None
    )["encoding"]
    return "utf-8" if found in (None, "ascii") else str(found)
