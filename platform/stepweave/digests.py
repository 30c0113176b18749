"""Names made from content. Everything that Stepweave caches is filed under one."""

import hashlib
import json
from collections.abc import Collection, Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def digest(*values: Any) -> str:
    """Of anything that JSON can hold, whatever the order of its keys."""
    return digest_bytes(json.dumps(values, sort_keys=True).encode())


@cache
def source_digest(*paths: str, without: Collection[str] = ()) -> str:
    """Of files and folders of our own code, named as in `stepweave/features/shards.py`. Imports none."""
    chosen: dict[str, str] = {}
    for path in paths:
        found = {name: text for name, text in own_source().items() if f"{name}/".startswith(f"{path}/")}
        assert found, path
        chosen |= found
    return digest({name: text for name, text in chosen.items() if name not in without})


@cache
def own_source() -> dict[str, str]:
    """Read once, so that all of a job's names are from one state of the code."""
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
