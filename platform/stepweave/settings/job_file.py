"""A user's YAML file as lists, mappings and text. Each key's own type later says what its text means.

YAML 1.1's types would read 010 as 8, 1:30 as 90 and the folder 2024_01 as a number.
"""

import os
from itertools import accumulate
from pathlib import Path
from typing import Any, NoReturn

import yaml

from stepweave.errors import InputError
from stepweave.settings.schema import takes_text
from stepweave.storage import DiskLocation
from stepweave.storage.text import read_text

MAX_FILE_BYTES = 100_000
MAX_NESTING = 8
MAX_VALUES = 2_000  # with aliases written out, of which a few lines can stand for billions
MAX_INTERPOLATIONS = 100

_TOO_DEEP = f"it nests more than {MAX_NESTING} deep, which no setting needs"
_TOO_MANY = f"the file stands for over {MAX_VALUES:,} values. Search a range instead"
_RETYPE = "Retype it, or set PYTHONUTF8=1"
_UNTAGGED = {f"tag:yaml.org,2002:{kind}" for kind in ("str", "seq", "map")}


def text_or_null(key: str, text: str) -> str | None:
    """`null` stands for no value, unless the key could use a file or folder that is there under that name."""
    if text not in ("null", "Null", "NULL"):
        return text
    path = Path(text, "workspace.json") if key == "workspace" else Path(text)
    is_there = path.is_dir() if key in ("corpus", "data") else path.is_file()
    return text if is_there and takes_text(key) else None


def read_job_file(file: Path) -> dict[str, Any]:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{file} is over {MAX_FILE_BYTES:,} bytes, so it is not a job file.")
    # Text copied from a web page has no-break spaces, which YAML takes for letters.
    text = read_text(DiskLocation(file)).replace("\xa0", " ")
    if text.count("${") > MAX_INTERPOLATIONS:
        raise InputError(f"{file} has over {MAX_INTERPOLATIONS} interpolations. Write their values.")
    try:
        for events, depth in enumerate(accumulate(map(_descent, yaml.parse(text, yaml.CBaseLoader)))):
            if depth > MAX_NESTING:  # before composing, which recurses in C
                raise InputError(f"{file}: {_TOO_DEEP}.")
            if events > 4 * MAX_VALUES:  # A value has at most a key, a start and an end.
                raise InputError(f"{file}: {_TOO_MANY}.")
        root = yaml.compose(text, yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        way_out = "Remove the Markdown code fence" if text.lstrip().startswith("```") else "Mend that line"
        raise InputError(f"{file}:{line + 1}: this is not valid YAML: {error.problem}. {way_out}.") from None
    except yaml.YAMLError as error:  # a control character
        raise InputError(f"{file}: write one `key: value` a line. {str(error).splitlines()[0]}") from None
    if not isinstance(root, yaml.MappingNode) or not root.value:
        raise InputError(f"{file} holds no settings. Write one `key: value` a line.")
    return dict(_Reader(file).value(root))


def _descent(event: yaml.Event) -> int:
    return isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)


class _Reader:
    def __init__(self, file: Path) -> None:
        self._file, self._values = file, 0

    def value(self, node: yaml.Node, depth: int = 0, key: str = "") -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            self._refuse(node, _TOO_MANY)
        if node.tag not in _UNTAGGED:
            self._refuse(node, f"YAML tags such as {node.tag!r} are not read. Write the value alone")
        if isinstance(node, yaml.ScalarNode):
            if takes_text(key) and not _can_be_a_path(node.value):
                self._refuse(node, f"no file can be named {node.value!a} here. {_RETYPE}")
            if node.style:  # quoted
                return node.value
            return None if node.value in ("", "~") else text_or_null(key, node.value)
        if depth == MAX_NESTING:
            self._refuse(node, _TOO_DEEP)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(each, depth + 1, key) for each in node.value]
        mapping = {}
        for name, each in node.value:
            if not isinstance(name, yaml.ScalarNode):
                self._refuse(name, "a key must be a name. Write one `key: value` a line")
            if name.value in mapping:
                self._refuse(name, f"this is not valid YAML: found duplicate key {name.value!r}. Keep one")
            mapping[name.value] = self.value(each, depth + 1, name.value.removeprefix("space."))
        return mapping

    def _refuse(self, node: yaml.Node, message: str) -> NoReturn:
        raise InputError(f"{self._file}:{node.start_mark.line + 1}: {message}.")


def _can_be_a_path(text: str) -> bool:
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:  # as under an ASCII locale
        return False
