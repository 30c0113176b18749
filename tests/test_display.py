"""Progress on a terminal, and in a log."""

import logging
import time

from stepweave.cli.display import progress_display
from stepweave.cli.output import Notes

STAGE, DETAIL = "Reading [bold]a[/b] :smile: {0}", "[/]\x1b[2J"


def test_a_log_gets_plain_lines_now_and_then(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    monkeypatch.setattr("rich.console.monotonic", lambda: now)
    with progress_display() as progress:
        progress.begin(STAGE)
        for now in (100, 110, 140):  # 100 s of start-up, and then 1% a second
            progress.update((now - 90) / 100, DETAIL)
        progress.begin("Scoring")
    assert capsys.readouterr().err.splitlines() == [
        STAGE,
        rf"{STAGE}: 10%, [/]\x1b[2J, 2 min so far",
        rf"{STAGE}: 50%, [/]\x1b[2J, about 50 s left",
        "Scoring",
    ]


def test_a_terminal_shows_text_as_it_is_and_notes_above_the_bar(monkeypatch, capsys):
    for name, value in {
        "TTY_COMPATIBLE": "1",
        "TTY_INTERACTIVE": "1",
        "TERM": "xterm",
        "COLUMNS": "99",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(logger := logging.getLogger("stepweave"), "handlers", [Notes()])
    with progress_display() as progress:
        progress.begin(STAGE)
        progress.update(0.5, DETAIL)
        logger.warning("a [red]note")
    out, err = capsys.readouterr()
    assert (out, err.count("a [red]note\n"), "\x1b[2J" in err) == ("", 1, False)
    assert all(each in err for each in (STAGE, "━", r"[/]\x1b[2J"))
