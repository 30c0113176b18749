"""Servers' addresses, as they may be shown and passed on."""

import re

LOOPBACK = "127.0.0.1"


def without_secrets(text: str) -> str:
    """Drops each `user:password@`, and each URL's query, where a database's password may stand."""
    return re.sub(
        r"(?<=://)\S*@|(?<!\S)(?!\w+://)[^\s:]+:\S*@|\?\S*password=\S*", "", text, flags=re.IGNORECASE
    )
