"""With no key given, a model's texts are about as long as the references and do not loop."""

import random
from statistics import fmean

import pytest

import stepweave
from stepweave.evaluation.predictions import read_predictions
from stepweave.storage import location_of

pytestmark = pytest.mark.usefixtures("in_this_process")
WORDS = [f"word{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]


@pytest.fixture
def unpredictable(project):
    """Its steps are random words, about 20 of them. The likeliest text is then short, or one word repeated."""
    rng = random.Random(0)

    def scramble(record):
        for step in record["steps"]:
            step["text"] = " ".join(rng.choices(WORDS, range(len(WORDS), 0, -1), k=rng.randint(8, 32)))

    project.edit(scramble)
    return project


def train(project, **keys):
    given = {"corpus": project.corpus, "workspace": project.workspace, "encoder": "pixels", "size": "tiny"}
    result = stepweave.run("train", **given, epochs=2, **keys)
    steps = [
        step.split() for each in read_predictions(location_of(result["predictions"])) for step in each.steps
    ]
    return result, steps


def repeats(steps):
    trigrams = [list(zip(step, step[1:], step[2:], strict=False)) for step in steps]
    return 1 - sum(len(set(each)) for each in trigrams) / sum(map(len, trigrams))


def test_beam_search_is_fitted_and_nothing_trains_again(unpredictable):
    plain, short = train(unpredictable, model="xe", min_words=0, no_repeat=0)
    _, looping = train(unpredictable, model="xe", no_repeat=0)
    fitted, steps = train(unpredictable, model="xe")
    assert fmean(map(len, short)) < 5
    assert repeats(looping) > 0.5
    assert fmean(map(len, steps)) == pytest.approx(20, rel=0.1)
    assert repeats(steps) < 0.05
    assert fitted["checkpoint"] == plain["checkpoint"]


@pytest.mark.parametrize(
    "keys", [{}, {"model": "retrieval"}, {"model": "xe", "decoding": "consensus"}], ids=str
)
def test_a_choice_among_candidates_keeps_to_the_length(unpredictable, keys):
    _, steps = train(unpredictable, **keys)
    assert fmean(map(len, steps)) == pytest.approx(20, rel=0.15)
    assert repeats(steps) < 0.05


def test_the_test_split_has_no_say(unpredictable):
    _, before = train(unpredictable, model="xe")
    unpredictable.edit(lambda record: [step.update(text="worda") for step in record["steps"]], "test")
    assert train(unpredictable, model="xe")[1] == before


@pytest.mark.parametrize("preset", ["nishimura", "chandu"])
def test_a_papers_preset_keeps_its_search(project, preset):
    settings = project.planner().trial({"preset": preset, "encoder": "pixels"}).settings
    assert (settings.decoding, settings.beam, settings.min_words, settings.no_repeat) == ("beam", 3, 0, 0)


@pytest.mark.parametrize(
    "job", ["ablation", "infill_schedule", "labeled_ratio", "lambda_grid", "search", "temperature"]
)
def test_a_bundled_study_has_no_reranker(job):
    from stepweave.settings.defaults import resolve
    from stepweave.settings.job import load_job

    settings = resolve(load_job(job, {"corpus": "synthetic:10"}).given | {"model": "word_prior"})
    assert (settings.decoding, settings.min_words) == ("beam", "auto")
