"""Stores a small sample of every format, with what this release reads from it: python -m tests.stored.make N

Make one when a format's version rises, and keep the earlier ones as they are. The corpus is synthetic, and a
script stands in for the annotator and the judge.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from stepweave.corpus.synthetic import draw_kitchen
from stepweave.storage import DiskLocation
from tests.commands import Project
from tests.evaluation.test_entities import recipes
from tests.training.bench import train
from tests.web.rig import until_killed

STUDY = "job: study\nspace: {variant: [original, half]}\nseeds: [0]\ntrials: 2\nepochs: 8\nbatch_size: 4\n"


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

    (project.folder / "recipes.conll").write_text(recipes())
    tagger = project.json("run", "tagger", "data=recipes.conll")["tagger"]
    (project.folder / "study.yaml").write_text(STUDY)
    study = project.json("run", "study.yaml", *project.keys, f"tagger={tagger}")
    runs = [trial["run_id"] for trial in study["trials"]]
    judge(project, runs)
    project.command("export", runs[0], "export")
    train(project.trial(epochs=2), last_epoch=1)
    return {
        "study": study,
        "compare": project.json("compare", *runs),
        "check": project.json("check", "kitchen"),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch))
        (project.folder / "read.json").write_text(json.dumps(fill(project)))
        for unread in ("home", "export/code", "workspace/logs", "workspace/reports"):
            shutil.rmtree(project.folder / unread)
        with tarfile.open(Path(__file__).with_name(f"{sys.argv[1]}.tar.xz"), "x:xz", preset=9) as archive:
            archive.add(project.folder, ".")
