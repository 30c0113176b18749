"""Score a file of generated texts against reference files, matched by id or line by line."""

import argparse
import os
from collections.abc import Iterable
from typing import Any

from stepweave.cli.options import add_json
from stepweave.cli.output import print_json, print_table

File = str | os.PathLike[str]


def score(
    texts: File | Iterable[str],
    references: File | Iterable[File] | Iterable[str | Iterable[str]],
    *,
    metrics: str | Iterable[str] | None = None,
    tokenized: bool = False,
    meaning_model: File | None = None,
) -> dict[str, Any]:
    """Score a list of texts against the reference, or the list of references, at each one's position.

    Or score each text of a file against those with its id, or on its line, in the reference files.

    Returns each metric's score, and under "signature" each metric's signature. With `tokenized`, texts are
    cut at spaces alone and keep their case. A metric that cannot be computed is left out with a warning,
    or raises InputError if `metrics` names it.
    """
    from stepweave.evaluation.ranks import Embeddings
    from stepweave.evaluation.score_files import score_files

    def sentence_encoder() -> Embeddings:
        from stepweave.features.embedding_models import EmbeddingModel  # only `meaning` needs this layer
        from stepweave.settings.schema import MEANING_MODEL

        return EmbeddingModel.find("meaning", os.fspath(meaning_model or MEANING_MODEL))

    return score_files(texts, references, metrics, tokenized, sentence_encoder)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("hypotheses", metavar="HYP", help="the file of generated texts")
    parser.add_argument(
        "references",
        metavar="REF",
        nargs="+",
        help="files of reference texts, with the same ids as HYP or in the same order",
    )
    parser.add_argument("--metrics", metavar="a,b", help="compute only these scores, such as bleu4,meaning")
    parser.add_argument(
        "--tokenized",
        action="store_true",
        help="treat the texts as already tokenised: split only at whitespace, and keep case",
    )
    parser.add_argument(
        "--meaning-model",
        metavar="NAME",
        help="the sentence encoder for the `meaning` score: a Hugging Face name or a folder",
    )
    add_json(parser)


def execute(arguments: argparse.Namespace) -> int:
    scores = score(
        arguments.hypotheses,
        arguments.references,
        metrics=arguments.metrics,
        tokenized=arguments.tokenized,
        meaning_model=arguments.meaning_model,
    )
    if arguments.json:
        print_json(scores)
    else:
        rows = [
            (metric, signature, f"{scores[metric]:.2f}") for metric, signature in scores["signature"].items()
        ]
        print_table(["metric", "signature", "score"], rows, labels=2)
    return 0
