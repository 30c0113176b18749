"""JSON in the three shapes that data sets have: a value a line, one small document, or one huge object."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ijson

from stepweave.corpus import limits
from stepweave.corpus.jsonl import TOO_DEEP, BadJson, parse_json, read_values
from stepweave.corpus.problems import Problem
from stepweave.importers.import_log import Thing
from stepweave.importers.source import Source, Unreadable

_ESCAPED_HALF = re.compile(r"\\ud[89a-f]", re.IGNORECASE)
_OBJECT_AFTER_OBJECT = re.compile(r"\s*\{.*\}[ \t]*[\r\n]\s*\{")


def values(source: Source, file: Path, what: Thing = "procedure") -> Iterator[tuple[str, Any]]:
    """Each line's value, each entry of an array, or the one document, with its place."""
    name = source.name(file)
    head = source.head(file)
    is_lines = file.suffix.lower() in (".jsonl", ".ndjson") and not re.match(r"\s*(\[|\{\s*[\r\n])", head)
    if is_lines or _OBJECT_AFTER_OBJECT.match(head):
        with source.open(file) as stream:
            for entry in read_values(stream):
                if isinstance(entry, Problem):
                    source.log.skip(what, "its line is broken", f"{name}:{entry.line}", entry.message)
                else:
                    yield f"{name}:{entry[0]}", entry[1]
    elif isinstance(document := parse(source.text(file)), list):
        yield from ((f"{name}[{index}]", entry) for index, entry in enumerate(document))
    else:
        yield name, document


def parse(text: str) -> Any:
    try:
        value = parse_json(text)
        if _ESCAPED_HALF.search(text):  # Publishers cut texts in the middle of an emoji.
            return parse_json(json.dumps(value, ensure_ascii=False).encode(errors="ignore").decode())
        return value
    except BadJson as error:
        raise Unreadable(f"line {error.line}: {error}" if error.line else str(error)) from None


def list_entries(source: Source, file: Path) -> Iterator[tuple[str, Any]]:
    """("a", 1) and ("a", 2) for {"a": [1, 2]}, with one entry in memory at a time."""
    key, depth, entry = "", 0, ijson.ObjectBuilder()
    with source.open(file) as stream:
        try:
            # ijson.items would keep a path for every level, so that deep nesting takes quadratic memory.
            for event, value in ijson.basic_parse(stream, use_float=True):
                depth -= event in ("end_map", "end_array")
                if depth == 1 and event == "map_key":
                    key = value
                elif depth == 2 and event == "map_key":  # of an object where lists are expected
                    continue
                elif depth >= 2:
                    entry.event(event, value)
                    if depth == 2 and not event.startswith("start"):
                        yield key, entry.value
                        entry = ijson.ObjectBuilder()
                depth += event in ("start_map", "start_array")
                if depth > limits.NESTING:
                    raise Unreadable(TOO_DEEP)
        except (ijson.JSONError, UnicodeError) as error:
            cause = str(error).splitlines()[0]
            raise Unreadable(
                f"invalid JSON ({cause}). `python -m json.tool FILE` shows where. "
                "If it is cut short, fetch it again."
            ) from None


def listed(value: Any) -> list[Any]:
    """JSON-LD and its imitators write one thing with or without a list around it."""
    return value if isinstance(value, list) else [] if value is None else [value]


def objects(value: Any) -> list[dict[str, Any]]:
    return [entry for entry in listed(value) if isinstance(entry, dict)]
