import shutil
from pathlib import Path
from statistics import fmean

import pytest

import stepweave
from stepweave import plugins
from stepweave.cli.main import main
from stepweave.evaluation.predictions import read_predictions
from stepweave.evaluation.scores import METRICS
from stepweave.evaluation.significance import compare
from stepweave.plugins import use_plugins
from stepweave.storage import parse_location
from stepweave.training.trial import TEST
from stepweave_models.config import GENERATORS
from tests.training.bench import score_trial, train, train_and_record

EXAMPLES = Path(__file__).parents[2] / "examples"
GENERATOR, METRIC = str(EXAMPLES / "plain_gru.py"), str(EXAMPLES / "fresh_steps.py")


@pytest.fixture(autouse=True)
def _forget_plugins():
    yield
    use_plugins([], only=True)


def test_a_new_metric_scores_stored_predictions_without_training_or_ray(prepared):
    trial = prepared.trial(epochs=3)
    run_id = train_and_record(trial).run_id
    logs = list(prepared.workspace.glob("logs/*"))
    [result] = stepweave.run("evaluate", run=run_id, plugins=[METRIC], workspace=prepared.workspace)[
        "results"
    ]
    steps = [each.steps for each in read_predictions(trial.predictions(TEST))]
    assert result["test"]["fresh_steps"] == pytest.approx(fmean(100 * len(set(s)) / len(s) for s in steps))
    assert result["floors"]["random_text"]["fresh_steps"] > 90
    assert list(prepared.workspace.glob("logs/*")) == logs

    scores = score_trial(prepared.trial([METRIC], epochs=3), TEST)
    use_plugins([], only=True)
    assert compare([scores], [scores])["fresh_steps"].p == 1


def test_a_generators_identity_is_its_code_and_its_arguments(project, tmp_path):
    copy = shutil.copy(GENERATOR, tmp_path / "moved.py")

    def keys(file, **arguments):
        arguments = {f"model_args.{name}": value for name, value in arguments.items()}
        return [project.trial([str(file)], model=model, **arguments).key for model in ("plain_gru", "xe")]

    own, other = keys(GENERATOR)
    assert keys(copy) == keys(GENERATOR, layers=1) == [own, other]
    copy.write_text(f"{copy.read_text()}# an edit")
    for changed in (keys(copy), keys(GENERATOR, layers=2)):
        assert (changed[0] == own, changed[1] == other) == (False, True)


@pytest.mark.parametrize("base", ["XE", "WordPrior", "SSiL", "INet"])
def test_a_subclass_of_a_bundled_generator_has_its_settings_and_needs(project, tmp_path, base):
    source = f"from stepweave import generator\nfrom stepweave_models.parts import {base}\n"
    source += f"@generator('mine', arguments={{'weight': 1.0}})\nclass Mine({base}): pass"
    (file := tmp_path / "mine.py").write_text(source)
    name = base.lower().replace("prior", "_prior")
    own, theirs = (project.trial([str(file)], model=model) for model in ("mine", name))
    assert own.settings.flat() == theirs.settings.flat() | {"model": "mine", "model_args.weight": 1}
    assert (own.needs, GENERATORS["mine"].base) == (theirs.needs, name)


def test_a_stored_model_still_opens_when_a_later_release_takes_its_plugins_name(prepared, tmp_path):
    (file := tmp_path / "mine.py").write_text(Path(GENERATOR).read_text().replace('"plain_gru"', '"vlm"'))
    with pytest.MonkeyPatch.context() as earlier_release:
        earlier_release.delitem(plugins._BUILT_IN, "vlm")
        trial = prepared.trial([str(file)], model="vlm", epochs=1)
    run_id = train_and_record(trial).run_id
    texts = stepweave.load(run_id, workspace=prepared.workspace).generate([None])

    with pytest.raises(stepweave.InputError, match=r"name vlm .* Rename yours"):
        stepweave.run("train", *prepared.keys, plugins=[file], model="vlm")
    assert stepweave.load(run_id, workspace=prepared.workspace).generate([None]) == texts


def test_a_study_searches_model_args_from_the_command_or_a_file(project):
    file = project.folder / "study.yaml"
    file.write_text(f"plugins: [{GENERATOR}]\nmodel: plain_gru\nspace:\n  model_args:\n    layers: [1, 2]")
    typed = [
        "temperature",
        f"plugins=[{GENERATOR}]",
        "model=plain_gru",
        "tau=1",
        "space.model_args.layers=[1,2]",
    ]
    for job in ([file], [*typed, "baseline=null"]):
        plan = stepweave.run(*job, *project.keys, "model=plain_gru", "seeds=[0]", dry_run=True)
        assert [each["params"] for each in plan["trials"]] == [{"model_args.layers": n} for n in (1, 2)]
        assert plan["to_train"] == 2


def test_a_plugins_model_is_picked_by_a_plugins_metric_and_exports(prepared, tmp_path):
    settings = {"model": "plain_gru", "model_args.layers": 2, "variant": "full", "select": "fresh_steps"}
    trial = prepared.trial([GENERATOR, METRIC], epochs=2, **settings)
    use_plugins([], only=True)  # a worker starts with none
    train(trial)
    run_id = train_and_record(trial).run_id
    assert "val/fresh_steps" in trial.read_record()["history"][0]

    use_plugins([], only=True)
    model = stepweave.load(run_id, workspace=prepared.workspace)
    assert len(model._engine.bundle.model.generator.encoder.forwards) == 2
    folder = model.export(tmp_path / "export")
    use_plugins([], only=True)
    with pytest.raises(stepweave.InputError, match="--trust-code"):
        stepweave.load(folder)
    assert stepweave.load(folder, trust_code=True).generate([None]) == model.generate([None])


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x = 1", "has no @stepweave.generator"),
        (
            "from stepweave_models.parts import *\nclass Own(RecurrentDecoder):\n def loss(self): pass\n"
            "@stepweave.generator('own')\nclass G(XE): pass",
            "never calls Own.loss",
        ),
        ("def f(:", "my.py, line 2: SyntaxError"),
        ("import absent_library", "line 2: ModuleNotFoundError"),
        ("@stepweave.metric\ndef f(): pass", "line 2: give a name"),
        ("@stepweave.metric('bleu4')\ndef f(): pass", "keeps the name bleu4"),
        ("@stepweave.generator('xe')\nclass C: pass", "keeps the name xe"),
        ("@stepweave.metric('fresh_steps')\ndef f(): pass", "both define fresh_steps"),
        ("@stepweave.generator('mine', arguments={'title': 1})\nclass C: pass", "title of another type"),
        ("raise SystemExit(0)", "line 2: SystemExit"),
        ("@stepweave.generator('mine', arguments={'rank': 0.5})\nclass C: pass", "rank of another type"),
        ("print('chatter')", "chatter"),
    ],
)
def test_a_faulty_plugin_is_named_before_anything_runs(tmp_path, capsys, source, words):
    (tmp_path / "my.py").write_text(f"import stepweave\n{source}")
    assert main(["run", "train", "corpus=synthetic:20", f"plugins=[{METRIC},{tmp_path}/my.py]"]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize("name", METRICS)
def test_no_plugin_takes_the_name_of_a_built_in_score(tmp_path, name):
    (file := tmp_path / "my.py").write_text(f"import stepweave\n@stepweave.metric({name!r})\ndef f(): pass")
    with pytest.raises(stepweave.InputError, match=f"name {name} .* Rename yours"):
        use_plugins([parse_location(file)], only=True)
