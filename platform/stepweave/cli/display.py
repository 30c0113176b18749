"""The progress display: live on a terminal and in a notebook, and a line now and then in a log."""

import logging
import math
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module

import rich.progress
from rich.console import Console
from rich.text import Text

from stepweave.cli.output import Notes, duration, plain
from stepweave.progress import Progress


@contextmanager
def notes_on_stderr() -> Iterator[None]:
    """For a program that has not set up logging. Python's fallback would write them to Ray's log."""
    logger, notes = logging.getLogger("stepweave"), Notes()
    if not logger.hasHandlers():
        logger.addHandler(notes)
    try:
        yield
    finally:
        logger.removeHandler(notes)


@contextmanager
def progress_display() -> Iterator[Progress]:
    if Console().is_jupyter:
        warnings.filterwarnings("ignore", "IProgress not found")  # tqdm misses widgets that nothing here uses
        with closing(_Notebook()) as notebook:
            yield notebook
        return
    # Bound to stderr as it is now: while Ray runs, `sys.stderr` is its log file.
    console = Console(file=sys.stderr, markup=False, highlight=False, emoji=False)
    display = _Display(console)
    if not console.is_interactive:
        yield display
        return

    def print_above(record: logging.LogRecord) -> bool:
        console.print(notes.format(record))
        return False

    notes = next((each for each in logging.getLogger("stepweave").handlers if type(each) is Notes), Notes())
    notes.addFilter(print_above)
    try:
        with display.bar:
            yield display
    finally:
        notes.removeFilter(print_above)


class _Status(rich.progress.ProgressColumn):
    def render(self, task: rich.progress.Task) -> Text:
        left = task.time_remaining
        clock = f"about {duration(left)} left" if left else f"{duration(task.elapsed or 0)} so far"
        return Text(", ".join(filter(None, [task.fields["detail"], clock])), no_wrap=True)


class _Display(Progress):
    _PAUSE = 30  # seconds between two lines about one stage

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
        if time.monotonic() - self._said > self._PAUSE:
            [task] = self.bar.tasks
            self._log(f"{task.description}: {share:.0%}, {_Status().render(task)}")

    def _log(self, line: str) -> None:
        if self.bar.disable:
            self.bar.console.print(line, soft_wrap=True)
        self._said = time.monotonic()


class _Notebook(_Display):
    """One output that is replaced: the stages so far with their times, and how far the last has come."""

    _PAUSE = 1

    def __init__(self) -> None:
        super().__init__(Console(quiet=True, force_jupyter=False, force_interactive=False))
        self._ended: dict[str, float] = {}  # seconds, by stage. Each fold repeats some.
        display = import_module("IPython.display").display
        self._output = display({"text/plain": "Starting"}, raw=True, display_id=True)

    def begin(self, stage: str) -> None:
        self._end_stage()
        super().begin(stage)

    def close(self) -> None:
        self._end_stage()
        self._log(f"In all: {duration(sum(self._ended.values()))}")

    def _end_stage(self) -> None:
        [task] = self.bar.tasks
        self._ended[task.description] = self._ended.get(task.description, 0) + (task.elapsed or 0)

    def _log(self, line: str) -> None:
        ended = (f"{stage}: {duration(seconds)}" for stage, seconds in self._ended.items() if seconds >= 1)
        self._output.update({"text/plain": "\n".join([*ended, line])}, raw=True)
        self._said = time.monotonic()
