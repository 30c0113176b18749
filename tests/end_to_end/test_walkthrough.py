"""The manual's commands as they are written, from a folder of Markdown guides to a paper's table."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.commands import QUICK, Project
from tests.evaluation.test_entities import recipes
from tests.manual import ROOT, commands

pytestmark = pytest.mark.slow

PAGES = [
    f"docs/{page}.md"
    for page in (
        "extending",
        "generating",
        "reports",
        "scores",
        "training",
        "cross-validation",
        "other-systems",
    )
]
BRIEFLY = [f"{key}={value}" for key, value in QUICK.items() if key != "model"]
BRIEFLY += ["epochs=2", "meaning_model=null"]


def write_guides(project):
    (folder := project.folder / "my-files").mkdir()
    for record in project.records():
        lines = [f"# {record['title']}", "## Ingredients", *(f"- {name}" for name in record["materials"])]
        for number, step in enumerate(record["steps"], start=1):
            photo = shutil.copy(project.corpus / step["image"], folder / f"{record['id']}-{number}.png")
            lines += [f"## Step {number}", step["text"], f"![]({photo.name})"]
        (folder / f"{record['id']}.md").write_text("\n\n".join(lines))
    for number in (1, 2, 3):
        shutil.copy(photo, project.folder / f"{number}.jpg")


def filled(command, **names):
    return [re.sub("|".join(names), lambda found: names[found[0]], word) for word in command]


@pytest.fixture(scope="module")
def study(drawn_kitchen, tmp_path_factory):
    """The project and the study's id, once the README's commands and an ablation have run."""
    project = Project(tmp_path_factory.mktemp("walkthrough"))
    shutil.copytree(drawn_kitchen, project.corpus)
    shutil.copytree(ROOT / "examples", project.folder / "examples")
    write_guides(project)
    import_, check, train, report = commands("README.md")
    project.command(*import_)
    assert project.json(*check)["procedures"] == 50
    shutil.copytree(project.folder / "my-guides", project.folder / "new-guides")
    project.command(*train, *BRIEFLY, "seeds=[0]")
    project.command(*report)
    assert "nearest" in (project.folder / "paper/table-text.tex").read_text()
    smaller = ["seeds=[0]", "space.model=[glac]", "space.variant=[original,full]", "hide_step=1"]
    return project, project.json("run", "ablation", "corpus=my-guides", *BRIEFLY, *smaller)["run_id"]


@pytest.mark.parametrize(
    "command",
    [command for page in PAGES for command in commands(page) if re.search("RUN|STUDY", " ".join(command))],
    ids=" ".join,
)
def test_a_command_that_takes_a_run(study, command):
    project, run_id = study
    run = run_id if command[0] == "report" else f"{run_id}:variant=full"
    out, _ = project.command(*filled(command, RUN=run, STUDY=run_id))
    assert out.strip()


def test_a_job_scores_with_a_trained_tagger(study):
    project, _ = study
    (project.folder / "recipes.conll").write_text(recipes())
    _, fit, train = (command for command in commands("docs/scores.md") if command[0] == "run")
    tagger = project.json(*filled(fit, DIR="recipes.conll"))["tagger"]
    result = project.json(*filled(train, CORPUS="my-guides", FILE=tagger), *BRIEFLY)
    assert result["floors"]["nearest_photo"]["action_bleu1"] > 0


def test_the_tutorial_ends_in_a_table(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/draw_guides.py", tmp_path / "my-files"], check=True)
    for command in commands("docs/tutorial.md"):
        Project(tmp_path).command(*command, *["epochs=2", "seeds=[0]"] * (command[0] == "run"))
    table = (tmp_path / "paper/table-text.tex").read_text()
    assert all(words in table for words in ("V-Infill", "synthetic corpus", "nearest"))
