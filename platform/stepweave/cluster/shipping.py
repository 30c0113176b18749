"""What travels to a cluster with a job: our code and some addresses, and never a secret."""

import os
import shutil
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from stepweave.addresses import MODEL_SERVER, named_server, without_secrets
from stepweave.digests import own_source, package_folders, read_source
from stepweave.errors import InputError, JobError

# Ray shows a job's environment to all who can see the job. Each node has its own keys and passwords.
_PASSED_ON = (
    *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_DEFAULT_REGION"),
    *("AWS_REQUEST_CHECKSUM_CALCULATION", "AWS_RESPONSE_CHECKSUM_VALIDATION"),  # for S3 servers but AWS's
    *("MLFLOW_S3_ENDPOINT_URL", "MLFLOW_TRACKING_URI"),
)


def runtime_environment(folder: Path) -> dict[str, Any]:
    copy_code(folder)
    addresses = {name: without_secrets(os.environ[name]) for name in _PASSED_ON if os.environ.get(name)}
    with suppress(InputError):
        addresses[MODEL_SERVER] = named_server()
    return {"working_dir": str(folder), "env_vars": addresses}


def copy_code(folder: Path, with_bytecode: bool = False) -> None:
    """Workers run a copy, so that an edit in mid-job reaches no trial."""
    ignore = shutil.ignore_patterns(".*", *(() if with_bytecode else ["__pycache__"]))
    copies = [shutil.copytree(each, folder / each.name, ignore=ignore) for each in package_folders()]
    if read_source(copies) != own_source():
        raise JobError("Stepweave's own code was edited after this process read it. Start the process again.")
    release = version("stepweave")
    (metadata := folder / f"stepweave-{release}.dist-info").mkdir()
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: stepweave\nVersion: {release}\n")
