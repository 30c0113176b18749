"""JSON and JSON Lines as people save them: each value, or why there is none."""

import io
import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO, TextIO

from stepweave.corpus import limits
from stepweave.corpus.problems import Problem, quote
from stepweave.storage.text import encoding_of

_HEAD_BYTES = 4096
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
TOO_DEEP = f"lists and objects are nested more than {limits.NESTING} deep. Flatten or remove that field."
_WHOLE_FILE_MISTAKES = (
    (r"\[", "the file is a JSON array. Write one procedure a line: `jq -c '.[]' FILE` converts it."),
    ("\x1f\udc8b|PK\x03\x04", "the file is compressed (gzip or zip). Unpack it."),
    ("version https://git-lfs", "the file is a Git LFS pointer. Run `git lfs pull` to fetch its content."),
)


class BadJson(Exception):
    """The message is the cause and the way out. `line` counts from 1 in the parsed text, if it is known."""

    def __init__(self, message: str, line: int | None = None, is_unfinished: bool = False) -> None:
        super().__init__(message)
        self.line, self.is_unfinished = line, is_unfinished


def parse_json(text: str, **hooks: Any) -> Any:
    """Not strict, so that a tab or a line break typed inside a text is read as one."""
    try:
        return json.loads(text, strict=False, **hooks)
    except json.JSONDecodeError as error:
        is_unfinished = error.pos >= len(text) or error.msg.startswith("Unterminated string")
        raise BadJson(_explained(error, is_unfinished), error.lineno, is_unfinished) from None
    except RecursionError:
        raise BadJson(TOO_DEEP) from None
    except ValueError:
        raise BadJson("a number has thousands of digits. Put it in quotes.") from None


def read_values(stream: BinaryIO) -> Iterator[tuple[int, Any] | Problem]:
    """Yield (line number, value) or a Problem for each line that is not blank."""
    is_first = True
    is_spilling = False  # The rest of a value that is spread over lines is one mistake, not many.
    for number, text in _numbered_lines(stream):
        if not text.strip() or (is_spilling and text[0] in ' \t"]}'):
            continue
        if is_first:
            for start, message in _WHOLE_FILE_MISTAKES:
                if re.match(start, text.lstrip(" \t")):
                    yield Problem(number, message)
                    return
        is_first = is_spilling = False
        try:
            yield number, _parse_line(text)
        except BadJson as error:
            is_spilling = error.is_unfinished
            yield Problem(number, str(error))


def _numbered_lines(stream: BinaryIO) -> Iterator[tuple[int, str]]:
    """Lines of UTF-8, -16 or -32 with any line ending. One that is too long is cut just past the limit."""
    encoding = encoding_of(stream.read(_HEAD_BYTES))
    stream.seek(0)
    # Bytes that do not decode become lone surrogates, so that they are reported with their line.
    with io.TextIOWrapper(stream, encoding, errors="surrogateescape") as text:
        for number in itertools.count(1):
            try:
                line = _read_line(text)
            except UnicodeError:
                yield number, "\udcff"
                return
            if not line:
                return
            # Files that were joined end to end have byte-order marks in the middle.
            yield number, line if len(line) > limits.LINE_CHARACTERS else line.lstrip("\ufeff")


def _read_line(text: TextIO) -> str:
    line = rest = text.readline(limits.LINE_CHARACTERS + 1)
    while rest and not rest.endswith("\n"):
        rest = text.readline(limits.LINE_CHARACTERS)
    return line


def _parse_line(text: str) -> Any:
    if len(text.removesuffix("\n")) > limits.LINE_CHARACTERS:
        raise BadJson(
            f"the line has more than {limits.LINE_CHARACTERS:,} characters. "
            "Write one procedure a line, and keep photos and features in files of their own."
        )
    if not text.isascii() and _SURROGATE.search(text):
        raise BadJson(
            "the line is not valid UTF-8: the file is damaged, or its encoding is another one, "
            "such as Shift-JIS or Windows-1252. Save it as UTF-8."
        )
    value = parse_json(
        text.rstrip(), object_pairs_hook=without_repeats, parse_float=_finite, parse_constant=_finite
    )
    if text.count("[") + text.count("{") > limits.NESTING and _is_too_deep(value):
        raise BadJson(TOO_DEEP)
    if _ESCAPED_SURROGATE.search(text) and (half := _SURROGATE.search(json.dumps(value, ensure_ascii=False))):
        raise BadJson(f"{quote(half[0])} is half of a character (a lone surrogate). Remove or retype it.")
    return value


def _explained(error: json.JSONDecodeError, is_unfinished: bool) -> str:
    before, after = error.doc[: error.pos], error.doc[error.pos :]
    if is_unfinished:
        return (
            "the JSON ends too early: it is cut short, or pretty-printed where each value needs one line. "
            "Write the file again, or convert it with `jq -c . FILE`."
        )
    if error.msg == "Extra data":
        way_out = "Write one value a line, with no comma or other text after it."
    elif "escape" in error.msg:
        way_out = "Write a backslash as \\\\, and / between folders."
    elif after.startswith(("//", "/*", "#")):
        way_out = "JSON has no comments: remove it."
    elif after.startswith("```"):
        way_out = "Remove the Markdown code fence."
    elif after.startswith(("'", "‘", "“", "”")):
        way_out = 'Put straight double quotes (") around keys and text.'
    elif after.startswith(("None", "True", "False")):
        way_out = "Write null, true and false, not Python's None, True and False."
    elif after.lstrip(", ").startswith(("}", "]")) and (before.rstrip().endswith(",") or after[0] == ","):
        way_out = "Remove the trailing comma."
    else:
        way_out = "Correct the line, or write the file with a JSON library."
    return f"invalid JSON at column {error.colno}, {quote(after[:20])} ({error.msg}). {way_out}"


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.NESTING + 1):
        level = [item for item in level if isinstance(item, dict | list)]
        if not level:
            return False
        level = [inner for item in level for inner in (item.values() if isinstance(item, dict) else item)]
    return True


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise BadJson(f"the key {quote(key)} appears twice in one object. Keep one.")
    return result


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise BadJson(f"{text[:20]} is not a finite number, as JSON needs. Write null for a missing value.")
    return number
