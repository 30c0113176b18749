"""The progress display: one live line on a terminal, and a line now and then in a log."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from stepweave.cli.output import duration
from stepweave.progress import Progress

_LOG_EVERY = 30  # seconds
_ENOUGH_TO_GUESS = 0.03


@contextmanager
def progress_display() -> Iterator[Progress]:
    # Bound to stderr as it is now: while Ray runs, `sys.stderr` is its log file.
    console = Console(file=sys.stderr, markup=False, highlight=False, emoji=False)
    if not console.is_interactive:
        yield _Lines(console)
        return

    def print_above(record: logging.LogRecord) -> bool:
        console.print(handler.format(record))
        return False

    progress, [handler] = _Stage(), logging.getLogger("stepweave").handlers
    handler.addFilter(print_above)
    try:
        with Live(progress, console=console, transient=True, redirect_stdout=False, redirect_stderr=False):
            yield progress
    finally:
        handler.removeFilter(print_above)


class _Stage(Progress):
    def __init__(self) -> None:
        _Stage.begin(self, "Starting")

    def begin(self, stage: str) -> None:
        self._stage, self._detail, self._share = stage, "", 0.0
        self._began = time.monotonic()
        self._first: tuple[float, float] | None = None  # the time and size of the first progress
        self._ends: float | None = None

    def update(self, share: float, detail: str = "") -> None:
        if share > self._share:  # The pace counts from the first progress: all before it was start-up.
            now = time.monotonic()
            then, start = self._first = self._first or (now, share)
            if share - start > _ENOUGH_TO_GUESS:
                self._ends = now + (1 - share) * (now - then) / (share - start)
        self._share, self._detail = share, detail

    def status(self) -> str:
        now = time.monotonic()
        is_known = self._ends is not None and self._ends > now
        clock = (
            f"about {duration((self._ends or now) - now)} left"
            if is_known
            else f"{duration(now - self._began)} so far"
        )
        return ", ".join(filter(None, [self._detail, clock]))

    def __rich__(self) -> Table:
        line = Table.grid(padding=(0, 1))
        bar = ProgressBar(total=1, completed=self._share, width=16, pulse=not self._share)
        line.add_row(Text(self._stage, no_wrap=True), bar, Text(self.status(), no_wrap=True))
        return line


class _Lines(_Stage):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console, self._said = console, time.monotonic()

    def begin(self, stage: str) -> None:
        super().begin(stage)
        self._say(stage)

    def update(self, share: float, detail: str = "") -> None:
        super().update(share, detail)
        if time.monotonic() - self._said > _LOG_EVERY:
            self._say(f"{self._stage}: {share:.0%}, {self.status()}")

    def _say(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)
        self._said = time.monotonic()
