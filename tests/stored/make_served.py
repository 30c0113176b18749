"""Fills a folder with a project whose runs are on a tracking server: python -m tests.stored.make_served DIR

2-served.tar.xz is what release 0.2 left there, without the logs, the workspace's reports and their figures.
The corpus is synthetic, and a script stands in for the other system and for the judge.
"""

import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path

from stepweave.corpus.synthetic import draw_kitchen
from stepweave.services import free_ports, mlflow_server
from stepweave.storage import DiskLocation
from tests.commands import Project
from tests.stored.make import judge

KEYS = ["corpus=kitchen", "encoder=pixels", "min_count=1"]
STUDY = "job: study\nspace: {infill: [0, 1]}\nseeds: [0]\nfolds: 2\nepochs: 4\nbatch_size: 4\n"
TRAIN = ["epochs=8", "batch_size=4", "select=rouge_l", "hide_step=1", "swap_photos=true", "name=first"]
JOBS = {
    "prepare": ["run", "prepare", *KEYS, "size=tiny"],
    "study": ["run", "study.yaml", *KEYS, "size=tiny"],
    "train": ["run", "train", *KEYS, "size=tiny", *TRAIN],
    "outside": ["run", "evaluate", "predictions=theirs.jsonl", *KEYS],
    "generate": ["run", "generate", "run=first", "corpus=kitchen"],
}
QUESTIONS = {
    "compare": ["compare", "first", "theirs"],
    "compare_folds": ["compare", "study-kitchen:infill=0", "study-kitchen:infill=1"],
    "runs": ["runs"],
    **{f"runs {name}": ["runs", name] for name in ("first", "theirs", "study-kitchen")},
}


@contextmanager
def serving(folder, port):
    store = [
        f"--backend-store-uri=sqlite:///{folder}/mlflow.db",
        f"--artifacts-destination={folder}/artifacts",
    ]
    (server := mlflow_server(port, store, folder / "log.txt")).start()
    try:
        server.wait_until_ready()
        yield
    finally:
        server.stop()


def fill(project):
    draw_kitchen(DiskLocation(project.corpus), 20)
    (project.folder / "study.yaml").write_text(STUDY)
    texts = [
        {"id": each["id"], "steps": [f"{step['text'].split('.')[0]} well." for step in each["steps"][::-1]]}
        for each in project.records("test")
    ]
    (project.folder / "theirs.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in texts))
    read = {name: project.json(*command) for name, command in JOBS.items()}
    judge(project, ["first", "theirs"])
    project.command("judge", "first", "theirs", "--overall", "--report")
    return read | {name: project.json(*command) for name, command in QUESTIONS.items()}


if __name__ == "__main__":
    project, [port] = Project(Path(sys.argv[1]).resolve()), free_ports(1)
    os.environ["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{port}"
    with serving(project.folder / "server", port):
        (project.folder / "read.json").write_text(json.dumps(fill(project)))
