"""What a split shares with an earlier one. A model can recall it, so scores on it are too high."""

from stepweave.corpus.leaks.exact import Leaks
from stepweave.corpus.leaks.kinds import KINDS, Leak, leak_warnings

__all__ = ["KINDS", "Leak", "Leaks", "leak_warnings"]
