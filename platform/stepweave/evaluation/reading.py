"""Forwards to `text_files.py`, for jobs/outside.py."""

from stepweave.evaluation.text_files import read_lines

__all__ = ["read_lines"]
