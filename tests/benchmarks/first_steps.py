"""Cuts a corpus down to a size at which a CPU can tune a vision-language model.

python -m tests.benchmarks.first_steps CORPUS OUT

Whole groups are dealt to the splits in the order of their hashes, and each procedure keeps its first steps.
"""

import hashlib
import json
import shutil
import sys
from itertools import groupby
from pathlib import Path

STEPS = 3
SIZES = {"test": 60, "val": 10, "train": 100}


def place(record):
    return hashlib.sha256(record["group"].encode()).hexdigest()


def main(corpus, out):
    records = map(json.loads, (corpus / "procedures.jsonl").read_text().splitlines())
    groups = (list(members) for _, members in groupby(sorted(records, key=place), key=place))
    kept = []
    for split, size in SIZES.items():
        dealt = []
        while len(dealt) < size:
            dealt += next(groups)
        kept += [record | {"split": split, "steps": record["steps"][:STEPS]} for record in dealt]
    for image in {step.get("image") for record in kept for step in record["steps"]} - {None}:
        (out / image).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(corpus / image, out / image)
    (out / "procedures.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in kept))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
