"""With no key given, a model's texts are about as long as the references and do not loop."""

import random
import shutil
from statistics import fmean

import pytest

from stepweave.evaluation.predictions import read_predictions
from stepweave.settings.defaults import keys_that_give, resolve
from stepweave.settings.job import load_job
from stepweave.training.trial import TEST, VAL
from tests.commands import Project
from tests.training.bench import train

WORDS = [f"word{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
STUDIES = ["ablation", "infill_schedule", "labeled_ratio", "lambda_grid", "search", "temperature"]


@pytest.fixture(scope="module")
def unpredictable(drawn_kitchen, tmp_path_factory):
    """Its steps are about 10 random words. The likeliest text is then short, or one word repeated."""
    project, rng = Project(tmp_path_factory.mktemp("unpredictable")), random.Random(0)
    shutil.copytree(drawn_kitchen, project.corpus)

    def scramble(record):
        for step in record["steps"]:
            step["text"] = " ".join(rng.choices(WORDS, range(len(WORDS), 0, -1), k=rng.randint(2, 18)))

    project.edit(scramble)
    return project


def written(project, view=TEST, **keys):
    trial = project.prepare_here(**{"epochs": 2, "min_words": "auto", "no_repeat": "auto"} | keys)
    train(trial, [view])
    return trial, [step.split() for each in read_predictions(trial.predictions(view)) for step in each.steps]


def repeats(steps):
    trigrams = [list(zip(step, step[1:], step[2:], strict=False)) for step in steps]
    return 1 - sum(len(set(each)) for each in trigrams) / sum(map(len, trigrams))


def test_beam_search_is_fitted_and_nothing_trains_again(unpredictable):
    plain, short = written(unpredictable, min_words=0, no_repeat=0)
    fitted, steps = written(unpredictable)
    assert fmean(map(len, short)) < 5
    assert repeats(written(unpredictable, no_repeat=0)[1]) > 0.3
    assert fmean(map(len, steps)) == pytest.approx(10, rel=0.1)
    assert repeats(steps) < 0.05
    assert fitted.key == plain.key


@pytest.mark.parametrize("keys", [{"model": "word_prior"}, {"model": "retrieval"}, {"decoding": "consensus"}])
def test_a_choice_among_candidates_keeps_to_the_length(unpredictable, keys):
    """On validation: over five test procedures, the mean length of a choice is mostly chance."""
    trial, steps = written(unpredictable, VAL, **keys)
    assert trial.read_search_fit().word_cost != 0
    assert fmean(map(len, steps)) == pytest.approx(10, rel=0.15)
    assert repeats(steps) < 0.05


def test_the_test_split_has_no_say(unpredictable, tmp_path):
    other = unpredictable.copy(tmp_path / "copy")
    other.edit(lambda record: [step.update(text="worda") for step in record["steps"]], "test")
    assert written(other)[1] == written(unpredictable)[1]


def test_the_default_generator_reranks_unless_a_beam_is_asked_for():
    assert (resolve({}).model, resolve({}).decoding) == ("word_prior", "rerank")
    assert resolve({"beam": 5}).decoding == resolve({"model": "xe"}).decoding == "beam"
    for given in ({"patience": None}, {"beam": 3}, {"decoding": "sample"}, {"model": "retrieval"}):
        assert resolve(keys_that_give(resolve(given))) == resolve(given)


@pytest.mark.parametrize("preset", ["nishimura", "chandu"])
def test_a_papers_preset_keeps_its_search(preset):
    settings = resolve({"preset": preset})
    assert (settings.decoding, settings.beam, settings.min_words, settings.no_repeat) == ("beam", 3, 0, 0)


@pytest.mark.parametrize("job", STUDIES)
def test_a_bundled_study_has_no_reranker(job):
    settings = resolve(load_job(job, {"corpus": "synthetic:10"}).given | {"model": "word_prior"})
    assert (settings.decoding, settings.min_words) == ("beam", "auto")
