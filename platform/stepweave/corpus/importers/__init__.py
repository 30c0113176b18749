"""Makes a corpus from other people's files. `importing.py` is the way through; `formats/` has the readers."""

from stepweave.corpus.importers.importing import import_corpus

__all__ = ["import_corpus"]
