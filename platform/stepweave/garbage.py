"""Python's garbage collector, in processes that are our own."""

import gc


def collect_seldom() -> None:
    """The libraries leave millions of objects. Walking them takes up to a fifth of an import's time."""
    gc.set_threshold(50_000)
