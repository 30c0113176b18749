"""From the text of a source to the one paragraph of a step."""

import re
import unicodedata
from collections.abc import Iterable

from lxml import etree, html

from stepweave.corpus.schema import whole_number
from stepweave.corpus.tokenizers import visible
from stepweave.importers.source import Unreadable

CJK = "\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_BREAK_IN_CJK = re.compile(f"(?<=[{CJK}])\n(?=[{CJK}])|(?<=[。、，！？])\n")


def tidy(value: object) -> str:
    """One line with single spaces. A whole number is its digits, and anything else that is no text is ""."""
    if not isinstance(value, str):
        return "" if (number := whole_number(value)) is None else str(number)
    if value.isascii() and value.isprintable():
        return " ".join(value.split())
    lines = (" ".join(line.split()) for line in unicodedata.normalize("NFC", visible(value)).splitlines())
    return _BREAK_IN_CJK.sub("", "\n".join(filter(None, lines))).replace("\n", " ")


def paragraph(pieces: Iterable[str]) -> str:
    """List items often lack a full stop, and would run into the next."""
    *others, last = [piece for piece in pieces if piece] or [""]
    return tidy("\n".join([*map(_with_full_stop, others), last]))


def _with_full_stop(text: str) -> str:
    if not text[-1].isalnum():
        return text
    return text + ("。" if text[-1] >= "\u3000" else ".")


def parse_html(text: str) -> html.HtmlElement:
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    try:
        page = html.document_fromstring(text.encode(errors="ignore"), parser)
    except etree.ParserError:  # Nothing but comments and blanks.
        return html.document_fromstring("<html></html>")
    if parser.error_log.filter_from_fatals():
        raise Unreadable("its HTML is nested too deeply to be read to the end. Close its tags.")
    return page


def position(value: object) -> int | None:
    """3 for 3, "3", "3.0", "3." and "Step 3"."""
    match = re.fullmatch(r"\D{0,12}?(?<!-)(\d{1,9})(?:[.,]0*|\))?", tidy(value))
    return int(match[1]) if match else None
