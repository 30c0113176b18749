"""Readers of labelled text: brat's standoff files, and CoNLL's token a line."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from stepweave.errors import InputError
from stepweave.evaluation.entities.crf import Entity, entities_of
from stepweave.evaluation.text_files import read_lines, unquoted
from stepweave.storage import Location
from stepweave.storage.text import read_text

_KINDS = {
    **dict.fromkeys(("food", "f", "ingredient", "ing"), "ingredient"),
    **dict.fromkeys(("ac", "action"), "action"),
    "t": "tool",
}
_BRAT_ENTITY = re.compile(r"T\d+\s+(\S+)\s+(\d{1,9}\s\d{1,9}(?:;\d{1,9}\s\d{1,9})*)\s+(.*)")
_BRAT_OTHER = re.compile(r"[REAMN]\d+\s|[#*]")  # relations, events, attributes, links and notes
_CONLL_LABEL = re.compile(r"([BIESLU])-(.+)|(.+)-([BIESLU])")


class Document(NamedTuple):
    name: str
    text: str
    entities: list[Entity]


def read_brat(labels: Location, source: Location) -> Document:
    """Of an entity in several fragments, the first is kept."""
    stated = []
    for number, line in enumerate(map(str.strip, read_lines(labels)), start=1):
        if match := _BRAT_ENTITY.fullmatch(line):
            spans = [tuple(map(int, span.split())) for span in match[2].split(";")]
            stated.append((number, _kind(match[1]), spans, _composed(match[3]).split()))
        elif line and not _BRAT_OTHER.match(line):
            raise InputError(f"{labels}, line {number}: not brat. An entity reads T1<tab>FOOD 4 9<tab>onion.")

    # Line ends, accents and the byte-order mark may have changed since the labelling. The quoted words tell.
    saved = read_text(source)
    unix = re.sub(r"\r\n?", "\n", saved)
    trimmed = "\n".join(map(str.rstrip, unix.split("\n")))
    bodies = (saved, unix, unix.replace("\n", "\r\n"), trimmed, _composed(unix))
    misses = []
    for text in (mark + body for body in bodies for mark in ("", "\ufeff")):
        wrong = [
            number
            for number, _, spans, words in stated
            if _composed(" ".join(text[start:end] for start, end in spans)).split() != words
        ]
        if not wrong:
            entities = [Entity(kind, *spans[0]) for _, kind, spans, _ in stated]
            return Document(str(labels), re.sub(r"\r(?!\n)", "\n", text).replace("\ufeff", " "), entities)
        misses.append(wrong[0])
    raise InputError(
        f"{labels}, line {max(misses)}: {source.name} has other words at these offsets. "
        "Restore the text that was labelled, or label it again."
    )


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


class _Row(NamedTuple):
    number: int
    cells: list[str]


def read_conll(file: Location) -> list[Document]:
    """A document runs from one -DOCSTART- line to the next or, if there is none, between blank lines."""
    rows = [
        _Row(number, _cells(line))
        for number, line in enumerate(read_lines(file), start=1)
        if not _is_comment(line)
    ]
    starts = [row.cells[:1] == ["-DOCSTART-"] for row in rows]
    words = [row for row, start in zip(rows, starts, strict=True) if row.cells and not start]
    if not words:
        raise InputError(f"{file} is empty. Write a token and its label on each line, or remove the file.")
    columns = _columns(file, words)
    documents = []
    for section in _runs(rows, starts if any(starts) else [not row.cells for row in rows]):
        if blocks := list(_runs(section, [not row.cells for row in section])):
            documents.append(_document(file, blocks, *columns))
    return documents


def _cells(line: str) -> list[str]:
    if "\t" not in line.strip():
        return line.split()
    cells = (cell.strip() for cell in line.strip().split("\t"))
    return [unquoted(cell) or cell for cell in cells]


def _is_comment(line: str) -> bool:
    """With a label at its end, "# O" is the token #."""
    return line.startswith("# ") and "\t" not in line and _label(line.split()[-1]) is None


def _runs(rows: Sequence[_Row], is_border: Sequence[bool]) -> Iterator[list[_Row]]:
    for border, run in groupby(zip(is_border, rows, strict=True), key=lambda pair: pair[0]):
        if not border:
            yield [row for _, row in run]


def _columns(file: Location, rows: Sequence[_Row]) -> tuple[int, int]:
    """Where the token and the label are. A chunk column looks like labels, so known kinds decide."""
    width = len(rows[0].cells)
    for row in rows:
        if len(row.cells) != width:
            raise InputError(
                f"{file}, line {row.number}: {len(row.cells)} columns, where line {rows[0].number} has "
                f"{width}. Write a token and its label on each line."
            )
    token = int(width > 2 and all(row.cells[0][:1].isdigit() for row in rows))  # after an index, if any

    def evidence(column: int) -> tuple[int, int, int]:
        labels = list(filter(None, (_label(row.cells[column]) for row in rows)))
        return sum(label[2:] in ("ingredient", "action") for label in labels), len(labels), column

    if width == 1:
        raise InputError(f"{file}, line {rows[0].number}: no label. Put a tab and a label after each token.")
    return token, max(range(token + 1, width), key=evidence)


def _document(file: Location, blocks: Sequence[Sequence[_Row]], token: int, label: int) -> Document:
    """Spaces part the tokens in every language: `whitespace` needs them, and the segmenters ignore them."""
    text, entities = "", []
    for block in blocks:
        words = [row.cells[token] for row in block]
        starts = list(accumulate((len(word) + 1 for word in words), initial=len(text)))
        labels = []
        for row in block:
            if (read := _label(row.cells[label])) is None:
                raise InputError(
                    f"{file}, line {row.number}: {row.cells[label]!r} is not a label such as B-FOOD or O."
                )
            labels.append(read)
        entities += [Entity(kind, starts[first], starts[end] - 1) for kind, first, end in entities_of(labels)]
        text += " ".join(words) + "\n"
    return Document(f"{file}, line {blocks[0][0].number}", text, entities)


def _label(cell: str) -> str | None:
    """BIO, BIOES and BILOU, with the letter before or after the kind, as B-kind, I-kind or O."""
    if match := _CONLL_LABEL.fullmatch(cell):
        return f"{'B' if (match[1] or match[4]) in 'BSU' else 'I'}-{_kind(match[2] or match[3])}"
    return "O" if cell == "O" else None


def _kind(name: str) -> str:
    return _KINDS.get(name.lower(), name.lower())
