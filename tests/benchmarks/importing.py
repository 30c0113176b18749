"""CPU time and peak memory of `stepweave import`, with its closing check, on synthetic sources.

python -m tests.benchmarks.importing 20000 200000 [--formats table vist]      (Linux)

The texts are the synthetic kitchen's. Steps share 1,000 small photos, so the time is that of reading,
resolving and counting: decoding real photos comes on top.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random

from stepweave.corpus.synthetic.recipes import invent_recipe
from tests.corpus.samples import noise

PHOTOS = 1000


def steps(procedures):
    """(procedure, order, text, photo, materials)"""
    random = Random(0)
    for number in range(procedures):
        recipe = invent_recipe(random)
        materials = [f"2 cups of {food.name}" for food in recipe.materials]
        for order, product in enumerate(recipe.products):
            yield number, order, product.text, random.randrange(PHOTOS), materials


def write_table(folder, procedures):
    with (folder / "steps.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["id", "step", "text", "image", "materials"])
        for number, order, text, photo, materials in steps(procedures):
            rows.writerow([number, order, text, f"photos/{photo}.png", "; ".join(materials) * (order == 0)])


def write_vist(folder, procedures):
    with (folder / "story-in-sequence.json").open("w") as file:
        file.write('{"annotations": [[]')
        for number, order, text, photo, _ in steps(procedures):
            entry = {"story_id": number, "album_id": number // 5, "photo_flickr_id": photo, "text": text}
            file.write("," + json.dumps([entry | {"worker_arranged_photo_order": order}]))
        file.write("]}")


WRITERS = {"table": write_table, "vist": write_vist}


def measure(format, procedures):
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / "source"
        (source / "photos").mkdir(parents=True)
        for photo in range(PHOTOS):
            noise(photo).save(source / f"photos/{photo}.png")
        WRITERS[format](source, procedures)
        command = ["import", source, Path(scratch) / "corpus", "--normalize-materials", "--json"]
        process = subprocess.Popen([sys.executable, "-m", "stepweave", *command], stdout=subprocess.PIPE)
        result = json.load(process.stdout)
        *_, usage = os.wait4(process.pid, 0)
    assert (result["procedures"], result["photos"]) == (procedures, result["steps"])
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 10**6
    print(
        f"| {format} | {procedures:,} | {result['steps']:,} | {seconds:.0f} s | {megabytes:.0f} MB |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="+")
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    arguments = parser.parse_args()
    for format in arguments.formats:
        for size in arguments.sizes:
            measure(format, size)
