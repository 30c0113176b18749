"""Forwards to `text_files.py`, for jobs/outside.py."""

from stepweave.evaluation.text_files import require_short

__all__ = ["require_short"]
