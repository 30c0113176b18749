"""A guide as a reader sees it: sections of texts, list items, table rows and photos."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from lxml import etree
from lxml.html import HtmlElement

from stepweave.importers.formats.packed_text import without_number
from stepweave.importers.plain_text import parse_html, tidy

NO_PHOTO = re.compile(r"\.svg(\?|$)|shields\.io|/badges?[/.]", re.IGNORECASE)
_UNSEEN = ("script", "style", "s", "del", "iframe", "video")
_ASIDES = ("pre", "aside", "summary", "admonition-title", "footnotes")  # tags and classes
_BLOCKS = ("p", "div", "li", "ol", "ul", "blockquote", "figure", "figcaption", "details", "center")
_FIGURE = re.compile(r"(?:Figure|Fig\.|Abbildung|図|图) ?\d+[:.：]")
_CELLS = ("td", "th")


@dataclass(frozen=True)
class Block:
    # A list item's first text has its list's kind.
    kind: Literal["text", "numbered", "bullet", "photo", "row", "caption", "aside"]
    text: str  # of a photo, its path
    in_item: bool = False  # it lies within an item of a list
    cells: tuple[str, ...] = ()  # of a row; of a list item, the bold words that it starts with
    alt: str = ""  # of a photo, or else its caption
    starts_subitem: bool = False  # of a list within an item


@dataclass
class Section:
    level: int  # 0 for what comes before any heading
    heading: str
    blocks: list[Block] = field(default_factory=list)
    asides: list[str] = field(default_factory=list)  # such as code and captions


def outline(page: str) -> list[Section]:
    sections = [Section(0, "")]
    for part in _parts(parse_html(page)):
        if isinstance(part, Section):
            sections.append(part)
        else:
            blocks = sections[-1].blocks
            blocks.append(replace(part, kind="caption") if _is_caption(part, blocks) else part)
    for section in sections:
        kinds: list[str] = [block.kind for block in section.blocks]
        # Where photos have little text but their captions, those are the steps.
        captions_count = kinds.count("caption") > sum(map(kinds.count, ("text", "numbered", "bullet")))
        apart = ("aside",) if captions_count else ("aside", "caption")
        section.asides = [block.text for block in section.blocks if block.kind in apart]
        section.blocks = [
            replace(block, kind="text") if block.kind == "caption" else block
            for block in section.blocks
            if block.kind not in apart
        ]
    return sections


def _is_caption(block: Block, above: list[Block]) -> bool:
    """Word numbers a caption, and Notion writes it twice: as the photo's description, and below it."""
    if block.kind != "text" or not above or above[-1].kind != "photo":
        return False
    return bool(_FIGURE.match(block.text)) or (above[0].kind != "photo" and above[-1].alt == block.text)


def _is_index(element: HtmlElement) -> bool:
    """A numbered list of nothing but links."""
    return element.tag == "ol" and not element.xpath(".//img|.//text()[normalize-space()][not(ancestor::a)]")


def _has_words(heading: HtmlElement) -> bool:
    """Google Docs leaves a photo in the style of the heading above it."""
    return heading.find(".//img") is None or bool(heading.text_content().strip())


def _is_marked_caption(element: HtmlElement) -> bool:
    """Markdown has none, so people write a line in italics below the photo."""
    if element.tag != "em" or (previous := element.getprevious()) is None:
        return bool(element.tag == "figcaption")
    return previous.tag == "img" and not tidy(previous.tail) + tidy(element.tail)


def _is_number(cell: HtmlElement) -> bool:
    return len(cell) == 0 and tidy(cell.text).rstrip(".").isdigit()


def _lays_out_a_step(row: HtmlElement) -> bool:
    """A row with a photo does, and so does a numbered one among such rows. Any other holds data."""
    if row.find(".//img") is not None:
        return True
    return len(row) > 0 and _is_number(row[0]) and bool(row.xpath("boolean(../tr[td//img][1])"))


def _parts(page: HtmlElement) -> Iterator[Section | Block]:
    pending: list[str] = []
    items: list[HtmlElement] = []  # the open list items, outermost first
    is_start = is_substart = follows_number = False

    def flush() -> Iterator[Block]:
        nonlocal is_start, is_substart, follows_number
        text = "".join(pending).strip()
        pending.clear()
        if text := text and tidy(text):
            bare = text if items else without_number(text)  # The number was typed.
            if not bare:
                follows_number = True
                return
            if follows_number or bare != text:
                yield Block("numbered", bare)
            elif is_start:
                bold = items[0].xpath("(./strong | ./p[1]/strong)[1]")
                lead = tuple(name for each in bold if text.startswith(name := tidy(each.text_content())))
                yield Block("numbered" if items[0].getparent().tag == "ol" else "bullet", text, True, lead)
            else:
                yield Block("text", text, bool(items), starts_subitem=is_substart)
            is_start = is_substart = follows_number = False

    walk = etree.iterwalk(page, events=("start", "end"))
    for event, element in walk:
        tag = element.tag
        is_heading = tag in ("h1", "h2", "h3", "h4", "h5", "h6") and _has_words(element)
        is_row = tag == "tr" and not _lays_out_a_step(element)
        if tag in (*_BLOCKS, *_CELLS, "img") or is_heading or is_row:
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
            cells = tuple(tidy(cell.text_content()) for cell in element)
            yield Block("row", "" if element.find("th") is None else "header", cells=cells)
        elif tag == "td" and _is_number(element):
            walk.skip_subtree()
            follows_number |= element.getprevious() is None
        elif tag in _UNSEEN or element.get("class") == "footnote-ref" or _is_index(element):
            walk.skip_subtree()
        elif tag in _ASIDES or element.get("class") in _ASIDES or _is_marked_caption(element):
            walk.skip_subtree()
            if text := tidy(element.text_content()):
                yield Block("caption" if tag in ("figcaption", "em") else "aside", text, bool(items))
        elif tag == "img":
            if (path := element.get("src", "").strip()) and not NO_PHOTO.search(path):
                alt = element.get("alt") or element.xpath("string(ancestor::figure[1]/figcaption)")
                yield Block("photo", path, bool(items), alt=str(alt))
        else:
            if tag == "li":
                items.append(element)
                is_start, is_substart = is_start or len(items) == 1, len(items) > 1
            pending.append("\n" if tag == "br" else element.text or "")
    yield from flush()
