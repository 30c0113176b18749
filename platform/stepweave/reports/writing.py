"""Only until the callers have switched to `reports.folder`."""

from typing import Any

from stepweave.reports import folder as new


def write_report(
    study: Any, folder: Any, metrics: Any = None, others: Any = None, is_own: bool = False
) -> Any:
    return new.write_report(study, folder, metrics=metrics, others=others, is_own=is_own)[0]
