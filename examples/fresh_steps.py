"""A plugin with a metric: stepweave run evaluate run=RUN plugins=[examples/fresh_steps.py]"""

from collections.abc import Sequence

import stepweave


@stepweave.metric("fresh_steps")
def fresh_steps(text: str, references: Sequence[str], materials: Sequence[str]) -> float | None:
    """The percentage of steps that repeat no earlier one. A line break ends a step."""
    steps = text.splitlines()
    return 100 * len(set(steps)) / len(steps) if len(steps) > 1 else None
