"""A user's YAML file as plain values.

PyYAML only parses it. Its YAML 1.1 types would read 010 as 8, 1:30 as 90 and the folder 2024_01 as a number.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import yaml

from stepweave.errors import InputError
from stepweave.settings import values
from stepweave.settings.schema import KEYS
from stepweave.storage.text import encoding_of

MAX_FILE_BYTES = 100_000
MAX_NESTING = 8
MAX_VALUES = 20_000  # with aliases written out, of which a few lines can stand for billions

_TOO_DEEP = f"it nests more than {MAX_NESTING} deep, which no setting needs"
_NULLS = ("", "~", "null", "Null", "NULL")
_FLAGS = {**dict.fromkeys(("true", "yes", "on"), True), **dict.fromkeys(("false", "no", "off"), False)}
_WHOLE = re.compile(r"[-+]?[0-9]{1,100}")
_DECIMAL = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_UNTAGGED = {f"tag:yaml.org,2002:{kind}" for kind in ("str", "seq", "map")}


def takes_text(key: str) -> bool:
    """A path or a name stays as it was typed, whatever it looks like."""
    return key in ("model_args.lm", "model_args.name") or (
        key in KEYS and KEYS[key].metadata["reader"] in (values.text, values.paths, values.job_name)
    )


def names_a_path(key: str, text: str) -> bool:
    """`null` stands for no value, unless the key could use a file or folder that is there under that name."""
    if key in ("corpus", "data"):
        return text in _NULLS[2:] and Path(text).is_dir()
    return (
        text in _NULLS[2:] and (Path(text) / "workspace.json" if key == "workspace" else Path(text)).is_file()
    )


def read_job_file(file: Path) -> dict[str, Any]:
    text = _text_of(file)
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        way_out = "Remove the Markdown code fence" if text.lstrip().startswith("```") else "Mend that line"
        raise InputError(f"{file}:{line + 1}: this is not valid YAML: {error.problem}. {way_out}.") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # a control character, or a wrong \U escape
        raise InputError(f"{file}: write one `key: value` a line. {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise InputError(f"{file}: {_TOO_DEEP}.") from None
    if not isinstance(root, yaml.MappingNode) or not root.value:
        raise InputError(f"{file} holds no settings. Write one `key: value` a line.")
    return dict(_Reader(file).value(root))


def _text_of(file: Path) -> str:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{file} is over {MAX_FILE_BYTES:,} bytes, so it is not a job file.")
    data = file.read_bytes()
    try:
        # Text copied from a web page has no-break spaces, which YAML takes for letters.
        return data.decode(encoding_of(data)).replace("\xa0", " ")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None


class _Reader:
    def __init__(self, file: Path) -> None:
        self._file, self._values = file, 0

    def value(self, node: yaml.Node, depth: int = 0, key: str = "") -> Any:
        as_text = takes_text(key)
        self._values += 1
        if self._values > MAX_VALUES:
            self._refuse(node, f"the file stands for over {MAX_VALUES:,} values. Search a range instead")
        if node.tag not in _UNTAGGED:
            self._refuse(node, f"YAML tags such as {node.tag!r} are not read. Write the value alone")
        if isinstance(node, yaml.ScalarNode):
            if as_text and not _can_be_a_path(node.value):
                self._refuse(
                    node, f"no file can be named {node.value!a} here. Retype it, or set PYTHONUTF8=1"
                )
            return (
                node.value
                if node.style or (as_text and names_a_path(key, node.value))
                else _unquoted(node.value, as_text)
            )
        if depth == MAX_NESTING:
            self._refuse(node, _TOO_DEEP)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(each, depth + 1, key) for each in node.value]
        return {
            name: self.value(each, depth + 1, name.removeprefix("space."))
            for name, each in self._entries(node)
        }

    def _entries(self, mapping: yaml.Node) -> Iterator[tuple[str, yaml.Node]]:
        seen = set()
        for key, node in mapping.value:
            if not isinstance(key, yaml.ScalarNode):
                self._refuse(key, "a key must be a name. Write one `key: value` a line")
            if key.value in seen:
                self._refuse(key, f"this is not valid YAML: found duplicate key {key.value!r}. Keep one")
            seen.add(key.value)
            yield key.value, node

    def _refuse(self, node: yaml.Node, message: str) -> NoReturn:
        raise InputError(f"{self._file}:{node.start_mark.line + 1}: {message}.")


def _can_be_a_path(text: str) -> bool:
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:  # as under an ASCII locale
        return False


def _unquoted(text: str, as_text: bool) -> values.Value:
    if text in _NULLS:
        return None
    if as_text:
        return text
    if _WHOLE.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else _FLAGS.get(text.lower(), text)
