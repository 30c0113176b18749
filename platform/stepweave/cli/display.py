"""The progress display: one live line on a terminal, and a line now and then in a log."""

import logging
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console
from rich.text import Text

from stepweave.cli.output import duration, plain
from stepweave.progress import Progress

_LOG_EVERY = 30  # seconds


@contextmanager
def progress_display() -> Iterator[Progress]:
    # Bound to stderr as it is now: while Ray runs, `sys.stderr` is its log file.
    console = Console(file=sys.stderr, markup=False, highlight=False, emoji=False)
    display = _Display(console)
    if not console.is_interactive:
        yield display
        return

    def print_above(record: logging.LogRecord) -> bool:
        console.print(handler.format(record))
        return False

    [handler] = logging.getLogger("stepweave").handlers
    handler.addFilter(print_above)
    try:
        with display.bar:
            yield display
    finally:
        handler.removeFilter(print_above)


class _Status(rich.progress.ProgressColumn):
    def render(self, task: rich.progress.Task) -> Text:
        left = task.time_remaining
        clock = f"about {duration(left)} left" if left else f"{duration(task.elapsed or 0)} so far"
        return Text(", ".join(filter(None, [task.fields["detail"], clock])), no_wrap=True)


class _Display(Progress):
    def __init__(self, console: Console) -> None:
        self.bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(bar_width=16),
            _Status(),
            console=console,
            speed_estimate_period=math.inf,  # one epoch may outlast any window
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not console.is_interactive,
        )
        self._task, self._said = self.bar.add_task("Starting", total=None, detail=""), time.monotonic()

    def begin(self, stage: str) -> None:
        self.bar.remove_task(self._task)
        self._task = self.bar.add_task(plain(stage), total=None, detail="")
        self._log(plain(stage))

    def update(self, share: float, detail: str = "") -> None:
        self.bar.update(self._task, total=1 if share else None, completed=share, detail=plain(detail))
        if time.monotonic() - self._said > _LOG_EVERY:
            [task] = self.bar.tasks
            self._log(f"{task.description}: {share:.0%}, {_Status().render(task)}")

    def _log(self, line: str) -> None:
        if self.bar.disable:
            self.bar.console.print(line, soft_wrap=True)
        self._said = time.monotonic()
