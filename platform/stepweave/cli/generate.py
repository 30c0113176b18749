"""Have a trained model write a step for each photo."""

import argparse
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from stepweave.cli.options import add_html, add_json, add_run, add_workspace
from stepweave.errors import InputError

_MISSING = "_"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("photos", metavar="PHOTO", nargs="+", help="an image, a .npy vector, or _ if missing")
    parser.add_argument("--materials", metavar='"a, b"', default="", help="with commas between them")
    parser.add_argument("--title", metavar="TEXT", help="for a model that reads one")
    guides = parser.add_argument_group("words for missing steps (repeat a flag for each _ in turn)")
    guides.add_argument("--starts-with", metavar="TEXT", action="append", default=[], help="its first words")
    guides.add_argument(
        "--contains", metavar='"a, b"', action="append", default=[], help="words that it must hold"
    )
    search = parser.add_argument_group("search (by default as in the run)")
    search.add_argument("--beam", metavar="N", help="the beam's width")
    search.add_argument("--length-penalty", metavar="ALPHA", help="rank texts by log p / length^ALPHA")
    search.add_argument("--no-repeat", metavar="N", help="let no N-gram come twice")
    search.add_argument("--min-words", metavar="N", help="let no step end sooner")
    search.add_argument(
        "--photo-guidance", metavar="WEIGHT", help="favour words that the photo makes likelier"
    )
    search.add_argument("--quote", action=argparse.BooleanOptionalAction, help="quote similar training steps")
    parser.add_argument("--language", metavar="CODE", help="for a model that has learned several")
    add_html(parser, "photos and tree")
    add_json(parser)
    parser.add_argument("--trust-code", action="store_true", help="run the plugin that an export holds")
    add_workspace(parser)


def execute(arguments: argparse.Namespace) -> int:
    photos = _with_guides(arguments.photos, starts_with=arguments.starts_with, contains=arguments.contains)

    from stepweave.cli.output import plain, print_json
    from stepweave.inference.inputs import read_names, read_steps

    steps, materials = read_steps(photos), read_names(arguments.materials, "--materials")

    from stepweave.inference.trained import TrainedModel
    from stepweave.jobs.loading import find_origin
    from stepweave.settings.schema import SEARCH_KEYS

    origin = find_origin(arguments.run, arguments.workspace, arguments.trust_code)
    options = {key: getattr(arguments, key) for key in (*SEARCH_KEYS, "language", "title")}
    result = TrainedModel(origin).generate(photos, materials, **options)
    if arguments.json:
        print_json(result)
    else:
        print(plain("\n".join(_lines(result, materials))))
    if arguments.html:
        from stepweave.inference.page import write_page

        write_page(Path(arguments.html), origin.description, steps, materials, result)
        print(plain(f"Wrote {arguments.html}"), file=sys.stderr)
    return 0


def _with_guides(given: Sequence[str], **guides: Sequence[str]) -> list[Any]:
    gaps = [at for at, photo in enumerate(given) if photo == _MISSING]
    photos: list[Any] = [{} if photo == _MISSING else photo for photo in given]
    for key, texts in guides.items():
        if len(texts) > len(gaps):
            raise InputError(
                f"Each --{key.replace('_', '-')} guides one missing step, and too few photos are "
                f"missing. Put {_MISSING} among the photos, where that step belongs."
            )
        for at, text in zip(gaps, texts, strict=False):
            photos[at][key] = text
    return photos


def _lines(result: Mapping[str, Any], materials: Sequence[str]) -> Iterator[str]:
    yield from (f"{number}. {text}" for number, text in enumerate(result["steps"], start=1))
    if tree := result.get("tree"):
        if result["steps"]:
            yield ""
        yield f"step {len(tree['steps'])}"
        yield from _branches(len(tree["steps"]) - 1, tree, materials)


def _branches(step: int, tree: Mapping[str, Any], materials: Sequence[str]) -> Iterator[str]:
    """What a step takes, and below each earlier step what that one took."""
    taken = zip(materials, tree["materials"] or (), strict=False)
    children: list[tuple[str, int | None]] = [(name, None) for name, taker in taken if taker == step]
    children += [(f"step {child + 1}", child) for child, parent in enumerate(tree["steps"]) if parent == step]
    for count, (label, child) in enumerate(children, start=1):
        fork, rail = ("└─ ", "   ") if count == len(children) else ("├─ ", "│  ")
        yield fork + label
        if child is not None:
            yield from (rail + line for line in _branches(child, tree, materials))
