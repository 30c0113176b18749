"""The quick form of tests/benchmarks/fuzzing.py. It allows ten times the CPU time, so only a hang fails."""

import json

import pytest

from tests.benchmarks.fuzzing import PARSERS, TESTS, fault_of, text_of, warm_up

RECIPE = '{"@type": "Recipe", "name": "Tea", "recipeInstructions": %s}'
SHORT = 20_000  # characters


@pytest.mark.parametrize("name", PARSERS)
def test_a_changed_file_gives_a_result_or_a_message(name):
    warm_up(name)
    texts = {seed: text for seed in range(20) if len(text := text_of(name, seed)) < SHORT}
    assert {seed: fault for seed, text in texts.items() if (fault := fault_of(name, text, slack=10))} == {}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("markdown", (TESTS / "importers/inputs/md-comment-lines/guide.md").read_text()),
        ("json-ld", RECIPE % json.dumps(["Boil.", "=" * 95_000 + "x"])),
        ("page", '<div itemscope itemtype="a">' * 2_000),
        ("keys", "epochs=" + "9" * 5000),
        ("job-file", "epochs: " + "9" * 5000),
        ("rows", '{"id": "a", "step": 1, "text": "Boil."}\n{"id": "a", "text": "Pour."}'),
        ("texts", "a" + "9" * 95_000),
    ],
    ids=[
        "comments",
        "a rule",
        "open items",
        "typed digits",
        "written digits",
        "a row without a step",
        "a long id",
    ],
)
def test_what_once_hung_or_crashed_does_not(name, text):
    warm_up(name)
    assert fault_of(name, text, slack=10) is None
