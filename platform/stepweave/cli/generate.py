"""Generate the text of one step for each photo with a trained model."""

import argparse
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from stepweave.cli.options import add_html, add_json, add_run, add_workspace
from stepweave.cli.output import plain, print_json
from stepweave.errors import InputError

_MISSING = "_"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "photos",
        metavar="PHOTO",
        nargs="+",
        help="the photos in order: each is an image file, a .npy feature vector, or _ for a step without a "
        "photo",
    )
    parser.add_argument(
        "--materials",
        metavar='"a, b"',
        default="",
        help="the procedure's ingredients or parts, separated by commas",
    )
    parser.add_argument(
        "--title", metavar="TEXT", help="the procedure's title, for a vision-language model that reads titles"
    )
    guides = parser.add_argument_group("constraints on steps without a photo (repeat a flag for each _)")
    guides.add_argument(
        "--starts-with",
        metavar="TEXT",
        action="append",
        default=[],
        help="make the step for a missing photo start with these words",
    )
    guides.add_argument(
        "--contains",
        metavar='"a, b"',
        action="append",
        default=[],
        help="make the step for a missing photo contain these comma-separated words or phrases",
    )
    search = parser.add_argument_group("decoding (the defaults are the run's own settings)")
    search.add_argument("--decoding", metavar="WAY", help="beam, sample, consensus or rerank")
    search.add_argument("--samples", metavar="N", help="how many texts consensus and rerank draw for a step")
    search.add_argument(
        "--top-p", metavar="P", help="sample from the likeliest words that together have this probability"
    )
    search.add_argument("--beam", metavar="N", help="the beam width")
    search.add_argument(
        "--length-penalty", metavar="ALPHA", help="rank candidate texts by log p / length^ALPHA"
    )
    search.add_argument(
        "--no-repeat", metavar="N", help="forbid repeating any n-gram of length N; 0 allows repeats"
    )
    search.add_argument("--min-words", metavar="N", help="make every step at least N words long")
    search.add_argument(
        "--photo-guidance",
        metavar="WEIGHT",
        help="how strongly to favour words that the step's photo makes more likely; try 1",
    )
    search.add_argument(
        "--quote",
        action=argparse.BooleanOptionalAction,
        help="whether to assemble each step from sentences of similar training steps and the model's own "
        "output (model=pretrained only)",
    )
    parser.add_argument(
        "--language",
        metavar="CODE",
        help="the procedure's language, such as en or ja, for a model trained on several",
    )
    add_html(parser, "the photos, the text and the tree")
    add_json(parser)
    parser.add_argument(
        "--trust-code",
        action="store_true",
        help="allow an exported model to run the plugin code that it contains",
    )
    add_workspace(parser)


def execute(arguments: argparse.Namespace) -> int:
    photos = _with_guides(arguments.photos, starts_with=arguments.starts_with, contains=arguments.contains)

    from stepweave.inference.inputs import read_names, read_steps

    steps, materials = read_steps(photos), read_names(arguments.materials, "--materials")

    from stepweave.jobs.loading import find_origin, open_model
    from stepweave.settings.schema import SEARCH_KEYS

    origin = find_origin(arguments.run, arguments.workspace, arguments.trust_code)
    options = {key: getattr(arguments, key) for key in (*SEARCH_KEYS, "language", "title")}
    result = open_model(origin).generate(photos, materials, **options)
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
