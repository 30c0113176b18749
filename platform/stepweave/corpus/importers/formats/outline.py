"""A guide as a reader sees it: sections of texts, list items, table rows and photos."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from lxml import etree
from lxml.html import HtmlElement

from stepweave.corpus.importers.texts import parse_html, tidy

NO_PHOTO = re.compile(r"\.svg(\?|$)|shields\.io|/badges?[/.]", re.IGNORECASE)
_UNREAD = ("script", "style", "pre", "s", "del", "iframe", "video", "summary")
_ASIDES = ("admonition-title", "footnotes", "footnote-ref")
_BLOCKS = (
    "p",
    "div",
    "li",
    "ol",
    "ul",
    "blockquote",
    "figure",
    "figcaption",
    "details",
    "center",
    "td",
    "th",
)


@dataclass(frozen=True)
class Block:
    kind: Literal[
        "text", "numbered", "bullet", "photo", "row"
    ]  # a list item's first text has its list's kind
    text: str  # of a photo, its path
    in_item: bool = False  # it lies within an item of a list
    cells: tuple[str, ...] = ()  # of a row; of a list item, the bold words that it starts with
    alt: str = ""  # of a photo


@dataclass
class Section:
    level: int  # 0 for what comes before any heading
    heading: str
    blocks: list[Block] = field(default_factory=list)


def outline(page: str) -> list[Section]:
    sections = [Section(0, "")]
    for part in _parts(parse_html(page)):
        if isinstance(part, Section):
            sections.append(part)
        else:
            sections[-1].blocks.append(part)
    return sections


def _is_index(element: HtmlElement) -> bool:
    """A numbered list of nothing but links."""
    return element.tag == "ol" and not element.xpath(
        ".//img | .//text()[normalize-space()][not(ancestor::a)]"
    )


def _is_number(cell: HtmlElement) -> bool:
    return len(cell) == 0 and tidy(cell.text).rstrip(".").isdigit()


def _parts(page: HtmlElement) -> Iterator[Section | Block]:
    pending: list[str] = []
    items: list[HtmlElement] = []  # the open list items, outermost first
    is_start = False

    def flush() -> Iterator[Block]:
        nonlocal is_start
        if text := tidy("".join(pending)):
            if is_start:
                bold = items[0].xpath("(./strong | ./p[1]/strong)[1]")
                lead = tuple(name for each in bold if text.startswith(name := tidy(each.text_content())))
                yield Block("numbered" if items[0].getparent().tag == "ol" else "bullet", text, True, lead)
            else:
                yield Block("text", text, bool(items))
            is_start = False
        pending.clear()

    walk = etree.iterwalk(page, events=("start", "end"))
    for event, element in walk:
        tag = element.tag
        is_heading = tag in ("h1", "h2", "h3", "h4", "h5", "h6")
        # A table with photos lays steps out. Any other holds data.
        is_row = tag == "tr" and element.find(".//img") is None
        if tag in _BLOCKS or tag == "img" or is_heading or is_row:
            yield from flush()
        if event == "end":
            if tag == "li":
                items.pop()
                is_start = is_start and bool(items)
            pending.append(element.tail or "")
        elif is_heading:
            walk.skip_subtree()
            yield Section(int(tag[1]), tidy(element.text_content()))
        elif is_row:
            walk.skip_subtree()
            yield Block(
                "row",
                "" if element.find("th") is None else "header",
                cells=tuple(tidy(cell.text_content()) for cell in element),
            )
        elif (
            tag in _UNREAD
            or element.get("class") in _ASIDES
            or _is_index(element)
            or (tag == "td" and _is_number(element))
        ):
            walk.skip_subtree()
        elif tag == "img":
            if (path := element.get("src", "").strip()) and not NO_PHOTO.search(path):
                yield Block("photo", path, bool(items), alt=element.get("alt", ""))
        else:
            if tag == "li":
                items.append(element)
                is_start = is_start or len(items) == 1
            pending.append("\n" if tag == "br" else element.text or "")
    yield from flush()
