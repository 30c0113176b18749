"""Servers' addresses, as they may be shown and passed on."""

import os
import re
from contextlib import suppress
from urllib.parse import urlsplit

from stepweave.errors import InputError

LOOPBACK = "127.0.0.1"
MODEL_SERVER = "OPENAI_BASE_URL"


def without_secrets(text: str) -> str:
    """Drops each `user:password@`, and each URL's query, where a database's password may stand."""
    return re.sub(
        r"(?<=://)\S*@|(?<!\S)(?!\w+://)[^\s:]+:\S*@|\?\S*password=\S*", "", text, flags=re.IGNORECASE
    )


def named_server() -> str:
    """The one server that photos may go to. There is no default."""
    way_out = (
        "Set it to the API of the server that may see your photos, such as http://127.0.0.1:8000/v1, and put "
        "any key in OPENAI_API_KEY."
    )
    if not (address := os.environ.get(MODEL_SERVER, "").strip().rstrip("/")):
        raise InputError(f"{MODEL_SERVER} is not set. {way_out}")
    with suppress(ValueError):  # Runs record the address, so it must have no place for a secret.
        if re.fullmatch(r"https?://[^\s@?#]+", address) and address.isprintable():
            parts = urlsplit(address)
            if parts.hostname and parts.port != 0:
                return address
    raise InputError(f"{MODEL_SERVER} is no plain http(s) URL, without a password or a query. {way_out}")


def require_named(address: str) -> None:
    """A stored run may be somebody else's, and must not decide where the user's photos and key go."""
    if not os.environ.get(MODEL_SERVER) or named_server() != address:
        raise InputError(
            f"This run asks the server {address}, which {MODEL_SERVER} does not name. Set it to that "
            "address, or make a run for your server with `stepweave run train`."
        )
