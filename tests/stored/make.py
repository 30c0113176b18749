"""Stores a small sample of every format, with what this release reads from it: python -m tests.stored.make N

Make one when a format's version rises, and keep the earlier ones as they are. The corpus is synthetic, and
scripts stand in for the annotator, the judges and the served model.
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

from stepweave.corpus.synthetic import draw_kitchen
from stepweave.storage import DiskLocation
from tests.commands import Project
from tests.embedding_models import write_sentence_encoder
from tests.manual import ROOT
from tests.served.mock import KEY, serving
from tests.training.bench import train
from tests.vision_language_models import write_idefics
from tests.web.rig import until_killed

STUDY = """\
job: study
plugins: [unlikelihood]
space: {model: [word_prior, unlikelihood]}
reference: model=word_prior
seeds: [0]
epochs: 8
batch_size: 4
"""
KEYS = ["corpus=kitchen", "encoder=pixels", "min_count=1"]
PROMPT = ["model_args.prompt=Say what to do.", "model_args.neighbours=0", "model_args.shots=1"]
BRIEFLY = ["epochs=1", "max_steps=2"]
JOBS = {
    "study": ["run", "study.yaml", *KEYS, "size=tiny"],
    "served": ["run", "train", *KEYS, "model=api", "model_args.name=mock", "model_args.resolution=32"],
    "retrieval": ["run", "train", *KEYS, "model=retrieval", "metrics=[meaning]", "meaning_model=sentences"],
    "vlm": ["run", "train", *KEYS, "model=vlm", "model_args.name=idefics", *BRIEFLY, *PROMPT],
}
PORT = 47113  # a stored answer belongs to its server's address


def save_a_tree(project):
    with until_killed("annotate", project.corpus) as client:
        shown = client.next_procedure()
        steps = len(shown["steps"])
        draft = {
            "materials": ["renamed", *shown["materials"][1:]],
            "material_links": [at % steps for at in range(len(shown["materials"]))],
            "step_links": [steps - 1] * (steps - 1) + [None],
        }
        assert client.save(shown, shown["draft"] | draft).ok
        # A withdrawal has a format of its own.
        assert client.post(f"/api/procedures/{shown['key']}/withdrawal", revision=1).ok
        assert client.save(shown | {"revision": 2}, shown["draft"] | draft).ok


def judge(project, runs):
    with until_killed("judge", *runs, "--overall", f"--workspace={project.workspace}") as client:
        for pair, side in zip(client.get("/api/pairs")["pairs"], ("a", "tie"), strict=True):
            assert client.post(f"/api/pairs/{pair['key']}", revision=0, choices={"overall": side}).ok


def fill(project):
    draw_kitchen(DiskLocation(project.corpus), 20)
    untreed = project.records("train")[0]["id"]
    project.edit(lambda record: record["id"] == untreed and record.pop("tree"))
    save_a_tree(project)

    shutil.copytree(ROOT / "examples/unlikelihood", project.folder / "unlikelihood")
    (project.folder / "study.yaml").write_text(STUDY)
    write_sentence_encoder(project.folder / "sentences")
    write_idefics(project.folder / "idefics")
    with serving(PORT) as server, patch.dict(os.environ, OPENAI_BASE_URL=server.address, OPENAI_API_KEY=KEY):
        read = {name: project.json(*command) for name, command in JOBS.items()}
        runs = [trial["run_id"] for trial in read["study"]["trials"]]
        server.script = lambda request: "A"
        project.command("judge", *runs, "--overall", "--model=mock")
    judge(project, runs)
    for number, run in enumerate([*runs, read["retrieval"]["run_id"], read["vlm"]["run_id"]]):
        project.command("export", run, f"export-{number}")
    train(project.trial(epochs=2), last_epoch=1)
    return read | {"compare": project.json("compare", *runs), "check": project.json("check", "kitchen")}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch))
        (project.folder / "read.json").write_text(json.dumps(fill(project)))
        for unread in ("home", "export-*/code", "workspace/logs", "workspace/reports", "**/__pycache__"):
            for folder in list(project.folder.glob(unread)):
                shutil.rmtree(folder)
        with tarfile.open(Path(__file__).with_name(f"{sys.argv[1]}.tar.xz"), "x:xz", preset=9) as archive:
            archive.add(project.folder, ".")
