"""Streams the procedures of a corpus. Photo files are not touched."""

import logging
from collections.abc import Iterator

from stepweave.corpus.annotations import annotated, annotations_of, is_current, key_of, not_withdrawn
from stepweave.corpus.jsonl import read_values
from stepweave.corpus.problems import Problem, quote, refuse
from stepweave.corpus.records import PROCEDURES_FILE, Procedure
from stepweave.corpus.schema import parse_record
from stepweave.errors import InputError
from stepweave.storage import Location

Scan = Iterator[tuple[Procedure | None, list[Problem]]]

_IMPORT = "`stepweave import SOURCE DEST` makes one from tables, guides and other files"


def read_procedures(
    corpus: Location, *, original: bool = False, needs_text: bool = True
) -> Iterator[Procedure]:
    """Yield the sound procedures in file order. If there are others, end with one InputError."""
    problems: list[Problem] = []
    for procedure, found in _scan_file(corpus) if original else scan(corpus, needs_text):
        problems += found
        if procedure is not None and not found:
            yield procedure
    if problems:
        refuse(corpus, problems)


def scan(corpus: Location, needs_text: bool = True) -> Scan:
    """Yield each line's problems, with as much of its procedure as can be read, as it was last annotated."""
    store = annotations_of(corpus)
    saves = not_withdrawn(store.newest())
    for procedure, found in _scan_file(corpus, needs_text):
        if saves and procedure and (save := saves.pop(key := key_of(procedure), None)) and not found:
            if is_current(save.content, procedure):
                procedure = annotated(procedure, save)
            else:
                fault = (
                    f"the steps or materials have changed since {quote(save.by)} drew their tree. Confirm it "
                    f"in `stepweave annotate`, which offers it first, or delete {store.folder.name}/{key}-*."
                )
                found = [Problem(procedure.line, fault)]
        yield procedure, found
    if saves:
        logging.getLogger("stepweave").warning(
            "%s has trees for ids that the corpus lacks, which are not used (%d, such as %s).",
            *(store.folder, len(saves), quote(min(save.content.id for save in saves.values()))),
        )


def _scan_file(corpus: Location, needs_text: bool = True) -> Scan:
    first_lines: dict[str, int] = {}
    entry = None
    with _procedures_file(corpus).open() as stream:
        for entry in read_values(stream):
            if isinstance(entry, Problem):
                yield None, [entry]
                continue
            line, record = entry
            procedure, faults = parse_record(record if needs_text else _with_some_text(record), line)
            if procedure and procedure.id and (first := first_lines.setdefault(procedure.id, line)) != line:
                faults.append(
                    f"duplicate id {quote(procedure.id)}: line {first} has it too. Rename or remove one."
                )
            yield procedure, [Problem(line, fault) for fault in faults]
    if entry is None:
        yield None, [Problem(None, "the file is empty. Write one procedure a line.")]


def _with_some_text(record: object) -> object:
    """Steps that are yet to be written pass for written ones."""
    for step in steps if isinstance(record, dict) and isinstance(steps := record.get("steps"), list) else ():
        if isinstance(step, dict) and not str(step.get("text") or "").strip():
            step["text"] = "?"
    return record


def _procedures_file(corpus: Location) -> Location:
    file = corpus / PROCEDURES_FILE
    expected = f"A corpus is a folder that holds {PROCEDURES_FILE}"
    if not corpus.exists():
        raise InputError(f"{corpus}: no such folder. {expected}; give that folder's path.")
    if not corpus.is_folder():
        rename = "" if corpus.name == PROCEDURES_FILE else "give the file that name, and "
        way = f"{rename}give the path of its folder" if corpus.name.endswith(".jsonl") else _IMPORT
        raise InputError(f"{corpus} is a file. {expected}: {way}.")
    if file.is_folder() or not file.exists():
        raise InputError(
            f"{corpus} has no file {PROCEDURES_FILE}. {_what_is_there(corpus) or f'{expected}: {_IMPORT}.'}"
        )
    return file


def _what_is_there(folder: Location) -> str | None:
    for child in folder.children():
        if child.is_folder():
            if (child / PROCEDURES_FILE).exists():
                return f"Its folder {quote(child.name)} has one: give that folder's path."
        elif child.name.lower().startswith("procedure") or child.name.lower().endswith(".jsonl"):
            return f"If {quote(child.name)} holds the procedures, one a line, rename it."
    return None
