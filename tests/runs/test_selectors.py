import pytest

from stepweave.errors import InputError
from stepweave.runs.records import Run, TrialResult
from stepweave.runs.selectors import rows_named

SETTINGS = [
    {"model": "a_plugin", "model_args.layers": 2, "labeled_ratio": 0.125, "copy": True},
    {"model": "a_plugin", "model_args.layers": 1, "labeled_ratio": 0.125, "copy": False},
    {"model": "xe", "model_args.layers": None, "labeled_ratio": None, "copy": False},
]


STUDY = Run(
    "mine", trials=[TrialResult(params, seed, "", "finished") for params in SETTINGS for seed in (0, 1)]
)


def seeds_named(setting):
    return rows_named(STUDY, dict(pair.split("=") for pair in setting.split(",")))


def test_each_setting_that_the_error_offers_is_accepted():
    with pytest.raises(InputError, match="no finished setting") as error:
        seeds_named("model=glac")
    offered = [line.partition(":")[2] for line in str(error.value).splitlines()[1:]]
    assert [[trial.params for trial in seeds_named(each)] for each in offered] == [
        [params] * 2 for params in SETTINGS
    ]


def test_part_of_a_setting_will_do_if_it_fits_only_one():
    [trial] = seeds_named("labeled_ratio=1/8,copy=false,seed=1")
    assert (trial.params, trial.seed) == (SETTINGS[1], 1)
    with pytest.raises(InputError, match="several finished settings"):
        seeds_named("model=a_plugin")
