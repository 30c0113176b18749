"""The one place that tells which encoding some bytes have."""

import chardet
from chardet import EncodingEra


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
