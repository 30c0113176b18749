"""List the jobs submitted to a cluster, show a job's output, or stop a job."""

import argparse
from datetime import UTC, datetime

from stepweave.cli.options import add_address, add_json
from stepweave.cli.output import plain, print_json, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    listing = actions.add_parser("list", help="list the jobs that Stepweave submitted, oldest first")
    add_json(listing)
    logs = actions.add_parser("logs", help="print a job's output")
    logs.add_argument("--follow", action="store_true", help="keep printing new output until the job ends")
    stop = actions.add_parser(
        "stop", help="stop a job; submitting it again resumes each trial from its last epoch"
    )
    for action in (logs, stop):
        action.add_argument(
            "id", metavar="JOB_ID", help="the job's id, as printed by `submit` or `jobs list`"
        )
    for action in (listing, logs, stop):
        add_address(action)


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.cluster.jobs_api import JobsApi

    api = JobsApi(arguments.address)
    if arguments.action == "stop":
        print(f"{arguments.id}: {api.stop(arguments.id).status}")
    elif arguments.action == "logs":
        try:
            for text in api.logs(arguments.id, arguments.follow):
                print(plain(text), end="", flush=True)
        except KeyboardInterrupt:
            pass
    else:
        columns = ["job_id", "status", "started", "command"]
        rows = [
            [job.id, job.status, datetime.fromtimestamp(int(job.started), UTC).isoformat(), job.command]
            for job in api.jobs()
        ]
        if arguments.json:
            print_json({"jobs": [dict(zip(columns, row, strict=True)) for row in rows]})
        else:
            print_table(columns, rows, labels=4)
    return 0
