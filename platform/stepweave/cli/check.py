"""List every problem of a corpus with its line, and count what it holds."""

import argparse
from collections.abc import Iterator, Mapping
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", metavar="CORPUS", help="the folder that holds procedures.jsonl")
    parser.add_argument("--json", action="store_true", help="print one JSON document")


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.cli.output import print_json
    from stepweave.corpus.check import check

    result = check(arguments.corpus)
    if arguments.json:
        print_json(result)
    else:
        print_summary(arguments.corpus, result)
    return 2 if result["problems"] else 0


def print_summary(corpus: str, result: Mapping[str, Any]) -> None:
    from stepweave.cli.output import plain, print_table
    from stepweave.corpus.records import PROCEDURES_FILE

    print(plain(f"{'Synthetic corpus' if result['synthetic'] else 'Corpus'} {corpus}\n"))
    if result["procedures"]:
        columns = list(result["by_split"]["train"])
        rows = {**result["by_split"], "all": result}
        print_table(
            ["split", *columns], [[name, *(f"{row[key]:,}" for key in columns)] for name, row in rows.items()]
        )
        print("", *(plain(f"{name:<22}{value}") for name, value in _details(result)), "", sep="\n")
    # Problems come last, where a terminal leaves them in view.
    for kind, label in (("warnings", "warning"), ("problems", "problem")):
        for entry in result[kind]:
            line = "" if entry["line"] is None else f":{entry['line']}"
            print(plain(f"{PROCEDURES_FILE}{line}: {label}: {entry['message']}"))
    count = len(result["problems"])
    print(f"{count:,} problem{'s' * (count > 1)}." if count else "No problems.")


def _details(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key in ("languages", "trees_by"):
        if result[key]:
            yield key.replace("_", " "), ", ".join(f"{name} {count:,}" for name, count in result[key].items())
    for key in ("groups", "missing_photos", "feature_width", "train_vocabulary"):
        if result[key]:
            yield key.replace("_", " "), f"{result[key]:,}"
    if result["unseen_test_tokens"] is not None:
        yield "unseen test tokens", f"{result['unseen_test_tokens']:.1%}"
    for key in ("steps_per_procedure", "tokens_per_step"):
        if result[key]:
            yield key.replace("_", " "), "{min:,} to {max:,}, mean {mean:.1f}".format(**result[key])
