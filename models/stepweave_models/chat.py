"""What a model is asked for one step. No torch here: `vlm` fills it with token ids, and `api` with text."""

import hashlib
import heapq
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from stepweave_models.config import PHRASES

Text = TypeVar("Text", str, list[int])

MOST_MATERIAL_WORDS, MOST_TITLE_WORDS = 128, 48
SHOTS = "shots.photos"  # the name of the examples' photos among the fitted tensors


def phrases(prompt: str, neighbours: int) -> dict[str, str]:
    """A request of the user's own stands without our opening, as the corpus may not be of guides.

    A lone photo then has no label either. A small model that is not tuned would begin its answer with it.
    """
    if prompt == PHRASES["request"]:
        return PHRASES
    unlabelled = {} if neighbours else {"own": "", "no_photo": "The photo is missing."}
    return PHRASES | {"opening": "", "request": prompt} | unlabelled


def question(
    say: Mapping[str, Text], lines: Mapping[str, Text], has_photo: Sequence[bool], step: int, neighbours: int
) -> list[Text | int]:
    """The parts of one turn. A number stands for that step's photo. The last two parts are the request.

    `say` has the `PHRASES`, and `lines` the title, the materials and the history.
    """
    parts: list[Text | int] = [say["opening"]]
    for label, text in lines.items():
        if text:
            parts += [say[label], text, say["line_break"]]
    for at in range(max(0, step - neighbours), min(len(has_photo), step + neighbours + 1)):
        if at != step and has_photo[at]:
            parts += [say["before" if at < step else "after"], at, say["line_break"]]
    own: Text | int = step if has_photo[step] else say["no_photo"]
    parts += [say["own"], own, say["line_break"], say["request"]]
    return parts


def pick_shots(training: Iterable[tuple[str, Sequence[bool]]], count: int) -> list[tuple[int, int]]:
    """The place and the step of each example, among procedures given by id and by which steps have a photo.

    They follow from the ids alone, so fewer are the start of more. Each is from another procedure, and there
    is one more than `count`, which a procedure that is among them is shown instead of itself.
    """
    lots = (
        (int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()), place, steps)
        for place, (name, has_photo) in enumerate(training)
        if (steps := [at for at, is_there in enumerate(has_photo) if is_there])
    )
    drawn = heapq.nsmallest(count + 1, lots) if count else []
    return [(place, steps[lot % len(steps)]) for lot, place, steps in drawn]
