"""A procedure to and from its JSON form, with every rule that one line must keep.

pydantic checks each value by itself. The rules between values are checked afterwards, on whatever could be
read, so that all faults of a line are found at once.
"""

import difflib
import re
import unicodedata
from collections.abc import Container, Iterator, Mapping
from copy import deepcopy
from functools import lru_cache, reduce
from operator import getitem
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError, model_validator

from stepweave.corpus import limits
from stepweave.corpus.languages import language_code, unspaced_language
from stepweave.corpus.paths import BadFile, path_inside_corpus
from stepweave.corpus.problems import quote
from stepweave.corpus.records import SPLIT_NAMES, Procedure, Step, Tree, hashed_split
from stepweave.corpus.tokenizers import visible
from stepweave.errors import InputError

# By pydantic's type of error, or by the class that it wanted.
_WAYS_OUT = {
    "string_type": "give one text, in double quotes",
    "string_too_long": "it is too long, and the limit is {max_length:,} characters. Shorten it",
    "list_type": "give a list, in [ ]",
    "too_long": "it has {actual_length:,} entries, and the limit is {max_length:,}. Divide the procedure",
    "bool_type": "write true or false, without quotes",
    "literal_error": "give one of {expected}",
    "value_error": "{error}",
    "_StepJson": 'write a step as {{"text": "Chop the onion.", "image": "images/a.jpg"}}',
    "_TreeJson": 'write a tree as {{"materials": [0, 1], "steps": [1, null]}}',
}
# Near misses of the keys, which would silently lose data if they were kept as unknown.
_SYNONYMS = {
    "image": r"(img|image|photo|pic|picture)s?(path|file|filename|name|url|src)?|file(name|path)?|path",
    "features": r"(feat|feature|embedding|npy)s?(path|file)?",
    "materials": r"ingredients?",
    "language": r"lang",
    "references": r"refs",
    "split": r"subset|partition",
}


def whole_number(value: object) -> int | None:
    """3 for 3 or 3.0, as tables with gaps export it. None for all else, including true."""
    if type(value) is int or (type(value) is float and value.is_integer() and abs(value) < 2**53):
        return int(value)
    return None


def as_name(value: object) -> object:
    """A name may be given as a number, and names that look alike are made equal."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", visible(value).strip())
    return value if (number := whole_number(value)) is None else str(number)


def _is_given(value: object) -> bool:
    """Null, blank and absent all mean "not given"."""
    return bool(visible(value).strip()) if isinstance(value, str) else value is not None


def _as_choice(value: object) -> object:
    return name.lower() if isinstance(name := as_name(value), str) else value


def _as_split(value: object) -> object:
    return SPLIT_NAMES.get(str(_as_choice(value)), value)


def _as_link(value: object) -> int | None:
    """Forms and spreadsheets export a link in quotes."""
    return int(value) if isinstance(value, str) and re.fullmatch("[0-9]{1,9}", value) else whole_number(value)


def _filled(text: str) -> str:
    if not _is_given(text):
        raise ValueError("fill it in or remove it")
    return text


def _language_tag(tag: str) -> str:
    if language_code(tag) is None:
        raise ValueError("give a language code such as en, ja or zh-Hans")
    return tag


def _plain_path(text: str) -> str:
    try:
        return path_inside_corpus(text.strip())
    except BadFile as error:
        raise ValueError(str(error).removesuffix(".")) from None


_Text = Annotated[str, Field(max_length=limits.TEXT_CHARACTERS)]
_Name = Annotated[_Text, BeforeValidator(as_name)]
_Path = Annotated[_Text, AfterValidator(_plain_path)]


class _Json(BaseModel, strict=True):
    @model_validator(mode="before")
    @classmethod
    def _only_given(cls, data: Any) -> Any:
        return (
            {key: each for key, each in data.items() if _is_given(each)} if isinstance(data, dict) else data
        )


class _StepJson(_Json):
    text: _Text = ""
    image: _Path | None = None
    features: _Path | None = None


class _TreeJson(_Json):
    # What a link may be depends on the steps, so `_link_faults` checks these two.
    materials: Any = None
    steps: Any = None
    by: Annotated[Literal["person", "rules", "model", "synthetic"] | None, BeforeValidator(_as_choice)] = None


class _ProcedureJson(_Json):
    id: _Name = ""
    version: Any = None
    title: _Name | None = None
    language: Annotated[_Name, AfterValidator(_language_tag)] | None = None
    domain: _Name | None = None
    group: _Name | None = None
    split: Annotated[Literal["train", "val", "test"] | None, BeforeValidator(_as_split)] = None
    synthetic: Annotated[bool, BeforeValidator(lambda flag: bool(flag) if flag in (0, 1) else flag)] = False
    materials: list[Annotated[_Text, AfterValidator(_filled)]] = Field([], max_length=limits.MATERIALS)
    steps: list[_StepJson] = Field([], max_length=limits.STEPS)
    tree: _TreeJson | None = None
    references: list[Annotated[str, AfterValidator(_filled)]] = Field([], max_length=limits.REFERENCES)


_PROCEDURE_KEYS, _STEP_KEYS, _TREE_KEYS = (
    tuple(model.model_fields) for model in (_ProcedureJson, _StepJson, _TreeJson)
)


def to_record(procedure: Procedure) -> dict[str, Any]:
    """The procedure's line, with its resolved split and its unknown fields."""
    tree = procedure.tree
    return _written(
        procedure,
        _PROCEDURE_KEYS,
        synthetic=procedure.synthetic or None,
        materials=list(procedure.materials) or None,
        steps=[_written(step, _STEP_KEYS) for step in procedure.steps],
        tree=tree and _written(tree, _TREE_KEYS, materials=list(tree.materials), steps=list(tree.steps)),
        references=list(procedure.references) or None,
    )


def _written(part: Procedure | Step | Tree, keys: tuple[str, ...], **converted: Any) -> dict[str, Any]:
    values = {key: getattr(part, key, None) for key in keys} | converted
    # A null stays only where it tells the reader that an unknown key is not a misspelling of this one.
    needed = {_intended_key(key, keys) for key in part.extra}
    return {key: value for key, value in values.items() if value is not None or key in needed} | {
        **part.extra
    }


def from_record(record: Mapping[str, Any], line: int) -> Procedure:
    procedure, faults = parse_record(record, line)
    if procedure is None or faults:
        raise InputError("\n".join(f"line {line}: {fault}" for fault in faults))
    return procedure


def parse_record(record: object, line: int) -> tuple[Procedure | None, list[str]]:
    """As much of a line's procedure as can be read, and its faults."""
    if not isinstance(record, dict):
        return None, [f'the line is {quote(record)}; write an object with "id" and "steps".']
    if record.get("version") not in (None, 1, "1"):
        return None, [_fault("version", record["version"], "only version 1 can be read. Upgrade Stepweave")]
    try:
        sound, faults, read = record, [], _ProcedureJson.model_validate(record)
    except ValidationError as error:
        sound = deepcopy(record)
        faults = [_take_out(sound, each) for each in error.errors()]
        read = _ProcedureJson.model_validate(sound)
    procedure = _procedure(read, sound, line)
    return procedure, [*faults, *_faults_between_values(procedure, record)]


def _fault(place: str, value: object, way_out: str) -> str:
    return f"{place} is {quote(value)}; {way_out}."


def _take_out(record: dict[str, Any], error: Mapping[str, Any]) -> str:
    """Removes a faulty value from the record, and returns its fault. An entry of a list keeps its place."""
    *path, last = error["loc"]
    parent: Any = reduce(getitem, path, record)
    stand_in: Any = None if isinstance(last, str) else {} if path == ["steps"] else "?"
    value, parent[last] = parent[last], stand_in
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])[1:]
    details = error.get("ctx", {})
    way_out = _WAYS_OUT.get(details.get("class_name", error["type"]), "retype it")
    return _fault(place, value, way_out.format(**details))


def _procedure(read: _ProcedureJson, record: Mapping[str, Any], line: int) -> Procedure:
    steps = tuple(
        Step(step.text, step.image, step.features, _unknown(record["steps"][index], _STEP_KEYS))
        for index, step in enumerate(read.steps)
    )
    tree = None
    if read.tree and steps:
        tree = Tree(
            materials=tuple(_as_link(link) or 0 for link in _links(read.tree.materials, len(read.materials))),
            steps=tuple(map(_as_link, _links(read.tree.steps, len(steps)))),
            by=read.tree.by,
            extra=_unknown(record["tree"], _TREE_KEYS),
        )
    return Procedure(
        id=read.id,
        steps=steps,
        split=read.split or hashed_split(read.group or read.id),
        line=line,
        title=read.title,
        language=read.language or unspaced_language(" ".join(step.text for step in steps)),
        domain=read.domain,
        group=read.group,
        materials=tuple(read.materials),
        tree=tree,
        references=tuple(read.references),
        synthetic=read.synthetic or (tree is not None and tree.by == "synthetic"),
        extra=_unknown(record, _PROCEDURE_KEYS),
        has_split=read.split is not None,
    )


def _unknown(part: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in part.items() if key not in keys}


def _links(given: object, count: int) -> list[Any]:
    return given if isinstance(given, list) and len(given) == count else []


def _faults_between_values(procedure: Procedure, record: Mapping[str, Any]) -> Iterator[str]:
    yield from _misspelt_keys("the line", record, procedure.extra, _PROCEDURE_KEYS)
    yield from _required("", record, "id", "give each procedure a name of its own")
    yield from _required("", record, "steps", 'give at least one, as in "steps": [{"text": "Chop it."}]')
    for index, step in enumerate(procedure.steps):
        if isinstance(given := record["steps"][index], dict):
            place = f"steps[{index}]"
            if step.image and step.features:
                yield f'{place} has both "image" and "features". Keep the one to train on.'
            unneeded = "image" if step.features else "features" if step.image else ""
            yield from _misspelt_keys(place, [*given, unneeded], step.extra, _STEP_KEYS)
            yield from _required(f"{place}.", given, "text", "write the step's paragraph, or remove the step")
    if procedure.tree:
        yield from _misspelt_keys("tree", record["tree"], procedure.tree.extra, _TREE_KEYS)
        yield from _link_faults(record["tree"], len(procedure.materials), len(procedure.steps))


def _required(prefix: str, part: Mapping[str, Any], key: str, way_out: str) -> Iterator[str]:
    if not _is_given(value := part.get(key)) or value == []:
        yield f"{prefix}{key} is {'empty' if key in part else 'missing'}; {way_out}."


def _misspelt_keys(
    place: str, present: Container[str], unknown: Mapping[str, Any], keys: tuple[str, ...]
) -> Iterator[str]:
    """An unknown key that seems to stand in for an absent one is a fault."""
    for key, value in unknown.items():
        if (intended := _intended_key(key, keys)) and intended not in present and value is not None:
            yield (
                f'{place} has {quote(key)} but no "{intended}". '
                f'Rename the key or, if it means something else, add "{intended}": null.'
            )


@lru_cache(maxsize=4096)
def _intended_key(key: str, known: tuple[str, ...]) -> str | None:
    """The known key that an unknown one is another spelling of, a typing slip for, or a usual name for."""
    letters = re.sub(r"[\W_]", "", key[:100].lower())
    for candidate in known:
        if candidate in _SYNONYMS and re.fullmatch(_SYNONYMS[candidate], letters):
            return candidate
    # The first letter must agree: "preferences" is no slip for "references".
    candidates = [candidate for candidate in known if candidate[0] == letters[:1]]
    return next(iter(difflib.get_close_matches(letters, candidates, n=1, cutoff=0.8)), None)


def _link_faults(tree: Mapping[str, Any], materials: int, steps: int) -> Iterator[str]:
    last = steps - 1
    for key, count in ("materials", materials), ("steps", steps):
        given = tree.get(key)
        if len(_links(given, count)) != count or (count == 0 and given not in (None, [])):
            way_out = f"give a list with one entry for each of the procedure's {count} {key}"
            yield _fault(f"tree.{key}", given, way_out)
    for material, link in enumerate(_links(tree.get("materials"), materials)):
        if _as_link(link) not in range(steps):
            way_out = f"give the step that takes this material, from 0 to {last}"
            yield _fault(f"tree.materials[{material}]", link, way_out)
    for step, link in enumerate(_links(tree.get("steps"), steps)):
        if step == last and link is not None:
            yield _fault(
                f"tree.steps[{step}]", link, "write null, since no step takes the last one's product"
            )
        elif step < last and _as_link(link) not in range(step + 1, steps):
            way_out = f"give the later step that takes this one's product, from {step + 1} to {last}"
            yield _fault(f"tree.steps[{step}]", link, f"{way_out} (steps count from 0)")
