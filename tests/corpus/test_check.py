import json
import subprocess
import sys

import numpy as np
import pytest

from stepweave.cli.main import main
from stepweave.corpus.check import check
from stepweave.corpus.statistics import MOST_DOMAINS
from stepweave.corpus.tokenizers import tokenizer_for
from tests.corpus.samples import jsonl, kinpira, noise, npy, record, saved, write_corpus

FILES = {
    **{f"images/{name}.png": saved(noise(seed)) for seed, name in enumerate("abc")},
    "images/copy-of-a.png": saved(noise(0)),
    "images/half.png": saved(noise())[:1000],
    "features/b.npy": npy(np.ones(4)),
    "features/c.npy": npy(np.zeros(4)),
    "features/wide.npy": npy(np.ones(5)),
}


def one_step(name, split, text, **photo):
    return record(name, split=split, steps=[{"text": text, **photo}])


SOUND = [
    kinpira(group="roots"),
    one_step("b", "val", "Fry it.", image="images/b.png"),
    one_step("c", "test", "Chop the leek.", image="images/c.png"),
]


def corpus(folder, *lines):
    return str(write_corpus(folder, jsonl(*lines), FILES))


def test_a_sound_corpus_is_counted(tmp_path):
    result = check(corpus(tmp_path, *SOUND))
    by_split, by_domain = result.pop("by_split"), result.pop("by_domain")
    whole = {
        "procedures": 3,
        "steps": 5,
        "photos": 4,
        "materials": 3,
        "trees": 1,
        "mean_steps": 5 / 3,
        "mean_materials": 1,
        "mean_tokens": 22 / 3,
        "mean_step_tokens": 22 / 5,
        "vocabulary": 13,  # chop the burdock . slice carrot fry both with soy sauce it leek
        "unique_to_step": pytest.approx((2 / 4 + 2 / 4 + 5 / 7) / 3),  # all but "the" and "."
        "chains": 0,
        "skipping_links": 1 / 2,
        "mean_depth": 2,
        "mean_branches": 2,
    }
    assert result == {
        "corpus": str(tmp_path),
        "synthetic": False,
        **whole,
        "splits": {"train": 1, "val": 1, "test": 1},
        "missing_photos": 1,
        "groups": 1,
        "languages": {"unstated": 2, "en": 1},
        "trees_by": {"person": 1},
        "steps_per_procedure": {"min": 1, "mean": 5 / 3, "max": 3},
        "tokens_per_step": {"min": 3, "mean": (4 + 4 + 7 + 3 + 4) / 5, "max": 7},
        "unseen_test_tokens": 1 / 4,  # leek
        "feature_width": 4,
        "leaks": [],
        "problems": [],
        "warnings": [],
    }
    assert by_domain == {"unstated": whole}
    keys = ("steps", "vocabulary", "chains")
    assert {split: [figures[key] for key in keys] for split, figures in by_split.items()} == {
        "train": [3, 11, 0],
        "val": [1, 3, None],
        "test": [1, 4, None],
    }


def test_each_domain_has_the_figures_that_it_would_have_alone(tmp_path, drawn_kitchen):
    lines = list(map(json.loads, (drawn_kitchen / "procedures.jsonl").read_text().splitlines()))
    for index, line in enumerate(lines):
        line["domain"] = "abb"[index % 3]
    together = check(corpus(tmp_path, *lines))["by_domain"]
    assert list(together) == ["b", "a"]
    for domain, figures in together.items():
        alone = check(corpus(tmp_path, *(line for line in lines if line["domain"] == domain)))
        assert figures == {key: alone[key] for key in figures}


def test_domains_past_the_limit_are_counted_together(tmp_path):
    lines = [record(f"tea{index}", domain=f"d{index}") for index in range(MOST_DOMAINS + 2)]
    others = check(corpus(tmp_path, *lines))["by_domain"]["(all others)"]
    assert (others["procedures"], others["vocabulary"]) == (2, 5)  # brew the . and two teas


def test_every_problem_is_listed_in_the_order_of_the_lines(tmp_path):
    lines = [
        one_step("wide", "train", "Stir.", features="features/wide.npy"),
        kinpira(),
        '{"id": "broken", "steps": [',
        one_step("kinpira", "train", "Stir.", image="images/gone.png"),
        one_step("half", "test", "Stir.", image="images/half.png"),
        kinpira(id="loop", tree={"materials": [0, 1, 2], "steps": [1, 0, None]}),
        one_step("again", "train", "Stir.", image="images/half.png"),
        one_step("usual", "train", "Stir.", features="features/c.npy"),
    ]
    expected = [
        (1, "has 5 numbers, and others have 4"),
        (3, "cut short"),
        (4, "duplicate id"),
        (4, 'steps[0].image "images/gone.png": no such file'),
        (5, "damaged or cut short"),
        (6, "tree.steps[1] is 0"),
        (7, "damaged or cut short"),
        (None, "the val split is empty"),
    ]
    for problem, (line, cause) in zip(check(corpus(tmp_path, *lines))["problems"], expected, strict=True):
        assert problem["line"] == line
        assert cause in problem["message"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (record(split="test", group="roots"), "share a group with train,"),
        (one_step("d", "val", "Stir.", image="images/copy-of-a.png"), "photo file that train has too,"),
        (record(split="test", steps=[{"text": s["text"].upper()} for s in kinpira()["steps"]]), "whole text"),
    ],
)
def test_a_leak_that_leaves_nothing_to_train_on_is_a_problem(tmp_path, capsys, line, cause):
    result = check(corpus(tmp_path, *SOUND, line))
    [warning], [problem] = result["warnings"], result["problems"]
    assert (warning["line"], cause in warning["message"], "folds=" in problem["message"]) == (4, True, True)
    assert main(["check", str(tmp_path)]) == 2
    assert capsys.readouterr().out.endswith("1 problem. Nothing can train on the corpus's own splits.\n")


def test_a_wrong_language_is_a_warning(tmp_path, capsys):
    assert (
        main(["check", corpus(tmp_path, *SOUND, record(language="en", steps=[{"text": "ごぼうを切る。"}]))])
        == 0
    )
    assert capsys.readouterr().out.endswith("Correct the tag, or remove it.\nNo problems, but 1 warning.\n")


def test_a_split_without_photos_is_a_problem(tmp_path):
    [problem] = check(corpus(tmp_path, *SOUND[:2], record(split="test")))["problems"]
    assert "no step in test has a photo" in problem["message"]


def test_without_a_segmenter_token_figures_are_absent_and_the_rest_is_checked(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "fugashi", None)
    tokenizer_for.cache_clear()
    result = check(corpus(tmp_path, *SOUND, record(language="ja")))
    assert (result["procedures"], result["tokens_per_step"], result["vocabulary"]) == (4, None, None)
    assert main(["check", str(tmp_path)]) == 0
    assert "procedures.jsonl:4: warning: tokens are not counted" in capsys.readouterr().out


@pytest.mark.parametrize(("synthetic", "heading"), [(False, "Corpus "), (True, "Synthetic corpus ")])
def test_the_summary_of_a_sound_corpus(tmp_path, capsys, synthetic, heading):
    assert main(["check", corpus(tmp_path, *SOUND, record(split="train", synthetic=synthetic))]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == f"{heading}{tmp_path}"
    assert ["all", "4", "6", "4", "3", "1"] in map(str.split, lines)
    assert lines[-1] == "No problems."


def test_problems_exit_2_and_cannot_steer_the_terminal(tmp_path, capsys):
    folder = corpus(tmp_path, *SOUND, record(split="\x1b[2J[red]"))
    assert main(["check", folder]) == 2
    text = capsys.readouterr().out
    assert r'procedures.jsonl:4: problem: split is "\u001b[2J[red]"' in text
    assert text.endswith("\n1 problem. Nothing can train on the corpus as it is.\n")
    assert main(["check", folder, "--json"]) == 2
    assert json.loads(capsys.readouterr().out) == check(folder)


def test_an_empty_file_is_one_problem_and_a_missing_one_an_error(tmp_path, capsys):
    assert main(["check", str(tmp_path)]) == 2
    assert "has no file procedures.jsonl" in capsys.readouterr().err
    assert main(["check", corpus(tmp_path)]) == 2
    assert "the file is empty. Write one procedure a line.\n1 problem." in capsys.readouterr().out


def test_checking_loads_neither_ray_nor_torch(tmp_path):
    lines = [{**line, "language": "th"} for line in SOUND]  # Its tokeniser has no library to wait for.
    script = (
        "import sys; from stepweave.cli.main import main; status = main(['check', sys.argv[1]]);"
        "sys.exit(status or ', '.join({'ray', 'torch'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script, corpus(tmp_path, *lines)], check=True, capture_output=True)


@pytest.mark.parametrize("name", ["guides-ja", "recipes"])
def test_real_corpora_have_no_problem_but_their_splits(shared, name):
    folder = shared / "corpora" / name
    result = check(folder)
    assert [each["message"][:15] for each in result["problems"]] == ["the splits leak"]
    assert result["procedures"] == (folder / "procedures.jsonl").read_bytes().count(b"\n")
