"""`read_corpus`: a corpus's procedures as plain data, in the format that its file has."""

import os
from typing import Any

from stepweave.corpus.reader import read_procedures
from stepweave.corpus.schema import to_record
from stepweave.features.sources import corpus_folder
from stepweave.progress import Progress
from stepweave.workspace import Workspace


def read_corpus(corpus: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """The lines of `procedures.jsonl` in order, checked, each with its split and its annotated tree.

    An absent `title`, `language`, `domain`, `group`, `tree` or step's `image` is None, and absent `materials`
    and `references` are empty. Photos are not opened, and their paths start at the corpus's folder.
    """
    folder = corpus_folder(os.fspath(corpus), Workspace.locate(None), Progress())
    return [_with_every_field(to_record(procedure)) for procedure in read_procedures(folder)]


def _with_every_field(record: dict[str, Any]) -> dict[str, Any]:
    absent: dict[str, Any] = dict.fromkeys(("id", "title", "language", "domain", "group", "tree"))
    steps = [{"image": None} | step for step in record["steps"]]
    return absent | {"materials": [], "references": []} | record | {"steps": steps}
