"""A guide's front matter in YAML, TOML or JSON. Each key is read alone, so that a fault costs no other."""

import re
from contextlib import suppress
from textwrap import dedent
from typing import Any

import yaml

from stepweave.importers.plain_text import tidy
from stepweave.importers.source import Unreadable

LISTS = ("materials", "ingredients", "parts", "tools")
_KEYS = ("title", "lang", "language", "group", "split", "domain", "synthetic", *LISTS)
# Without a key at its start, it is text between two rules.
_BLOCK = re.compile(
    r"""(?:\s|<!--[^<>]*+>)*+(?:---|\+\+\+|\{) *+\n((?:\s|#.*+)*+(?:[\w"' .-]++[:=](?s:.*?))??)"""
    r"(?<=\n)(?:---|\+\+\+|\.\.\.|\}) *+\n"
)
_ENTRY = re.compile(r"""^["']?(\w++)["']? *[:=](.*+(?:\n++[\s\]#-].*+)*+)""", re.MULTILINE)
_LONGEST_VALUE = 10_000  # characters


def without_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """The known keys, whose values stay text, and the rest of the guide."""
    if not (block := _BLOCK.match(text)):
        return {}, text
    written = {key.lower(): value for key, value in reversed(_ENTRY.findall(dedent(block[1])))}
    return {key: _value(key, written[key]) for key in _KEYS if key in written}, text[block.end() :]


def _value(key: str, written: str) -> Any:
    if len(written) > _LONGEST_VALUE:
        raise Unreadable(f"its front matter's {key} has over {_LONGEST_VALUE:,} characters. Shorten it.")
    line = written.partition("\n")[0].strip().removesuffix(",")
    if line in ("null", "~"):
        return None
    with suppress(yaml.YAMLError, RecursionError):
        value = yaml.load(written.rstrip().removesuffix(","), yaml.CBaseLoader)
        if isinstance(value, list) and key not in LISTS:
            return ", ".join(map(tidy, value))
        if not isinstance(value, dict):
            return value
    return line  # as in `title: Shelf: oak`
