"""Check a corpus: print its statistics, and every problem with its line number."""

import argparse
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from stepweave.cli.options import add_html, add_json
from stepweave.cli.output import plain, print_json, print_table

_DOMAINS_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", metavar="CORPUS", help="the corpus folder, which holds procedures.jsonl")
    add_html(parser, "plots, samples and topics")
    add_json(parser)


def execute(arguments: argparse.Namespace) -> int:

    from stepweave.corpus.check import check

    if arguments.html is None:
        result = check(arguments.corpus)
    else:
        from stepweave.reports.corpus_page import check_with_page

        result = check_with_page(arguments.corpus, arguments.html)
        print(plain(f"Wrote {arguments.html}"), file=sys.stderr)
    if arguments.json:
        print_json(result)
    else:
        print_summary(arguments.corpus, result)
    return 2 if result["problems"] else 0


def print_summary(corpus: str, result: Mapping[str, Any]) -> None:
    """`result` is what `check` returns."""
    from stepweave.corpus.records import PROCEDURES_FILE

    print(plain(f"{'Synthetic corpus' if result['synthetic'] else 'Corpus'} {corpus}\n"))
    if result["procedures"]:
        _print_tables(result)
        print(*(plain(f"{name:<22}{value}") for name, value in _details(result)), "", sep="\n")
    # Problems come last, where a terminal leaves them in view.
    for kind, label in (("warnings", "warning"), ("problems", "problem")):
        for entry in result[kind]:
            line = "" if entry["line"] is None else f":{entry['line']}"
            print(plain(f"{PROCEDURES_FILE}{line}: {label}: {entry['message']}"))
    problems, warnings = len(result["problems"]), len(result["warnings"])
    if problems:
        plural = "s" if problems > 1 else ""
        has_faults = any(each["line"] for each in result["problems"]) or not result["procedures"]
        what = "the corpus as it is" if has_faults else "the corpus's own splits"
        print(f"{problems:,} problem{plural}. Nothing can train on {what}.")
    elif warnings:
        print(f"No problems, but {warnings:,} warning{'s' if warnings > 1 else ''}.")
    else:
        print("No problems.")


def _print_tables(result: Mapping[str, Any]) -> None:
    from stepweave.corpus.figures import TABLES, table_cells

    rows = [*result["by_split"].items(), ("all", result)]
    domains = list(result["by_domain"].items()) if len(result["by_domain"]) > 1 else []
    rows += [(f"  {name[:30]}", figures) for name, figures in domains[:_DOMAINS_SHOWN]]
    for title, columns in TABLES.items():
        if any(result[key] is not None for key in columns):
            header = [title, *(heading for heading, _ in columns.values())]
            print_table(header, [[name, *table_cells(figures, title)] for name, figures in rows])
            print()
    if len(domains) > _DOMAINS_SHOWN:
        print(f"These are the {_DOMAINS_SHOWN} largest domains. `check --json` has the others.\n")


def _details(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key in ("languages", "trees_by"):
        if result[key]:
            yield key.replace("_", " "), ", ".join(f"{name} {count:,}" for name, count in result[key].items())
    for key in ("groups", "missing_photos", "feature_width"):
        if result[key]:
            yield key.replace("_", " "), f"{result[key]:,}"
    if result["unseen_test_tokens"] is not None:
        yield "unseen test tokens", f"{result['unseen_test_tokens']:.1%}"
    for key in ("steps_per_procedure", "tokens_per_step"):
        if result[key]:
            yield key.replace("_", " "), "{min:,} to {max:,}".format(**result[key])
