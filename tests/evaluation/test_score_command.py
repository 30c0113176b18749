import json
import re
import subprocess
from pathlib import Path

import pytest

from stepweave import score
from stepweave.cli.main import main
from stepweave.evaluation.scoring import ScoreOptions, unavailable
from tests.evaluation.samples import write_lines

METRICS = "bleu2,rouge_l,cider,length"
HYPOTHESES = "Chop the onion.\n\nFry it in the café's pan.\n"
REFERENCES = "Chop an onion.\nStir.\nFry it well.\n"


@pytest.fixture
def run(tmp_path, capsys):
    """Runs the command on files with this content, and gives its status and its document or message.

    `run.notes` holds the last command's stderr.
    """

    def command(*contents, options=("--metrics", METRICS)):
        files = [tmp_path / f"{name}.txt" for name in ("hyp", "ref", "ref2")[: len(contents)]]
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        status = main(["score", *map(str, files), *options, "--json"])
        printed = capsys.readouterr()
        command.notes = printed.err
        return status, json.loads(printed.out) if status == 0 else printed.err

    return command


def test_the_reference_scores_are_reproduced(shared, capsys):
    folder = shared / "formats" / "goldens"
    expected = json.loads((folder / "scores.json").read_text())
    missing = unavailable(ScoreOptions())

    status = main(
        ["score", *map(str, [folder / "hyp.txt", *folder.glob("ref*.txt")]), "--tokenized", "--json"]
    )

    found = json.loads(capsys.readouterr().out)
    assert status == 0
    for name in expected.keys() - missing.keys():
        assert found[name] == pytest.approx(expected[name], abs=1e-6), name
    if missing:
        pytest.skip(f"the others match, but {missing}")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.rstrip("\n"),
        lambda text: text + "\n \n",
        lambda text: text.replace(" ", "\u2028", 1).replace(" ", " \t\xa0"),
        lambda text: text.replace("é", "e\u0301"),
        lambda text: text.replace("onion", "\x1b[1;32monion\x1b[0m"),
        lambda text: text.replace("'", "’"),
    ],
)
def test_files_as_people_save_them_score_alike(run, saved):
    status, clean = run(HYPOTHESES, REFERENCES)

    assert (status, clean["length"]) == (0, 4)
    assert run(saved(HYPOTHESES), REFERENCES) == run(HYPOTHESES, saved(REFERENCES)) == (0, clean)


def test_a_blank_reference_is_one_reference_fewer(run):
    _, found = run("a\nb c\n", "a b c\nb c\n", "\nx\n", options=("--metrics", "bleu1"))

    # exp(1 - 5/3); an empty reference would give 100
    assert found["bleu1"] == pytest.approx(51.3417, abs=1e-4)
    assert "refs:1-2@" in found["signature"]["bleu1"]


@pytest.mark.parametrize(
    ("hypotheses", "references", "message"),
    [
        ("a\nb\n", REFERENCES, "hyp.txt has 2 lines, but"),
        (HYPOTHESES, "a\n", "ref.txt has 1 line, but"),
        ("", REFERENCES, "hyp.txt has 0 lines"),
        (HYPOTHESES, "", "ref.txt is empty"),
        (HYPOTHESES, "a\n\nb\n", "ref.txt, line 2: the line is blank"),
        (HYPOTHESES.encode("cp1252"), REFERENCES, "hyp.txt, line 3: not valid UTF-8"),
        ("a " * 60_000, "a", "hyp.txt, line 1: more than 100,000"),
        ('{"id": "a", "steps": ["Stir."]}\n', "Stir.\n", "hyp.txt has ids and"),
    ],
    ids=range(8),
)
def test_bad_files_are_refused_with_the_cause(run, hypotheses, references, message):
    status, error = run(hypotheses, references)

    assert status == 2
    assert message in error


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ("bleu5", "no metric 'bleu5'"),
        ("tree_steps", "needs a corpus"),
        ("cider", "two texts"),
        (",", "No metric"),
    ],
)
def test_naming_a_metric_that_cannot_be_given_is_refused(run, metrics, message):
    status, error = run("a b\n", "a c\n", options=("--metrics", metrics))

    assert status == 2
    assert message in error


def test_a_missing_file_is_named(tmp_path, capsys):
    assert main(["score", str(tmp_path / "nowhere.txt"), str(tmp_path)]) == 2
    assert "nowhere.txt does not exist" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("language", "hypothesis", "reference"),
    [("ja", "玉ねぎを薄く切る。", "人参を薄く切る。"), ("zh", "把洋葱放入锅中。", "把土豆放入锅中。")],
)
def test_japanese_and_chinese_are_cut_by_their_own_rules(run, language, hypothesis, reference):
    _, found = run(hypothesis, reference, options=())

    assert found["rouge_l"] > 70
    assert found["signature"]["rouge_l"].startswith(f"tok:{language}-")
    assert "meteor" not in found
    assert f"note: meteor is left out: METEOR is for English, and there is text in {language}" in run.notes
    assert "not cut into words" in run(hypothesis, reference, options=["--tokenized"])[1]
    assert run(" ".join(hypothesis), " ".join(reference), options=["--tokenized"])[1]["rouge_l"] > 60


def test_the_table_and_the_function_give_the_same_score(tmp_path, capsys):
    files = write_lines(tmp_path / "hyp", ["Chop it."]), write_lines(tmp_path / "ref", ["chop it ."])

    assert main(["score", *files, "--metrics", "rouge_l"]) == 0
    assert capsys.readouterr().out.split()[-1] == "100.00"
    assert score(*files, metrics=["rouge_l"])["rouge_l"] == pytest.approx(100)
    assert score(*files, metrics=["rouge_l"], tokenized=True)["rouge_l"] == 0


def test_the_manuals_command_prints_what_the_manual_shows(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "scores.md").read_text(encoding="utf-8")
    script, shown = re.findall(r"```\w+\n(.*?)```", page.split("## Scoring files")[1], re.DOTALL)
    *setup, command = script.splitlines()
    monkeypatch.chdir(tmp_path)
    subprocess.run(["sh", "-c", "\n".join(setup)], check=True)

    def figures(table):
        """The signatures between them name the libraries' versions."""
        return [(words[0], words[-1]) for words in map(str.split, table.splitlines()[2:])]

    assert main(command.split()[1:]) == 0
    assert figures(capsys.readouterr().out) == figures(shown)
