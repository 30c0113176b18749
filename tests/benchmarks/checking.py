"""CPU time and peak memory of `check` on synthetic corpora, and how many planted copies it finds.

python -m tests.benchmarks.checking FOLDER 20000 200000      (Linux; the last size needs 5 GB of disk)
"""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

STEPS, WORDS, VOCABULARY, DOMAINS = 6, 25, 1_000_000, 10
PLANTED_EVERY = 1000


def write_corpus(folder, procedures):
    """Made-up words by Zipf's law, and a small photo of noise for each step.

    One test procedure in each thousand has an earlier one's text with a word a step changed, and one of its
    photos at twice the size.
    """
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True)
    with (folder / "procedures.jsonl").open("w") as lines:
        for number in range(procedures):
            ranks = (VOCABULARY ** rng.random((STEPS, WORDS))).astype(int)
            photos = [
                Image.fromarray(each) for each in rng.integers(256, size=(STEPS, 16, 16), dtype=np.uint8)
            ]
            if number % PLANTED_EVERY == 0:
                (folder / str(number // PLANTED_EVERY)).mkdir()
                original = ranks, photos[0].resize((32, 32), Image.Resampling.BILINEAR)
            elif number % PLANTED_EVERY == 9:
                ranks[:, 1:], photos[0] = original[0][:, 1:], original[1]
            steps = []
            for step, (row, photo) in enumerate(zip(ranks, photos, strict=True)):
                path = f"{number // PLANTED_EVERY}/{number}-{step}.png"
                photo.save(folder / path, compress_level=0)
                steps.append({"text": " ".join(f"w{rank:x}" for rank in row) + ".", "image": path})
            record = {
                "id": f"synthetic-{number}",
                "split": {8: "val", 9: "test"}.get(number % 10, "train"),
                "domain": f"domain {rng.integers(DOMAINS)}",
                "materials": [f"w{rank:x}" for rank in ranks[:, -1]],
                "steps": steps,
                "tree": {"materials": [*range(STEPS)], "steps": [*range(1, STEPS), None], "by": "synthetic"},
            }
            print(json.dumps(record), file=lines)


def benchmark(folder, procedures):
    write_corpus(folder, procedures)
    command = [sys.executable, "-m", "stepweave", "check", str(folder), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        result = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    assert not result["problems"], result["problems"][:3]
    print(
        f"{procedures:,} procedures, {result['photos']:,} photos, {result['vocabulary']:,} different tokens: "
        f"{usage.ru_utime + usage.ru_stime:.0f} CPU s, {usage.ru_maxrss // 1024} MB; "
        f"planted {procedures // PLANTED_EVERY} of each kind, "
        f"found {dict(Counter(leak['kind'] for leak in result['leaks']))}",
        flush=True,
    )
    shutil.rmtree(folder)


if __name__ == "__main__":
    for size in sys.argv[2:]:
        benchmark(Path(sys.argv[1]).resolve() / f"checking-{size}", int(size))
