"""Makes a corpus from other people's files. Start at `importing.py`; `formats/` has the readers."""
