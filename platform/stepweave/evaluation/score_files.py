"""Scores files or lists of texts, which are matched by their ids, or else by position."""

import logging
import os
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from statistics import fmean
from typing import Any

from stepweave.corpus.languages import UNSPACED, by_script
from stepweave.corpus.problems import quote
from stepweave.errors import InputError
from stepweave.evaluation.chat_text import COLOUR, answer_in, check_form
from stepweave.evaluation.formulas import RANKS
from stepweave.evaluation.ranks import Embeddings, measure_ranks
from stepweave.evaluation.scores import METRICS, Scores, known_metrics, metric_names
from stepweave.evaluation.text_files import (
    LONGEST_TEXT,
    FileText,
    Steps,
    keyed_texts,
    known_by_label,
    read_lines,
    refuse_own_references,
    require_each_once,
    require_ids,
    steps_in,
    unwrapped,
)
from stepweave.evaluation.text_metrics import Target, measure_texts
from stepweave.storage import Location, parse_location

log = logging.getLogger(__name__)

File = str | os.PathLike[str]
_Matched = tuple[list[Steps], list[list[Steps]]]  # the first file's texts, and each one's references
_Pairs = list[tuple[FileText, list[Steps]]]

_NEED_A_CORPUS = ("ingredient_", "materials_", "tree_", "grounding")
_BY_DEFAULT = tuple(
    metric for metric in METRICS if not metric.startswith((*_NEED_A_CORPUS, "action_", *RANKS))
)
_LONGEST_MEAN_WORD = 5  # Japanese and Chinese words average two characters
_NO_LISTS = (str, bytes, Mapping, Set)


def score_files(
    hypotheses: object,
    references: object,
    metrics: str | Iterable[str] | None,
    tokenized: bool,
    sentence_encoder: Callable[[], Embeddings],
) -> dict[str, Any]:
    wanted = _BY_DEFAULT if metrics is None else _named(metrics)
    if isinstance(hypotheses, str | os.PathLike):
        written, expected = read_matched(_files(hypotheses, references))
    else:
        written, expected = _by_position(_listed("texts", hypotheses), _listed("references", references))
    whole = [tuple(map("\n".join, texts)) for texts in expected]
    languages = by_script(list(map("\n".join, whole)))
    texts, targets = list(map("\n".join, written)), list(map(Target, whole, languages))
    source = hypotheses if isinstance(hypotheses, str | os.PathLike) else "texts"
    check_form(source, texts, [first for first, *_ in whole])
    if tokenized:
        _require_cut(texts, targets)

    measures = measure_texts(
        texts, targets, wanted, unit="line", tokenizer="whitespace" if tokenized else "auto"
    )
    if "meaning" in wanted:
        firsts = [first for first, *_ in expected]
        if any(len(own) > 1 for own in written) != any(len(own) > 1 for own in firsts):
            # Only one side is cut into steps, so whole texts are compared.
            written, firsts = [(text,) for text in texts], [(first,) for first, *_ in whole]
        measures["meaning"] = measure_ranks(written, firsts, sentence_encoder(), "line")
    scores = Scores.of(measures, wanted, map(str, range(len(written))), {})
    for metric, reason in scores.absent.items():
        if metrics is not None:
            raise InputError(f"{metric} cannot be computed: {reason}.")
        log.warning("%s is left out: %s.", metric, reason)
    return {**scores.values, "signature": scores.signatures}


def _named(metrics: str | Iterable[str]) -> tuple[str, ...]:
    names = known_metrics(metric_names(metrics))
    if not names:
        raise InputError("No metric is named. Name some, such as bleu4,rouge_l, or leave the option out.")
    for name in names:
        if name.startswith(_NEED_A_CORPUS):
            raise InputError(
                f"{name} needs a corpus's materials, trees or photos, which texts alone lack. "
                "`stepweave run evaluate predictions=FILE corpus=DIR` reports it."
            )
    return names


def _listed(name: str, given: object) -> list[object]:
    """A pandas column and a NumPy array are lists too. A table would give its columns' names."""
    if isinstance(given, Iterable) and not (isinstance(given, _NO_LISTS) or hasattr(given, "columns")):
        return list(given)
    raise InputError(
        f"{name} is of type {type(given).__name__}. Give texts and references both as lists in the same "
        "order, or both as files."
    )


def _by_position(texts: Sequence[object], references: Sequence[object]) -> _Matched:
    if len(texts) != len(references) or not texts:
        raise InputError(
            f"texts has {len(texts):,} items and references {len(references):,}. Give at least one text, "
            "and for each text its reference or a list of its references."
        )
    expected = []
    for at, given in enumerate(references):
        place = f"references[{at}]"
        several = isinstance(given, Iterable) and not isinstance(given, str)
        steps = [_steps(place, each) for each in (_listed(place, given) if several else [given])]
        if not any(steps):
            raise InputError(f"{place} is blank. Give it a reference, or leave it and its text out.")
        expected.append(list(filter(None, steps)))
    return [_steps(f"texts[{at}]", text) for at, text in enumerate(texts)], expected


def _steps(place: str, text: object) -> Steps:
    if not isinstance(text, str):
        raise InputError(
            f"{place} is {reprlib.repr(text)}, and not a text. Give a string with a step on each line, "
            "which is empty for a missing text."
        )
    if len(text) > LONGEST_TEXT:
        raise InputError(f"{place} has more than {LONGEST_TEXT:,} characters. Give one text an item.")
    return steps_in("text", answer_in(text, place)) or ()


def _files(hypotheses: File, references: object) -> list[Location]:
    is_one = isinstance(references, str | os.PathLike)
    files: list[Any] = [hypotheses, *([references] if is_one else _listed("references", references))]
    if not files[1:]:
        raise InputError("Give at least one reference file.")
    for file in files:
        # `Path.exists` raises for a text that is too long to be a name.
        is_text = isinstance(file, str) and " " in file and "://" not in file and not os.path.exists(file)  # noqa: PTH110
        if is_text or not isinstance(file, str | os.PathLike):
            raise InputError(
                f"There is no file {quote(str(file))}. Give files or, in Python, both the texts and the "
                "references as lists."
            )
    return list(map(parse_location, files))


def read_matched(files: Sequence[Location]) -> _Matched:
    lines = [[COLOUR.sub("", line) for line in read_lines(file)] for file in files]
    before_tabs = [
        {line.partition("\t")[0] if "\t" in line else None for line in each if line.strip()} for each in lines
    ]
    share_ids = None not in before_tabs[0] and before_tabs[0] == before_tabs[1] != set()
    columns = []
    for at, (file, own) in enumerate(zip(files, lines, strict=True)):
        texts = keyed_texts(file, own, are_references=at > 0, has_ids=share_ids)
        if texts is None:
            texts = [FileText(None, (line.strip(),), f"line {number}") for number, line in enumerate(own, 1)]
        columns.append([unwrapped(file, text) for text in texts])
    if named := {text.id: text.steps for text in reversed(columns[1]) if text.id is not None}:
        columns[0] = known_by_label(files[0], columns[0], dict(reversed(named.items())))
    have_ids = [any(text.id is not None for text in texts) for texts in columns]
    if any(have_ids) and not all(have_ids) and all(columns):
        raise InputError(
            f"{files[have_ids.index(True)]} has ids and {files[have_ids.index(False)]} has none, so their "
            "texts cannot be matched. Give every file its ids, or none, with the texts in the same order."
        )
    pairs = (_by_id if all(have_ids) else _by_line)(files, columns)
    refuse_own_references(files[0], pairs)
    return [text.steps if any(text.steps) else () for text, _ in pairs], [own for _, own in pairs]


def _by_id(files: Sequence[Location], columns: Sequence[Sequence[FileText]]) -> _Pairs:
    """An id that comes several times among the references has several references."""
    expected: dict[str, list[Steps]] = {}
    for file, texts in zip(files[1:], columns[1:], strict=True):
        for name, text in zip(require_ids(file, texts), texts, strict=True):
            expected.setdefault(name, []).extend([text.steps] if "".join(text.steps).strip() else [])
    names = require_ids(files[0], columns[0])
    require_each_once(files[0], names, expected, " and ".join(file.name for file in files[1:]))
    if blank := [name for name, texts in expected.items() if not texts]:
        raise InputError(f"{files[1]}: the id {blank[0]!r} has no text in any reference file. Give it one.")
    written = dict(zip(names, columns[0], strict=True))
    return [(written[name], references) for name, references in expected.items()]


def _by_line(files: Sequence[Location], columns: Sequence[Sequence[FileText]]) -> _Pairs:
    """A blank reference line means one reference fewer."""
    # Blank lines after the last reference are padding. Before that, a blank hypothesis is an empty text.
    filled = [max((at for at, text in enumerate(own, 1) if any(text.steps)), default=0) for own in columns]
    size = max(filled)
    if size == 0 or not any(filled[1:]):
        raise InputError(f"{files[1]} is empty. Write one reference a line.")
    for file, lines in zip(files, columns, strict=True):
        if len(lines) < size:
            raise InputError(
                f"{file} has {len(lines)} line{'' if len(lines) == 1 else 's'}, but "
                f"{files[filled.index(size)]} has {size}. "
                "Line i of every file must be about the same item: write one whole text a line."
            )
    expected = [[own[row].steps for own in columns[1:] if any(own[row].steps)] for row in range(size)]
    if [] in expected:
        raise InputError(
            f"{files[1]}, line {expected.index([]) + 1}: the line is blank in every reference file. "
            "Give it a reference, or remove that line from all the files."
        )
    return list(zip(columns[0], expected, strict=False))


def _require_cut(hypotheses: Sequence[str], targets: Sequence[Target]) -> None:
    """Cut at spaces, a Japanese sentence would be one word, and every score near zero."""
    rows = [row for row, target in enumerate(targets) if target.language in UNSPACED]
    sides = {
        "references": [text for row in rows for text in targets[row].references],
        "hypotheses": [hypotheses[row] for row in rows],
    }
    for side, texts in sides.items():
        words = [word for text in texts for word in text.split() if not word.isascii()]
        if words and fmean(map(len, words)) > _LONGEST_MEAN_WORD:
            raise InputError(
                f"The {side} are in {targets[rows[0]].language} and are not cut into words. "
                "Leave out --tokenized, or put spaces between their words."
            )
