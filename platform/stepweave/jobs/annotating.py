"""`annotate`: serves a corpus to the people who draw its trees."""

import os
import re
from collections.abc import Callable

from stepweave.corpus.annotations import annotations_of
from stepweave.corpus.derivation import derive_tree
from stepweave.corpus.reader import read_procedures
from stepweave.corpus.records import Procedure
from stepweave.errors import InputError
from stepweave.storage import DiskLocation, Location, parse_location
from stepweave.web.annotate import AnnotationQueue, Suggestion, annotate_app, has_persons_tree
from stepweave.web.server import Server


def annotate(
    corpus: str, server: Server, say: Callable[[str], None], *, suggest: str | None, workspace: str | None
) -> None:
    """Returns on Ctrl-C. `suggest` is `rules`, or the run whose trees to start from."""
    folder = parse_location(corpus)
    procedures = list(read_procedures(folder, original=True))
    saves = annotations_of(folder).folder
    _require_writable(saves if saves.exists() else folder)
    if suggest is None or suggest == "rules":
        queue = AnnotationQueue(
            folder, procedures, lambda each: Suggestion(derive_tree(each), "rules") if suggest else None
        )
    else:
        queue = _least_sure_first(folder, procedures, suggest, workspace)
        say("The run suggests trees for train only, so that no model is scored against its own suggestions.")
    say(f"Annotate at {server.url}  (Ctrl-C stops it)\nEach tree is saved at once in {saves}")
    server.run(annotate_app(queue))


def _least_sure_first(
    corpus: Location, procedures: list[Procedure], run: str, workspace: str | None
) -> AnnotationQueue:
    from stepweave.jobs.suggesting import suggest_trees  # loads torch

    run = _lasting(run, workspace)
    waiting = [each for each in procedures if each.split == "train" and not has_persons_tree(each)]
    trees = suggest_trees(run, workspace, corpus, waiting)
    suggestions = {
        each.id: Suggestion(tree, f"run {run}", confidence)
        for each, (tree, confidence) in zip(waiting, trees, strict=True)
    }
    waiting.sort(key=lambda each: suggestions[each.id].confidence or 0)
    others = (each for each in procedures if each.id not in suggestions)
    return AnnotationQueue(corpus, [*waiting, *others], lambda each: suggestions.get(each.id))


def _lasting(run: str, workspace: str | None) -> str:
    """Each save records where its suggestion came from, and a name or `last` may later mean another run."""
    if re.fullmatch("[0-9a-f]+(:.*)?", run) or parse_location(run).is_folder():
        return run
    from stepweave.jobs.loading import find_origin

    return find_origin(run, workspace).description.run_id


def _require_writable(folder: Location) -> None:
    if isinstance(folder, DiskLocation) and not (folder.is_folder() and os.access(folder.path, os.W_OK)):
        raise InputError(
            f"{folder} is not a folder that you can write in, and the trees are saved there. "
            "Change that, or annotate a copy of the corpus."
        )
