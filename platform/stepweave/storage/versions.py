"""Every stored document names the version of its format."""

from typing import Any

from stepweave.errors import InputError


def readable(document: Any, newest: int, origin: object) -> dict[str, Any]:
    """The document without its version. One from a later release is refused, and never misread."""
    if document["version"] > newest:
        raise InputError(f"{origin} was made by a newer Stepweave. Upgrade to read it.")
    return {key: value for key, value in document.items() if key != "version"}
