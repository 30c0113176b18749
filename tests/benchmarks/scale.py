"""Time and peak memory of `prepare` and of one epoch, on synthetic corpora with ready 2,048-d vectors.

python -m tests.benchmarks.scale FOLDER 2000 20000 200000      (Linux; the last size needs 20 GB of disk)
"""

import io
import json
import shutil
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from random import Random

import numpy as np

from stepweave.corpus.synthetic.recipes import invent_recipe
from stepweave.storage import DiskLocation
from stepweave.training.checkpoint import read_tensors
from tests.commands import Project

WIDTH = 2048


def write_corpus(folder, procedures):
    """The synthetic kitchen's texts. Each step has a file of its own, with random numbers."""
    random, rng, photos = Random(0), np.random.default_rng(0), 0
    np.save(template := io.BytesIO(), np.zeros(WIDTH, np.float32))
    header = template.getvalue()[: -4 * WIDTH]
    folder.mkdir(parents=True)
    with (folder / "procedures.jsonl").open("w") as lines:
        for number in range(procedures):
            recipe, steps = invent_recipe(random), []
            (folder / str(number // 1000)).mkdir(exist_ok=True)
            for product in recipe.products:
                path, photos = f"{number // 1000}/{photos}.npy", photos + 1
                (folder / path).write_bytes(header + rng.random(WIDTH, np.float32).tobytes())
                steps.append({"text": product.text, "features": path})
            materials = [food.name for food in recipe.materials]
            record = {"id": f"synthetic-{number}", "synthetic": True, "materials": materials, "steps": steps}
            print(json.dumps(record), file=lines)
    return photos


def note_peaks(driver, peaks):
    """The kernel's high-water marks of resident memory, shared pages included."""
    waiting = [driver]
    while waiting:
        with suppress(OSError, IndexError):
            process = Path(f"/proc/{waiting.pop()}")
            waiting += [
                child for tasks in process.glob("task/*/children") for child in tasks.read_text().split()
            ]
            title = (process / "cmdline").read_text()
            role = (
                "worker"
                if title.startswith("ray::")
                else "driver"
                if process.name == str(driver)
                else "other"
            )
            megabytes = int((process / "status").read_text().partition("VmHWM:")[2].split()[0]) // 1024
            peaks[role] = max(peaks[role], megabytes)


def measure(project, job, is_done=lambda: False):
    started, peaks = time.monotonic(), defaultdict(int)
    with project.start("run", job, f"corpus={project.corpus}", "model=xe", "size=tiny") as driver:
        while driver.poll() is None and not is_done():
            note_peaks(driver.pid, peaks)
            time.sleep(0.5)
        assert not driver.returncode, driver.stderr.read()
        seconds = time.monotonic() - started
        note_peaks(driver.pid, peaks)
        driver.terminate()
        driver.communicate()
    return {"seconds": round(seconds), **{f"{role} MB": peak for role, peak in sorted(peaks.items())}}


def benchmark(folder, procedures):
    project = Project(folder / f"scale-{procedures}")
    print(f"{procedures:,} procedures, {write_corpus(project.corpus, procedures):,} photos", flush=True)
    print("  prepare:", measure(project, "prepare"), flush=True)

    def checkpoints():
        return sorted(project.workspace.glob("trials/*/epochs/0*"))

    print("  train, up to its first checkpoint:", measure(project, "train", checkpoints))
    epoch = read_tensors(DiskLocation(checkpoints()[0]))[1]["history"][0]
    print(f"  that epoch alone, with validation: {epoch['seconds']:.1f} s")
    print(f"  share of it spent waiting for data: {epoch['speed/data_wait_share']:.0%}", flush=True)
    shutil.rmtree(project.folder)


if __name__ == "__main__":
    for size in sys.argv[2:]:
        benchmark(Path(sys.argv[1]).resolve(), int(size))
