"""Test whether two runs' test scores differ, with a paired test that accounts for seed variance."""

import argparse

from stepweave.cli.options import RUN, add_json, add_workspace
from stepweave.cli.output import print_json, print_table, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        metavar="RUN",
        nargs=2,
        help=f"the two runs to compare; differences are the second minus the first. For each, give {RUN}. "
        "For a study, write STUDY:key=value for all seeds of one setting, or STUDY:floor=NAME for a baseline "
        "that needs no training, such as nearest_photo",
    )
    parser.add_argument(
        "--hide-step",
        metavar="N",
        type=int,
        help="compare the scores obtained with the photo at position N (from 0) hidden; both runs must have "
        "been scored with hide_step",
    )
    parser.add_argument(
        "--metrics",
        metavar="a,b",
        help="the scores to test, such as cider,repetition (default: the main scores, or all with --json)",
    )
    add_json(parser)
    add_workspace(parser)


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.evaluation.main_scores import main_scores
    from stepweave.jobs.comparing import as_document, paired_test
    from stepweave.reports.labels import count, p_value

    first, second = arguments.runs
    leads, seeds, leaks = paired_test(
        first, second, arguments.hide_step, arguments.metrics, arguments.workspace
    )
    if arguments.json:
        print_json(as_document(leads, seeds))
        return 0
    shown = {metric: leads[metric] for metric in (leads if arguments.metrics else main_scores(leads))}
    rows = [
        [
            metric,
            f"{each.delta:+z.2f}",
            "{:+z.2f} to {:+z.2f}".format(*each.interval),
            *map(p_value, (each.p, each.p_holm)),
            seeds,
        ]
        for metric, each in shown.items()
    ]
    print_table(["test score", "difference", "95% interval", "p", "p, Holm", "seeds"], rows)
    say(" ".join([f"\nEach difference is {second} minus {first}.", *leaks]))
    say(f"Holm's p is corrected for {count(len(shown), 'score')}; intervals are not. --metrics picks others.")
    if less := [metric for metric, each in shown.items() if each.direction < 0]:
        say(f"For {' and '.join(less)}, less is better.")
    return 0
