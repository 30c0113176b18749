"""schema.org's Recipe and HowTo as JSON-LD or a page's microdata, as publishers really write it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from lxml.html import HtmlElement, tostring

from stepweave.corpus import limits
from stepweave.corpus.jsonl import TOO_DEEP
from stepweave.corpus.languages import language_code
from stepweave.corpus.problems import quote
from stepweave.importers.formats import packed_text
from stepweave.importers.formats.packed_text import is_heading, photos_in, plain, without_number
from stepweave.importers.import_log import ImportLog, Thing
from stepweave.importers.json_files import listed, objects, parse, values
from stepweave.importers.plain_text import paragraph, parse_html, position, tidy
from stepweave.importers.source import RawProcedure, Source, Unreadable

PAGES = (".html", ".htm", ".xhtml")

_TYPE = re.compile(r'"@type"\s*:\s*(\[[^\]]{0,200}?)?"([^"]{0,30}[/:])?(recipe|howto)(step)?"', re.IGNORECASE)
_IN_A_PAGE = re.compile(r"ld\+json|itemscope", re.IGNORECASE)
_MOST_COMPARED = 50  # procedures in one document. With more, it is a collection.
_MOST_ENTRIES = 2_000  # of instructions. Fewer may still be too many steps, which costs only that procedure.
_DEEPEST = 16  # items and properties of microdata
_WRAPPING = re.compile(
    r"\A\s*+(?://|/\*)?\s*+(?:<!\[CDATA\[|<!--)(?:\s*\*/)?|(?://|/\*)?\s?(?:\]\]>|-->)[\s*/]*\Z"
)
_STEP_KEYS = ("recipeinstructions", "recipeinstruction", "step", "steps", "instructions")
_MATERIAL_KEYS = ("recipeingredient", "ingredients", "recipeingredients", "ingredient", "supply")
_PHOTO_KEYS = ("image", "duringmedia", "aftermedia", "beforemedia", "associatedmedia", "thumbnailurl")
_OF_THE_PROCEDURE = re.compile("ingredient|instruction|^steps?$|^supply$|^tool$")
_NO_PROSE = re.compile(r"^@|url|position|video|identifier|time|duration|unit|quantity|amount|^(type|id)$")

Node = dict[str, Any]


def claims(source: Source, file: Path) -> bool:
    head = source.head(file)
    return _TYPE.search(head) is not None or (file.suffix.lower() in PAGES and bool(_IN_A_PAGE.search(head)))


def read(source: Source, file: Path) -> Iterator[RawProcedure]:
    count, name = 0, source.name(file)
    documents = [(name, _in_page(source, file))] if file.suffix.lower() in PAGES else values(source, file)
    for place, document in documents:
        nodes = list(_nodes(document))
        known = {node["@id"]: node for node in nodes if isinstance(node.get("@id"), str) and len(node) > 1}
        for node in _each_once(list(filter(_is_procedure, nodes)), known, source.log, place):
            count += 1
            suffix = f"#{count}" if count > 1 else ""
            yield RawProcedure(
                _record(node, source.id_of(file) + suffix, known, source.log, place), file, place
            )
    if not count:
        source.log.skip("file", "it has no JSON-LD or microdata of a Recipe or a HowTo", name)


def _in_page(source: Source, file: Path) -> list[Any]:
    import extruct  # with rdflib, which is slow to load

    page, items, faults = parse_html(text := source.text(file)), [], []
    for script in page.iter("script"):
        if "ld+json" in script.get("type", "").lower() and _TYPE.search(script.text or ""):
            script.set("type", "application/ld+json")
            script.text = _WRAPPING.sub("", script.text).strip().removesuffix(";")
            try:
                items += extruct.JsonLdExtractor().extract_items(script)
            except (ValueError, RecursionError):
                faults.append(script.text)
    whole = (node for node in _nodes(items) if _is_procedure(node) and _instructions(node))
    if "itemscope" in text and not any(_first(node, _MATERIAL_KEYS) for node in whole):
        marked = "*[@itemprop or @itemscope]"
        if page.xpath(f"//{marked}[ancestor::{marked}[{_DEEPEST}]]"):  # Each would read all below it.
            raise Unreadable(f"its microdata is nested over {_DEEPEST} deep. Close its tags.")
        _keep_markup_in_microdata(page)
        try:
            items += extruct.extract(page, syntaxes=["microdata"], uniform=True)["microdata"]
        except (RecursionError, ValueError) as error:
            raise Unreadable(
                f"its microdata cannot be read ({error}). Correct its itemtype, or close its tags."
            ) from None
    for broken in faults:
        if not items:
            parse(broken)  # for its account of the fault
        source.log.skip("section", "it is JSON-LD with a fault", source.name(file))
    return items


def _keep_markup_in_microdata(page: HtmlElement) -> None:
    """A property is only its element's text, which would lack the photos and the bounds between items."""
    for image in page.xpath("//img[@data-src or @data-lazy-src]"):  # Until it is shown, src is a blank.
        image.set("src", image.get("data-src") or image.get("data-lazy-src"))
    for element in page.xpath(
        "//*[@itemprop][not(@itemscope or @content or .//*/@itemprop)][.//img or .//li or p]"
    ):
        if _OF_THE_PROCEDURE.search(element.get("itemprop").lower()):
            for heading in element.xpath("self::*[p or ol or ul]/*[self::h2 or self::h3 or self::h4]"):
                heading.text = f"{heading.text_content().rstrip(': ')}:"
                heading[:] = []
            element.set("content", tostring(element, encoding=str, with_tail=False))


def _each_once(nodes: list[Node], known: dict[str, Node], log: ImportLog, place: str) -> list[Node]:
    """Pages often describe one procedure twice, as a Recipe and as a HowTo. Each fills the other's gaps."""
    if not nodes[1:] or nodes[_MOST_COMPARED:]:
        return nodes
    kept: list[tuple[Node, set[str]]] = []
    for node in sorted(nodes, key=lambda node: "recipe" not in _types(node)):
        words = set(re.findall(r"\w+", " ".join(map(_text, _steps(_instructions(node), known))).lower()))
        for twin, theirs in kept:
            has_its_title = "" != _plain(twin.get("name")).casefold() == _plain(node.get("name")).casefold()
            is_another_view = _types(twin) != _types(node) or not (words and theirs)
            has_its_materials = _first(twin, _MATERIAL_KEYS) == _first(node, _MATERIAL_KEYS) is not None
            has_its_steps = bool(words) and len(words & theirs) >= 0.9 * len(words | theirs)
            if has_its_title + is_another_view + has_its_steps > 1 or (has_its_steps and has_its_materials):
                fuller = max(_instructions(twin), _instructions(node), key=lambda each: _detail(each, known))
                twin.update({key: value for key, value in node.items() if not twin.get(key)})
                twin[_STEP_KEYS[0]] = fuller
                log.skip("procedure", "its file describes it twice, and the two were joined", place)
                break
        else:
            kept.append((node, words))
    return [node for node in nodes if any(node is each for each, _ in kept)]


def _is_procedure(node: Node) -> bool:
    return bool(_types(node) & {"recipe", "howto"})


def _instructions(node: Node) -> Any:
    """Of several accounts, one that has photos."""
    found = [node[key] for key in _STEP_KEYS if node.get(key)]
    return max(found, key=lambda each: any(step.get("image") for step in _nodes(each)), default=None)


def _detail(instructions: Any, known: dict[str, Node]) -> tuple[bool, bool]:
    """Whether they have photos, and whether they are divided."""
    steps = list(_steps(instructions, known))
    return any(_photos(step, "", known) for step in steps), len(steps) > 1


def _first(node: Node, keys: Sequence[str]) -> Any:
    return next((node[key] for key in keys if node.get(key)), None)


def _nodes(value: Any, depth: int = 0) -> Iterator[Node]:
    """Their keys are put into lower case, and lose underscores and any prefix such as "schema:"."""
    if isinstance(value, dict | list):
        if depth >= limits.NESTING:
            raise Unreadable(TOO_DEEP)
        if isinstance(value, dict):
            for key in [key for key in value if not key.islower() or ":" in key or "_" in key]:
                given, name = value.pop(key), re.split("[/:]", key)[-1].lower().replace("_", "")
                value[name] = value.get(name) or given
            yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _nodes(inner, depth + 1)


def _types(node: Node) -> set[str]:
    return {re.split("[/:]", tidy(name))[-1].lower() for name in listed(node.get("@type"))}


def _record(node: Node, name: str, known: dict[str, Node], log: ImportLog, place: str) -> dict[str, Any]:
    refused = set()

    def is_kept(text: str, what: Thing, has_photo: bool = False) -> bool:
        if is_heading(text) and not has_photo:
            log.skip(what, "it is a heading", place, quote(text))
        elif text in ("null", "undefined") or (text and not any(map(str.isalpha, without_number(text)))):
            log.skip(what, "it has no words", place, quote(text))
        else:
            return True
        refused.add(text)
        return False

    addresses = (tidy(node.get(key)) for key in ("url", "mainentityofpage", "@id"))
    url = next((address.partition("#")[0] for address in addresses if address.startswith("http")), "")
    entries = _steps(_instructions(node), known, is_all=True)
    steps = [(_text(step), _photos(step, url, known)) for step in entries]
    steps = [(text, photos) for text, photos in steps if is_kept(text, "step", bool(photos))]
    texts = [text for text, _ in steps if text]
    if all(re.match(rf"\D{{0,9}}{number}\b", text) for number, text in enumerate(texts, start=1)):
        steps = [(without_number(text), photos) for text, photos in steps]
    holders = _nodes([_instructions(node), {"image": node.get("image")}, {"text": _instructions(node)}])
    named = {path for each in holders for path in _photos(each, url, known)}
    log.unused_photos(sorted(named - {photos[0] for _, photos in steps if photos}), place)
    supplies = [_first(node, _MATERIAL_KEYS), node.get("tool")]
    tag = next(map(tidy, listed(node.get("inlanguage"))), "")
    record = {
        "id": name,
        "title": _plain(node.get("name")),
        "language": tag if language_code(tag) else None,
        "domain": "recipes" if "recipe" in _types(node) else "how-tos",
        "materials": [
            each for entry in supplies for each in _materials(entry) if each and is_kept(each, "material")
        ],
        "steps": [{"text": text, "image": photos[0] if photos else None} for text, photos in steps],
        **({"url": url} if url else {}),
    }
    said = _prose([value for key, value in node.items() if _OF_THE_PROCEDURE.search(key)])
    log.unused_texts((without_number(text) for text in said if text not in refused), record, place)
    return record


def _prose(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [each for key, each in value.items() if key not in _PHOTO_KEYS and not _NO_PROSE.search(key)]
    if isinstance(value, list):
        yield from (text for each in value for text in _prose(each))
    elif isinstance(value, str):
        yield plain(value)


def _steps(value: Any, known: dict[str, Node], is_all: bool = False) -> Iterator[Node]:
    """The leaves of the instructions. A HowToStep is one leaf, unless it is alone and holds them all."""
    if len(entries := listed(value)) > _MOST_ENTRIES:
        raise Unreadable(f"it has a list of over {_MOST_ENTRIES:,} instructions. Divide it into procedures.")
    positions = [position(entry.get("position")) for entry in objects(entries)]
    if None not in positions and len(set(positions)) == len(entries):
        entries = sorted(entries, key=lambda entry: position(entry["position"]) or 0)
    for entry, following in zip_longest(entries, entries[1:]):
        is_alone = len(entries) == 1
        step = _resolved(entry, known) if isinstance(entry, dict) else {"text": entry}
        inner = None if "howtostep" in _types(step) else _first(step, ("itemlistelement", "step", "steps"))
        if isinstance(entry, list) or inner:
            yield from _steps(inner or entry, known, is_all and is_alone)
        elif isinstance(step.get("item"), dict):  # a ListItem
            yield step | _resolved(step["item"], known)
        elif not isinstance(text := step.get("text"), str):
            yield step
        elif is_alone and photos_in(text) and len(pairs := packed_text.illustrated_steps_in(text)) > 1:
            yield from ({"text": words, "image": photos} for words, photos in pairs)
        elif photos_in(text):
            yield step
        elif is_alone or not (step.get("image") or re.match(r"\D{0,9}2\b", _text(following))):
            holds_all = is_alone and ((is_all and not step.get("image")) or isinstance(entry, str))
            texts = packed_text.steps_in(text, holds_all)
            yield from [{"text": each} for each in texts if each] if texts[1:] else [step]
        else:
            yield step


def _resolved(node: Node, known: dict[str, Node]) -> Node:
    return known.get(tidy(node["@id"]), node) if list(node) == ["@id"] else node


def _text(step: Any) -> str:
    if not isinstance(step, dict):
        return _plain(step)
    parts = paragraph(map(_text, listed(step.get("itemlistelement") or step.get("item"))))
    text = _plain(step.get("text"))
    if text and len(parts) > 2 * len(text):  # The text only heads the directions.
        return parts if text in parts else paragraph([text, parts])
    return text or parts or _plain(step.get("description")) or _plain(step.get("name"))


def _photos(step: Node, page: str, known: dict[str, Node]) -> list[str]:
    paths = []
    parts = [step, *objects(step.get("itemlistelement"))]
    for image in [
        *(image for part in parts for key in _PHOTO_KEYS if key in part for image in listed(part[key])),
        *photos_in(tidy(step.get("text"))),
    ]:
        if isinstance(image, dict):
            image = _resolved(image, known)
            address = tidy(image.get("@id"))
            image = _first(image, ("url", "contenturl")) or (
                "#" not in address and "//" in address and address
            )
        if path := tidy(next(iter(listed(image)), None)):
            # A path from the site's root is on the web. Any other may be beside the file.
            with suppress(ValueError):
                path = urljoin(page, path) if path.startswith("/") else path
            paths.append(path)
    return paths


def _materials(value: Any) -> Iterator[str]:
    for entry in (entries := listed(value)):
        if isinstance(entry, list):
            yield from _materials(entry)
        elif isinstance(entry, str):
            lines = packed_text.materials_in(entry, is_all=len(entries) == 1)
            yield from (
                packed_text.materials_in_line(lines[0]) if entry is value and len(lines) == 1 else lines
            )
        elif not isinstance(entry, dict):
            yield _plain(entry)
        elif group := _first(entry, ("itemlistelement", "ingredients", "recipeingredient")):
            yield from _materials(group)
        elif all(map(str.isdigit, entry)):  # as PHP writes a list with a gap
            yield from _materials(list(entry.values()))
        else:
            yield _plain(_first(entry, ("name", "text", "ingredient", "item", "value")) or entry)


def _plain(value: Any) -> str:
    if isinstance(value, list):
        return paragraph(map(_plain, value))
    return _plain(value.get("@value")) if isinstance(value, dict) else plain(tidy(value))
