"""What a job hands back, and the notes that it gives on the way."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from stepweave.reports.comparison import Comparison


@dataclass(frozen=True)
class JobResult:
    document: dict[str, Any]  # what `--json` prints
    comparison: Comparison | None = None
    failure: str | None = None  # set where there is a document to show, and yet the exit status is 1


def announce(notes: Iterable[str]) -> None:
    for note in notes:
        logging.getLogger("stepweave").warning("%s", note)


@contextmanager
def each_note_once() -> Iterator[None]:
    """Several stages may meet the same damaged file."""
    logger, given = logging.getLogger("stepweave"), set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        before = len(given)
        given.add(record.getMessage())
        return len(given) > before

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)
