"""Test the second run against the first, paired over procedures and allowing for seeds."""

import argparse

from stepweave.cli.options import RUN, add_json, add_workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        metavar="RUN",
        nargs=2,
        help=f"{RUN}; STUDY:key=value for all seeds of a setting, or STUDY:floor=NAME",
    )
    parser.add_argument("--hide-step", metavar="N", type=int, help="with the photo at this position hidden")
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
