"""A step's chat messages, as text and photos. `vlm` reads the same ones as token ids."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from stepweave.errors import InputError
from stepweave.features.snapshot import Snapshot
from stepweave.workspace import Workspace
from stepweave_models.chat import MOST_MATERIAL_WORDS, MOST_TITLE_WORDS, phrases, pick_shots, question

Message = dict[str, Any]

_UNSPACED = "\u0e00-\u0e7f\u3000-\u9fff"  # Thai, Japanese and Chinese, where each character counts as a word
_WORD = re.compile(rf" ?(?:[{_UNSPACED}]|[^ {_UNSPACED}]+)")
_PLACEHOLDER = re.compile(r"<(image|video|audio|\|[^<>\s]*\|)>")  # a processor would take it for its own mark


@dataclass(frozen=True)
class Shown:
    """What a prompt may show of a procedure. A photo is any object, or None if it is missing or hidden."""

    id: str
    photos: Sequence[Any]
    title: str | None = None
    materials: Sequence[str] = ()


Shot = tuple[Shown, str]  # a training procedure with the photo of one step, and that step's text


def step_messages(
    shown: Shown,
    step: int,
    earlier: Sequence[str],
    arguments: Mapping[str, Any],
    use_materials: bool,
    shots: Sequence[Shot] = (),
) -> list[Message]:
    """Each example's question and answer, then the step's own question. `earlier` are the steps before it.

    `arguments` has the keys of `CHAT_ARGUMENTS`. A message's content is a list of
    {"type": "text", "text": …} and {"type": "image", "image": one of the photos}.
    """

    def asking(shown: Shown, step: int, earlier: Sequence[str]) -> Message:
        lines = {
            "title": _words(shown.title or "")[: MOST_TITLE_WORDS * arguments["title"]],
            "materials": _words(", ".join(shown.materials))[: MOST_MATERIAL_WORDS * use_materials],
            "history": _words(" ".join(earlier))[-arguments["history"] :] if arguments["history"] else [],
        }
        parts = question(
            phrases(_defused(arguments["prompt"]), arguments["neighbours"]),
            {label: f" {''.join(words).lstrip()}" for label, words in lines.items() if words},
            [photo is not None for photo in shown.photos],
            step,
            arguments["neighbours"],
        )
        content: list[dict[str, Any]] = []
        for is_photo, run in groupby(parts, lambda part: isinstance(part, int)):
            if is_photo:
                content += [{"type": "image", "image": shown.photos[int(at)]} for at in run]
            elif text := "".join(map(str, run)):
                content.append({"type": "text", "text": text})
        return {"role": "user", "content": content}

    others = [shot for shot in shots if shot[0].id != shown.id][: arguments["shots"]]
    examples = [turn for example, text in others for turn in (asking(example, 0, ()), answer(as_line(text)))]
    return [*examples, asking(shown, step, earlier)]


def answer(text: str) -> Message:
    return {"role": "assistant", "content": [{"type": "text", "text": text}]}


def as_line(text: str) -> str:
    return _defused(" ".join(text.split()))


def training_shots(snapshot: Snapshot, workspace: Workspace, count: int) -> list[Shot]:
    """The examples for `model_args.shots=count`. Their photos are `ranks.Photo`s, which are not yet read."""
    shots = {}
    places = dict(shot_places(snapshot, workspace, count))
    for place, entry in enumerate(snapshot.entries(workspace, "train") if count else ()):
        if (step := places.get(place)) is not None:
            procedure, photo = entry.procedure, snapshot.photos_of(entry)[step]
            shown = Shown(procedure.id, [photo], procedure.title, procedure.materials)
            shots[place] = shown, procedure.steps[step].text
    return [shots[place] for place in places]


def shot_places(snapshot: Snapshot, workspace: Workspace, count: int) -> list[tuple[int, int]]:
    """Each example's place in the training split, and its step."""
    entries = snapshot.entries(workspace, "train")  # not read without examples
    places = pick_shots(((each.procedure.id, list(map(bool, each.photos))) for each in entries), count)
    if count and len(places) <= count:
        raise InputError(
            f"model_args.shots is {count}, but only {len(places)} training procedures have a photo, and none "
            f"is shown its own steps. Give {max(0, len(places) - 1)} or fewer."
        )
    return places


def _words(text: str) -> list[str]:
    """Each with the space before it."""
    return _WORD.findall(as_line(text))


def _defused(text: str) -> str:
    return _PLACEHOLDER.sub(r"<\1 >", text)
