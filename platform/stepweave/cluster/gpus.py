"""Ray counts a GPU that torch cannot use, and a trial would then hold it and train on the CPU."""

import shutil
import socket
import subprocess

from stepweave.errors import InputError

_OLDEST_DRIVER = {"11": 450, "12": 525, "13": 580}  # by CUDA's major version, on Linux


def usable_gpus() -> int:
    import torch

    if not (count := torch.cuda.device_count()):
        require_usable_gpu()
    return count


def smallest_gpu() -> tuple[int, bool] | None:
    """The bytes of this machine's, and whether all compute in bf16. None if it has no GPU."""
    if not _driver_version():
        return None
    import torch

    gpus = list(
        map(torch.cuda.get_device_properties, range(torch.cuda.device_count() * torch.cuda.is_available()))
    )
    return (min(each.total_memory for each in gpus), all(each.major >= 8 for each in gpus)) if gpus else None


def require_usable_gpu() -> None:
    """In a process that Ray gave a GPU. One that only Ray believes in, with no NVIDIA driver, is let pass."""
    if not (driver := _driver_version()):
        return
    import torch

    if torch.cuda.is_available():
        return
    cuda = torch.version.cuda
    oldest = _OLDEST_DRIVER.get((cuda or "").partition(".")[0])
    if not cuda:
        cause, way_out = "is built without CUDA", "Install a build of torch for CUDA"
    elif oldest and int(driver.partition(".")[0]) < oldest:
        cause = f"is built for CUDA {cuda}, which needs driver {oldest} or newer"
        way_out = "Upgrade the driver, or install a build of torch for the CUDA version that nvidia-smi shows"
    else:
        cause, way_out = (
            f"(CUDA {cuda}) finds no GPU",
            "See what `python -c 'import torch; torch.cuda.init()'` says",
        )
    raise InputError(
        f"{socket.gethostname()} has NVIDIA driver {driver}, but its torch {torch.__version__} {cause}. "
        f"{way_out}. With gpus=0 the job runs on the CPU."
    )


def _driver_version() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return next(iter(answer.stdout.split()), None) if answer.returncode == 0 else None
