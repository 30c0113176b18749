"""What a cluster runs for `stepweave submit`."""

import sys

from stepweave.cli.display import progress_display
from stepweave.cli.main import guarded
from stepweave.cli.outcome import print_result, resumable
from stepweave.errors import JobError
from stepweave.jobs import running, submitting

_FORMAT = 1


def execute() -> int:
    job, result_file = submitting.received()
    with resumable(job), progress_display() as progress:
        result = running.execute(job, False, progress)
    result_file.write_json({"version": _FORMAT, "result": result.document})
    print_result(job, False, result)
    if result.failure:
        raise JobError(result.failure)
    return 0


if __name__ == "__main__":
    sys.exit(guarded(execute))
