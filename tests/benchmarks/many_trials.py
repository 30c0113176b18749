"""The driver's memory through a study of many tiny trials: python -m tests.benchmarks.many_trials [TRIALS]"""

import json
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.commands import PLAIN_XE, Project

SEEDS = 5

if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 500
    rates = [number / 10_000 for number in range(1, trials // SEEDS + 1)]
    study = PLAIN_XE | {
        "corpus": "synthetic:30",
        "size": "tiny",
        "epochs": 1,
        "seeds": list(range(SEEDS)),
        "space": {"lr": rates},
    }
    with tempfile.TemporaryDirectory() as folder:
        project, started, shown, peak = Project(Path(folder)), time.monotonic(), 0, 0
        (project.folder / "study.yaml").write_text(json.dumps(study))
        print("trials  seconds  driver, MB")
        with project.start("run", "study.yaml") as driver:
            while driver.poll() is None:
                peak = max(peak, megabytes := psutil.Process(driver.pid).memory_info().rss // 2**20)
                if (
                    done := len(list(project.workspace.glob("trials/*/trained.json")))
                ) >= shown + trials // 10:
                    shown += trials // 10
                    print(f"{done:6}  {time.monotonic() - started:7.0f}  {megabytes:10}", flush=True)
                time.sleep(1)
            assert driver.returncode == 0, driver.stderr.read()
        print(f"With the report: {time.monotonic() - started:.0f} s, and at most {peak} MB.")
