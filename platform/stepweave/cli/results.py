"""Only until the callers have switched to `cli.outcome`."""

from types import SimpleNamespace
from typing import Any

from stepweave.cli import outcome
from stepweave.reports.comparison import Comparison

resumable = outcome.resumable


def print_result(job: Any, dry_run: bool, result: Any) -> None:
    comparison = result.record and Comparison.of(result.record)
    outcome.print_result(job, dry_run, SimpleNamespace(document=result.document, comparison=comparison))


def print_record(record: Any, is_over: bool) -> None:
    outcome.print_comparison(Comparison.of(record, is_over))
