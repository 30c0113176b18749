"""Stored work is keyed by versions, so a stage's output may change only together with its version."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from stepweave.corpus.tokenizers import _split_chunk, _treebank
from stepweave.evaluation.text_metrics import _reference_entities
from stepweave.keys import GENERATOR_VERSIONS, STAGE_VERSIONS
from tests.golden import outputs
from tests.golden.stages import CASES, Bench

RECORDED = outputs.read()


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("golden"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_output_is_as_recorded(case, bench):
    if reason := case.why_unavailable():
        pytest.skip(reason)
    if case.name not in RECORDED:
        pytest.fail(f"{case.name} is a new case. Record it with `{outputs.RECORD}`.", pytrace=False)
    if (versions := RECORDED[case.name]["versions"]) != case.versions:
        pytest.fail(
            f"{case.name} was recorded at {versions}, and the versions are now {case.versions}. "
            f"Record again with `{outputs.RECORD}`.",
            pytrace=False,
        )
    if complaint := case.complaint(RECORDED[case.name]["output"], case.output(bench)):
        pytest.fail(complaint, pytrace=False)


def test_every_stage_and_generator_has_a_case():
    assert {case.stage for case in CASES} == {*STAGE_VERSIONS, *GENERATOR_VERSIONS}


def test_every_recorded_output_has_its_case():
    assert set(RECORDED) <= {case.name for case in CASES}


@pytest.mark.parametrize(
    ("target", "other", "name"),
    [
        ("nltk.tokenize.NLTKWordTokenizer.tokenize", lambda _, text: [text], "shards/tokenizers"),
        ("stepweave.corpus.tokenizers._mecab", lambda: SimpleNamespace(parse=" ".join), "shards/tokenizers"),
        ("rjieba.cut", list, "shards/tokenizers"),
        ("textblob.en.parser.find_tags", lambda words: [(each, "VB") for each in words], "scoring/english"),
    ],
    ids=["nltk", "fugashi", "rjieba", "textblob"],
)
def test_a_library_that_gives_other_output_is_noticed(target, other, name):
    """No key names the installed version of these, so only this suite tells when a stage must be raised."""
    [case] = (case for case in CASES if case.name == name)
    with patch(target, other), without_caches():
        output = case.output(None)
    assert case.complaint(RECORDED[name]["output"], output)


@contextmanager
def without_caches():
    cached = [_split_chunk, _treebank, _reference_entities]
    for each in cached:
        each.cache_clear()
    try:
        yield
    finally:
        for each in cached:
            each.cache_clear()
