"""Libraries that only some settings need."""

import os
from importlib.util import find_spec

from stepweave.errors import InputError


def install_command(extra: str | None = None) -> str:
    """Without -e, pip would put a copy in the place of the clone that `make` has installed."""
    target = f'".[{extra}]"' if extra else "."
    return f"`pip install -e {target}` in your clone of Stepweave"


def quiet_transformers() -> None:
    """Before transformers is imported."""
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def require_peft(who: str) -> None:
    if not find_spec("peft"):
        raise InputError(f"{who} needs more libraries. Run {install_command('pretrained')}.")
    quiet_transformers()
