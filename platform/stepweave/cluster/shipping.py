"""What travels to a cluster with a job: our code and some addresses, and never a secret."""

import os
import shutil
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from stepweave.addresses import without_secrets

_PACKAGES = ("stepweave", "stepweave_models")
# Ray shows a job's environment to all who can see the job. Each node has its own keys and passwords.
_PASSED_ON = (
    *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_DEFAULT_REGION"),
    *("MLFLOW_S3_ENDPOINT_URL", "MLFLOW_TRACKING_URI"),
)


def runtime_environment(folder: Path) -> dict[str, Any]:
    """Trials are named by the hash of the running code, so all nodes must run it."""
    copy_code(folder)
    addresses = {name: without_secrets(os.environ[name]) for name in _PASSED_ON if os.environ.get(name)}
    return {"working_dir": str(folder), "env_vars": addresses}


def copy_code(folder: Path) -> None:
    for package in _PACKAGES:
        spec = find_spec(package)
        assert spec is not None
        source = Path(str(spec.origin)).parent
        shutil.copytree(source, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    release = version("stepweave")
    (metadata := folder / f"stepweave-{release}.dist-info").mkdir()
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: stepweave\nVersion: {release}\n")
