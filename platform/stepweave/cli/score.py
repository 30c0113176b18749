"""Score a file of generated texts against reference files, one text a line."""

import argparse

from stepweave.cli.options import add_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("hypotheses", metavar="HYP", help="the generated texts")
    parser.add_argument(
        "references", metavar="REF", nargs="+", help="line i is a reference for line i of HYP"
    )
    parser.add_argument("--metrics", metavar="a,b", help="only these, such as bleu4,rouge_l")
    parser.add_argument("--tokenized", action="store_true", help="cut at spaces alone, and keep case")
    add_json(parser)


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.cli.output import print_json, print_table
    from stepweave.evaluation.files import score

    scores = score(
        arguments.hypotheses, arguments.references, metrics=arguments.metrics, tokenized=arguments.tokenized
    )
    if arguments.json:
        print_json(scores)
    else:
        rows = [
            (metric, signature, f"{scores[metric]:.2f}") for metric, signature in scores["signature"].items()
        ]
        print_table(["metric", "signature", "score"], rows, labels=2)
    return 0
