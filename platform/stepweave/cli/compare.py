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
    from stepweave.cli.output import plain, print_json, print_table
    from stepweave.jobs.comparing import compare

    differences = compare(*arguments.runs, hide_step=arguments.hide_step, workspace=arguments.workspace)
    if arguments.json:
        print_json(differences)
        return 0
    rows = [
        [
            metric,
            f"{each['delta']:+z.2f}",
            "{:+z.2f} to {:+z.2f}".format(*each["interval"]),
            "<0.001" if each["p"] < 0.001 else f"{each['p']:.3f}",
            each["seeds"],
        ]
        for metric, each in differences.items()
    ]
    print_table(["test score", "difference", "95% interval", "p", "seeds"], rows)
    first, second = map(plain, arguments.runs)
    print(f"\nEach difference is {second} minus {first}.")
    print(
        "The p-values are not corrected for multiple comparisons, so expect 1 in 20 below 0.05 by chance "
        "alone."
    )
    if less := [metric for metric in ("repetition", "materials_unlisted") if metric in differences]:
        print(f"For {' and '.join(less)}, less is better.")
    return 0
