"""With a byte changed in any kind of stored file, a repeated job gives the same scores or names the file."""

import random
import re
from pathlib import Path

import pytest

from tests.runs.study import NAME, files, repeat


def kind_of(path):
    return re.sub(
        r"[0-9a-f]{8,}|\d+", "*", re.sub(r"^((?:reports|artifacts)/.*/)[^/]*\.(?!json|db)\w+$", r"\1*", path)
    )


def change_a_byte(file, seed):
    """In a text, a digit becomes another: the file is still valid, which is the hardest to notice."""
    data, draw = bytearray(file.read_bytes()), random.Random(seed)
    digits = [at for at, byte in enumerate(data[:100_000]) if byte in b"12345678"]
    data[
        draw.choice(digits) if digits and file.suffix.startswith(".json") else draw.randrange(len(data))
    ] ^= 1
    file.write_bytes(data)


def essence(result):
    trials = [(each["run_id"], each["val"], each["test"]) for each in result["trials"]]
    return (
        result["run_id"],
        trials,
        result["floors"],
        Path(result["report"]).with_name("means.csv").read_text(),
    )


def test_each_kind_of_file_in_turn(first, project):
    """One after another in one workspace, as each job mends what it meets."""
    expected = essence(repeat(project))
    kinds = {kind_of(path) for path in files(project) if (project.workspace / path).stat().st_size}
    assert len(kinds) > 20
    for kind in sorted(kinds - {"workspace.json"}):
        damaged = [project.workspace / path for path in sorted(files(project)) if kind_of(path) == kind]
        for file in damaged:
            change_a_byte(file, kind)
        assert essence(repeat(project)) == expected, kind


@pytest.mark.parametrize("pattern", ["runs/*", "results/*", "attachments/*", "trials/*/model.safetensors"])
def test_a_command_that_cannot_make_the_file_again_names_it(project, ask, pattern):
    damaged = list(project.workspace.glob(pattern))
    for file in damaged:
        change_a_byte(file, pattern)
    for command in (["generate", NAME, "_"], ["export", NAME, "exported"]):
        said = ask(*command, status=2)
        assert any(str(file) in said for file in damaged)
