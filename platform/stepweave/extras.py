"""Libraries that only some settings need."""

import os
from importlib.util import find_spec

from stepweave.errors import InputError


def require_transformers(who: str) -> None:
    if not (find_spec("transformers") and find_spec("peft")):
        raise InputError(f'{who} needs more libraries. Run `pip install ".[pretrained]"` in your clone.')
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
