"""Submit a job to a Ray cluster through Ray's Jobs API. It keeps running after this terminal closes."""

import argparse
import shlex
import sys
from dataclasses import replace

from stepweave.addresses import without_secrets
from stepweave.cli.options import add_address, add_keys
from stepweave.cli.output import plain, print_json
from stepweave.errors import InputError, JobError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "job",
        metavar="JOB",
        help="the job to run: a bundled job such as train or ablation, or your own YAML file; `stepweave "
        "run --help` lists the bundled jobs",
    )
    add_keys(parser)
    add_address(parser)
    parser.add_argument(
        "--wait",
        action="store_true",
        help="print the job's output until it ends, and exit with its exit status",
    )
    parser.add_argument(
        "--json",
        action="store_true",
        help="print one JSON document with the job's id and links or, with --wait, its result",
    )


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.cli.display import progress_display
    from stepweave.cluster.jobs_api import JobsApi
    from stepweave.jobs import running, submitting
    from stepweave.workspace import Workspace

    job, api = running.load(arguments.job, arguments.keys, {}), JobsApi(arguments.address)
    again = job.again.replace("stepweave run", "stepweave submit", 1)
    job = replace(job, again=f"{again} --address {shlex.quote(without_secrets(api.address))}")
    with progress_display() as progress:
        receipt = submitting.submit(job, api, shlex.join([arguments.job, *arguments.keys]), progress)

    job_id, output = receipt["job_id"], sys.stderr if arguments.json else sys.stdout
    follow = shlex.join(["stepweave", "jobs", "logs", job_id, "--follow", "--address", api.address])
    places = {
        "job": job_id,
        "Ray": receipt["ray"],
        "MLflow": receipt["mlflow"] or "stepweave ui",
        "output": follow,
    }
    for name, place in places.items():
        print(f"{name + ':':<9}{place}", file=output, flush=True)
    if not arguments.wait:
        if arguments.json:
            print_json(receipt)
        return 0

    try:
        for text in api.logs(job_id, follow=True):
            print(plain(text), end="", file=output, flush=True)
    except KeyboardInterrupt:
        raise JobError(
            f"The job goes on. `stepweave jobs stop {job_id} --address {api.address}` ends it."
        ) from None
    ended, result = api.job(job_id), Workspace.locate(job.options.workspace).job_result(job_id)
    if arguments.json and result.exists():
        print_json(result.read_json()["result"])
    if ended.status == "succeeded":
        return 0
    # With an exit status, the job's own last words have given the cause.
    cause = "" if ended.exit_status in (1, 2) else f": {ended.message.partition(chr(10))[0]}"
    raise (InputError if ended.exit_status == 2 else JobError)(f"Job {job_id} {ended.status}{cause}")
