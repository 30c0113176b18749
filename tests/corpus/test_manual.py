import json
import re
from pathlib import Path

from stepweave.cli.main import main
from stepweave.corpus import limits
from stepweave.corpus.schema import from_record
from stepweave.corpus.synthetic import draw_kitchen
from stepweave.storage import DiskLocation

MANUAL = (Path(__file__).parents[2] / "docs/corpus.md").read_text(encoding="utf-8")


def first_block(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


def test_the_opening_output_is_what_the_command_prints(tmp_path, monkeypatch, capsys):
    folder = first_block("text").splitlines()[0].split()[-1]
    draw_kitchen(DiskLocation(tmp_path / folder), 400)
    monkeypatch.chdir(tmp_path)
    assert main(["check", folder]) == 0
    assert capsys.readouterr().out.startswith(first_block("text"))


def test_the_example_is_a_sound_line():
    assert from_record(json.loads(first_block("json")), 1).tree.steps == (2, 2, None)


def test_the_stated_limits_are_the_real_ones():
    section = MANUAL.split("## Limits")[1].split("##")[0]
    stated = sorted(int(number.replace(",", "")) for number in re.findall(r"\d+(?:,\d+)*", section))
    assert stated == sorted(value for name, value in vars(limits).items() if name.isupper())
