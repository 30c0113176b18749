"""Score a file of generated texts against reference files, matched by id or line by line."""

import argparse

from stepweave.cli.options import add_json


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
    from stepweave.cli.output import print_json, print_table
    from stepweave.jobs.scoring import score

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
