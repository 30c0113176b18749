"""Names made from content. Everything that Stepweave caches is filed under one."""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

DIGEST_LENGTH = 24


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


def digest(*values: Any) -> str:
    """Of anything that JSON can hold, whatever the order of its keys."""
    return digest_bytes(json.dumps(values, sort_keys=True).encode())


@cache
def source_digest() -> str:
    """Of all our code. It is recorded with each run, and is part of no trial's key."""
    return digest(own_source())


@cache
def own_source() -> dict[str, str]:
    """Read once, so that a job records the code that it ran."""
    return read_source(package_folders())


def read_source(packages: Iterable[Path]) -> dict[str, str]:
    return {
        file.relative_to(package.parent).as_posix(): file.read_text(encoding="utf-8")
        for package in packages
        for file in package.rglob("[!.]*.py")  # editors keep hidden files beside those that are open
    }


def package_folders() -> list[Path]:
    specs = map(find_spec, ("stepweave", "stepweave_models"))
    return [Path(str(spec.origin)).parent for spec in specs if spec]
