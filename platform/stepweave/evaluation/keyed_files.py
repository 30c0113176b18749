"""Forwards to `text_files.py`, for jobs/outside.py."""

from stepweave.evaluation.text_files import FileText as Keyed
from stepweave.evaluation.text_files import keyed_texts, require_each_once, require_ids

__all__ = ["Keyed", "keyed_texts", "require_each_once", "require_ids"]
