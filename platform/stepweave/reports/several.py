"""Only until the callers have switched to `combine`."""

from dataclasses import replace
from typing import Any

from stepweave.reports.combining import combine
from stepweave.reports.study import Study


class Several(Study):
    def __init__(self, parts: Any, key: str) -> None:
        def narrowed(run: Any, params: Any) -> Any:
            names = () if params is None else ("trials", "pooled", "best_per_fold")
            kept = {name: [each for each in getattr(run, name) if each.params == params] for name in names}
            return replace(run, **kept)

        vars(self).update(vars(combine([(narrowed(each.run, params), "") for each, params in parts], key)))
