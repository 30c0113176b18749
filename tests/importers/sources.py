"""Writes small sources as their owners would, and imports them."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from stepweave import import_corpus
from tests.corpus.samples import noise, saved


def photo(seed=0):
    return saved(noise(seed))


def write(folder, files):
    """Bytes and texts stand for themselves, and anything else is written as JSON."""
    for path, content in files.items():
        text = content if isinstance(content, bytes | str) else json.dumps(content, ensure_ascii=False)
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


@dataclass
class Imported:
    folder: Path
    result: dict

    @property
    def records(self):
        return [json.loads(line) for line in (self.folder / "procedures.jsonl").read_bytes().splitlines()]

    @property
    def texts(self):
        return [[step["text"] for step in record["steps"]] for record in self.records]

    @property
    def photos(self):
        """The bytes of each step's file, over all procedures."""
        paths = [step.get("image") or step.get("features") for each in self.records for step in each["steps"]]
        return [path and (self.folder / path).read_bytes() for path in paths]

    def skipped(self, what, reason=""):
        kinds = self.result["skipped"]
        return sum(kind["count"] for kind in kinds if kind["what"] == what and reason in kind["reason"])


def imported(tmp_path, source, **options):
    """`source` is a path, or the files of a folder. One file alone is given by its own path."""
    home = Path(tempfile.mkdtemp(dir=tmp_path))
    if isinstance(source, dict):
        folder = write(home / "source", source)
        source = folder / next(iter(source)) if len(source) == 1 else folder
    return Imported(home / "corpus", import_corpus(source, home / "corpus", **options))
