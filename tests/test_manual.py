"""The manual's commands and tables are today's."""

import re
from pathlib import Path

import pytest

from stepweave.cli.main import build_parser, main
from stepweave.jobs.running import load
from stepweave.settings.schema import key_table
from tests.commands import without_ray
from tests.manual import ROOT, blocks, commands

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_settings_page_lists_every_key_as_the_code_has_it():
    rows = re.findall(r"^\| `(\w+)` \| `?(.*?)`? \| (.*) \|$", (ROOT / "docs/settings.md").read_text(), re.M)
    assert rows == key_table()


def test_every_command_parses_and_every_job_has_good_settings():
    found = [command for page in PAGES for command in commands(page)]
    assert len(found) > 10
    for command in found:
        arguments = build_parser().parse_args(command)
        if command[0] in ("run", "submit") and arguments.job:
            load(arguments.job, arguments.keys, {})


def test_the_studies_page_opens_with_real_output_and_its_file_is_a_study(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(commands("docs/studies.md")[0]) == 0
    assert capsys.readouterr().out == blocks("docs/studies.md", "text")[0]

    Path("widths.yaml").write_text(blocks("docs/studies.md", "yaml")[0])
    assert main(["run", "widths.yaml", "--dry-run"]) == 0
    assert "Trials to train: 12." in capsys.readouterr().out


@pytest.mark.slow
def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with without_ray():  # The last example needs a reader's own photos.
        exec("".join(blocks("docs/python.md", "python")[:-1]), names := {})
    assert set(names["gains"].index) == set(names["titles"])
    assert names["gains"].notna().all()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def anchors(file):
        titles = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.M)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    prose = re.sub("```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
