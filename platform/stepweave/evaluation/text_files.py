"""Files of texts as people and tools save them: plain lines, lines of id, tab and text, and JSON."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from stepweave.corpus.jsonl import BadJson, parse_json, without_repeats
from stepweave.corpus.problems import quote
from stepweave.errors import InputError
from stepweave.evaluation.chat_text import answer_in
from stepweave.storage import Location
from stepweave.storage.text import LINE_END, read_text

LONGEST_TEXT = 100_000  # characters
_IDS = ("custom_id", "id", "image_id", "album_id", "story_id", "question_id")
_TEXTS = ("steps", "text", "caption", "story_text_normalized", "story", "messages")
_PREDICTED = ("prediction", "predict", "pred", "hypothesis")  # beside these, the others hold a reference
_EXPECTED = ("reference", "target", "gold", "ground_truth")
_LABELS = ("label", "labels")  # a reference beside a model's output, and else more likely a class
_PROMPTS = ("prompt", "input", "input_text", "instruction", "question")
_ASKERS = ("system", "user", "human")
_WITHIN = ("body", "choices", "message", "output", "content", "generated_text", "text")  # a server's reply
# Some scripts put what they generated under these, and some data sets their references.
_EITHER = (
    *("output", "outputs", "response", "result", "generated", "generated_text", "generation"),
    *("completion", "answer"),
)
# Beside a text, these hold no second version of it.
_BESIDE = (*_IDS, *_PROMPTS, "title", "heading", "materials", "images", "image", "group", "domain")
_LISTS = ("annotations", "output_stories")  # where COCO's references and VIST's results keep their records
_OPENS_AS_JSON = re.compile(r"""\s*(\[\s*)?\{\s*["']""")
_ID = re.compile(r"[!-~]{1,200}")
_SIDE = "|".join((*_PREDICTED, *_EXPECTED, *_LABELS, *_PROMPTS, *_EITHER, "text"))
_CSV_HEADER = re.compile(rf'"?({"|".join(_IDS)})"?\s*[,;]|([,;]?"?({_SIDE})s?\b"?){{2,9}}$', re.IGNORECASE)
_CSV_ROW = re.compile(r'"?([\w./-]{1,200})"?[,;][^\s\d][^\t]*$')
_SPACED_ROW = re.compile(r"([A-Za-z][A-Za-z_.-]*+\d[\w.-]*+(?<=\w{2})|\d{4,}) [^\t]+$", re.ASCII)
_DIGIT = re.compile(r"\d")
_QUOTED_CELL = re.compile(r'"([^"]|"")*+"')
_IDS_NAMED = 5
_LONG_ID = 20  # characters

Steps = tuple[str, ...]


class FileText(NamedTuple):
    id: str | None  # None in a record that has none
    steps: Steps
    place: str  # in the file, for a message
    record: dict[str, Any] | None = None


def read_lines(file: Location) -> list[str]:
    """Only CR and LF end a line: `str.splitlines` would also cut a text at U+2028 or a form feed."""
    # Joined files have byte-order marks in the middle, and old Windows tools end a file with Ctrl-Z.
    lines = LINE_END.split(read_text(file).replace("\ufeff", "").removesuffix("\x1a"))
    return lines if lines[-1] else lines[:-1]


def keyed_texts(
    file: Location, lines: Sequence[str], are_references: bool = False, has_ids: bool = False
) -> list[FileText] | None:
    """None for plain text. `has_ids` says that what stands before a tab is an id, whatever it looks like."""
    text = "\n".join(lines)
    first = next((line for line in lines if line.strip()), "")
    if file.name.lower().endswith((".json", ".jsonl")) or _OPENS_AS_JSON.match(text) or _is_json_list(text):
        return [
            found if name is None else found._replace(id=name.strip())
            for name, record, place in _json_records(file, lines)
            for found in _from_record(file, are_references, record, place)
        ]
    if _CSV_HEADER.match(first) or _has_ids_before_commas(file, lines):
        raise InputError(
            f"{file} is CSV, whose columns would be scored as words. Give each line an id, a tab and a text."
        )
    if _has_ids_before_spaces(lines):
        raise InputError(
            f"{file} seems to start each line with an id, which would be scored as a word. Put a tab after "
            "each id."
        )
    rows = {number: line.split("\t") for number, line in enumerate(lines, start=1) if line.strip()}
    named = [row for row in rows.values() if row[1:] and (has_ids or _ID.fullmatch(row[0].strip()))]
    return list(_from_columns(file, rows)) if 2 * len(named) > len(rows) else None


def require_ids(file: Location, texts: Sequence[FileText]) -> list[str]:
    for text in texts:
        if text.id is None:
            raise InputError(f'{file}, {text.place}: there is no id. Give each text its "id".')
    return [str(text.id) for text in texts]


def require_each_once(
    file: Location, given: Sequence[str], wanted: Collection[str], where: str, hint: str = ""
) -> None:
    """`where` names what has the `wanted` ids."""
    counts = Counter(given)
    faults = {
        "missing": [name for name in wanted if name not in counts],
        f"not in {where}": [name for name in counts if name not in wanted],
        "repeated": [name for name, times in counts.items() if times > 1],
    }
    if found := [f"\n  {fault} ({len(names):,}): {_some(names)}" for fault, names in faults.items() if names]:
        raise InputError(
            f"{file} must have one text for each of the {len(wanted):,} ids in {where}. Mend these "
            f"ids:{''.join(found)}{hint}"
        )


def _has_ids_before_commas(file: Location, lines: Sequence[str]) -> bool:
    """Each line opens with a word of its own and a comma. It has a digit, or the file is named .csv."""
    found = [_CSV_ROW.match(line) for line in lines if line.strip()]
    names = {each[1] for each in found if each}
    is_named = file.name.lower().endswith(".csv")
    return len(names) == len(found) > 1 and (is_named or all(map(_DIGIT.search, names)))


def _has_ids_before_spaces(lines: Sequence[str]) -> bool:
    """As Kaldi writes them. Amounts and the numbers of steps are shorter."""
    found = [_SPACED_ROW.match(line) for line in lines if line.strip()]
    return len({each[1] for each in found if each}) == len(found) > 1


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(quote, names[:_IDS_NAMED])) + (", …" if names[_IDS_NAMED:] else "")


def _from_columns(file: Location, rows: dict[int, list[str]]) -> Iterator[FileText]:
    (line, header), *below = rows.items()
    if header[-1].strip().lower() in _IDS and header[0].strip().lower() not in _IDS:
        raise InputError(f"{file}, line {line}: the ids are in the last column. Move them to the first.")
    is_words = (
        all(re.fullmatch(r"[^\W\d]*", cell.strip()) for cell in header) and header[0].lower() not in _IDS
    )
    if is_words and below and all(_DIGIT.search(row[0]) for _, row in below):
        raise InputError(
            f'{file}, line {line}: this may be a header. Call its first column "id", or remove it.'
        )
    if all(any(map(str.strip, row[2:])) for row in rows.values()):
        raise InputError(f"{file} has more than two columns. Keep the id and the text alone.")
    for at, (number, row) in enumerate(rows.items()):
        name, text, *others = [*(unquoted(cell.strip()) for cell in row), ""]
        # An editor takes the tab off the line of an empty text.
        if any(others) or not (row[1:] or _ID.fullmatch(name)) or not name:
            raise InputError(
                f"{file}, line {number}: other lines have an id, one tab and a text. Write this one so too."
            )
        if at or name.lower() not in _IDS:
            yield FileText(name, (text,), f"line {number}")


def unquoted(cell: str) -> str:
    """As a spreadsheet saves a cell that has a comma or a quotation mark."""
    return cell[1:-1].replace('""', '"') if _QUOTED_CELL.fullmatch(cell) else cell


def _is_json_list(text: str) -> bool:
    return bool(re.match(r'\s*\[\s*"', text)) and text.rstrip().endswith("]") and '",' in text


def _json_records(file: Location, lines: Sequence[str]) -> Iterator[tuple[str | None, Any, str]]:
    """Each record, after the id that it is filed under, if any, and before its place."""
    filled = {number: line.strip() for number, line in enumerate(lines, start=1) if line.strip()}
    if not filled:
        raise InputError(f"{file} is empty. Give a file with a text for each id.")
    first = next(iter(filled.values()))
    if len(filled) > 1 and first.startswith("{") and first.endswith("}"):
        yield from ((None, _parsed(file, line, number), f"line {number}") for number, line in filled.items())
        return
    value = _parsed(file, "\n".join(lines))
    if isinstance(value, dict) and (name := next((key for key in _LISTS if key in value), None)):
        value = value[name]
    if isinstance(value, list):
        yield from ((None, record, f"item {number}") for number, record in enumerate(value, start=1))
    elif not isinstance(value, dict) or value.keys() & _IDS:
        yield None, value, "line 1"
    else:
        for name, texts in value.items():
            for each in texts if isinstance(texts, list) else [texts]:
                yield name, each, f"id {quote(name)}"


def _parsed(file: Location, text: str, line: int | None = None) -> Any:
    """The whole file, or one `line` of it."""
    try:
        return parse_json(text, object_pairs_hook=without_repeats)
    except BadJson as error:
        line = line or error.line
        raise InputError(f"{file}, line {line}: {error}" if line else f"{file}: {error}") from None


def _from_record(file: Location, are_references: bool, record: Any, place: str) -> Iterator[FileText]:
    """Its text and, in a file of references, its further `references`."""
    record = {"text": record} if isinstance(record, str) else record if isinstance(record, dict) else {}
    plain, predicted, either, expected, labels = (
        _texts_under(record, keys) for keys in (_TEXTS, _PREDICTED, _EITHER, _EXPECTED, _LABELS)
    )
    others = record["references"] if are_references and isinstance(record.get("references"), list) else []
    if not are_references:
        found = predicted if record.keys() & _PREDICTED else plain | either
    elif predicted or either:  # ms-swift repeats its response as the last of the messages
        found = expected or labels or plain or ({} if others or not predicted else either or predicted)
    else:
        found = expected or plain or ({} if others else labels)
    if len(set(found.values())) > 1:
        raise InputError(f"{file}, {place}: either of {_some(list(found))} may be the text. Keep one.")
    texts = [*islice(found.values(), 1), *(steps_in("text", other) for other in others)]
    if not texts or None in texts:
        reply = record.get("error") or (_has_failed(record.get("response")) and record["response"])
        failure = f" Its request failed: {quote(reply)}." if reply else ""
        nulls = [key for key, value in record.items() if value is None]
        keys = quote(list(record)) + (f", with null in {_some(nulls)}" if nulls else "")
        raise InputError(
            f"{file}, {place}: there is no text under a known key. The keys are {keys}."
            f'{failure} Give "steps" as a list of texts, or "text" as one, beside the "id".'
        )
    # In COCO's annotations, "id" numbers the caption.
    id_keys = ("image_id", *_IDS) if "caption" in record else _IDS
    name = next((record[key] for key in id_keys if key in record), None)
    if name is not None and type(name) not in (str, int):
        raise InputError(f"{file}, {place}: the id is neither a text nor a whole number. Give one of those.")
    for steps in texts:
        yield FileText(None if name is None else str(name).strip(), steps or (), place, record)


def _texts_under(record: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Steps]:
    return {key: steps for key in keys if key in record and (steps := steps_in(key, record[key])) is not None}


def steps_in(key: str, value: Any) -> Steps | None:
    """A whole text has a step on each line. Of a chat or a server's reply, the answer is the text."""
    if key == "steps" and isinstance(value, list):
        texts = [step.get("text") if isinstance(step, dict) else step for step in value]
    else:
        texts = [_innermost(value)]
    if not all(isinstance(text, str) for text in texts):
        return None
    whole = tuple(str(text).encode(errors="replace").decode() for text in texts)  # JSON has half characters
    return whole if key == "steps" and isinstance(value, list) else lines_of(whole[0])


def lines_of(text: str) -> Steps:
    return tuple(line for line in text.split("\n") if line.strip())


def _has_failed(reply: Any) -> bool:
    return isinstance(reply, dict) and str(reply.get("status_code", 200)) != "200"


def _innermost(value: Any) -> Any:
    while value and isinstance(value, dict | list):
        if isinstance(value, dict):
            is_answer = value.get("role", "assistant") == "assistant" and not _has_failed(value)
            value = next((value[key] for key in _WITHIN if key in value and is_answer), None)
        elif isinstance(value[0], dict) and "role" in value[0]:
            value = value[-1]
        else:
            said = [
                x for x in value if not (isinstance(x, dict) and x.get("type") in ("reasoning", "thinking"))
            ]
            value = said[0] if len(said) == 1 else None
    return value


def unwrapped(file: Location, text: FileText) -> FileText:
    if not any(text.steps):
        return text
    record, place = text.record or {}, f"{file}, {text.place}"
    if isinstance(record.get("steps"), list) or text.record is None:
        steps = tuple(answer_in(step, place) for step in text.steps)
    else:
        prompt = next((record[key] for key in _PROMPTS if isinstance(record.get(key), str)), "")
        steps = lines_of(answer_in("\n".join(text.steps), place, "\n".join(lines_of(prompt))))
    if sum(map(len, steps)) > LONGEST_TEXT:
        raise InputError(f"{place}: more than {LONGEST_TEXT:,} characters. Write one text a line.")
    return text if steps == text.steps else text._replace(steps=steps)


def refuse_own_references(file: Location, pairs: Sequence[tuple[FileText, Sequence[Steps]]]) -> None:
    """A file that holds both sides under keys that are not known would score 100."""
    keyed = [text for text, _ in pairs if text.record or text.id]
    if keyed and all(letters(text.steps) in map(letters, references) for text, references in pairs):
        for text in keyed:
            own = letters(text.steps)
            for key, other in _strings(text.record or {"the first column": text.id}):
                least = max(len(own) / 4, 0 if text.record else _LONG_ID)
                is_prose = len(other := other.strip()) > least and not _ID.fullmatch(other)
                if is_prose and own not in letters([other]) and letters([other]) not in own:
                    raise InputError(
                        f"{file}, {text.place}: each text would be its own reference, though {quote(key)} "
                        'holds another. Name the two keys "prediction" and "reference", or give two files.'
                    )


def _strings(record: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each with the key above it, at any depth, but for what a model was asked and what it thought."""
    waiting = list(record.items())
    for key, value in waiting:
        if key in _BESIDE or key.startswith(("original_", "reasoning")):
            continue
        if isinstance(value, str):
            yield key, value
        elif isinstance(value, list):
            waiting += [(key, each) for each in value]
        elif isinstance(value, dict) and value.get("role", value.get("from")) not in _ASKERS:
            waiting += value.items()


def letters(texts: Iterable[str]) -> str:
    return "".join("".join(texts).split())


def known_by_label(
    file: Location, texts: Sequence[FileText], expected: Mapping[str, Steps]
) -> list[FileText]:
    """LLaMA-Factory and ms-swift drop the ids, but keep each reference as a label, which may be cut short."""
    ids: dict[str, list[str]] = {}
    for name, steps in expected.items():
        ids.setdefault(letters(steps), []).append(name)
    labels = {
        at: answer_in("\n".join(label), f"{file}, {text.place}").rstrip("\ufffd")
        for at, text in enumerate(texts)
        if text.id is None
        for label in islice(_texts_under(text.record or {}, (*_EXPECTED, *_LABELS)).values(), 1)
    }
    whole = {letters([label]) for label in labels.values()}
    unclaimed, matched = sorted(ids.keys() - whole), list(texts)
    for at, label in labels.items():
        start = bisect_left(unclaimed, own := letters([label]))
        fitting = (
            [own] if own in ids else [each for each in unclaimed[start : start + 2] if each.startswith(own)]
        )
        if len(fitting) != 1 or not ids[fitting[0]]:
            fault = "starts several references" if fitting[1:] else "comes too often" if fitting else None
            raise InputError(
                f"{file}, {texts[at].place}: there is no id, and the label {quote(label)} "
                f'{fault or "matches no reference"}. Give each line its "id", or the right references.'
            )
        matched[at] = texts[at]._replace(id=ids[fitting[0]].pop(0))
    return matched
