"""Test whether two runs' test scores differ, with a paired test that accounts for seed variance."""

import argparse

from stepweave.cli.options import RUN, add_json, add_workspace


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
    add_json(parser)
    add_workspace(parser)


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.cli.output import print_json, print_table
    from stepweave.jobs.comparing import compare

    differences = compare(*arguments.runs, hide_step=arguments.hide_step, workspace=arguments.workspace)
    if arguments.json:
        print_json(differences)
        return 0
    rows = [
        [
            metric,
            f"{each['delta']:+.2f}",
            "{:+.2f} to {:+.2f}".format(*each["interval"]),
            "<0.001" if each["p"] < 0.001 else f"{each['p']:.3f}",
            each["seeds"],
        ]
        for metric, each in differences.items()
    ]
    print_table(["test score", "second - first", "95% interval", "p", "seeds"], rows)
    print("\nEach p stands alone. A study's report corrects for testing many at once.")
    return 0
