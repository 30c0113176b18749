import codecs

import pytest
from pydantic import TypeAdapter

import stepweave
from stepweave.addresses import without_secrets
from stepweave.cli.main import main
from stepweave.jobs.running import load
from stepweave.settings.defaults import departures, resolve
from stepweave.settings.job import Job
from stepweave.settings.schedules import hidden_by_epoch, tau_at
from stepweave.settings.space import Range, grid_size

OWN_STUDY = """\
# A study of one's own.
defaults: [temperature]
corpus: my corpus
epochs: 5
space:
  tau: [0.5, anneal]
  lr: [1e-3, 0.01]
"""


def job(name, *arguments):
    return load(name, ["corpus=anywhere", *arguments], {})


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("trian", "Did you mean train?"),
        ("train epoch=3", "no setting 'epoch'. Did you mean epochs?"),
        ("train infill=0-x", "infill is '0-x'; give the number of photos to hide"),
        ("train epochs=0", "epochs is 0, but model=word_prior writes nothing"),
        pytest.param(f"train epochs={'9' * 5000}", "…; give a whole number from 0 to 10,000", id="digits"),
        pytest.param(f"train seeds=[{'1,' * 1000}1]", "characters, most of them in 'seeds'", id="list"),
        ("train epochs=true", "epochs is True; give a whole number"),
        ("train gpus=0.0001", "a share of one GPU"),
        ("train name=last", "other than `last`"),
        ("train metrics=[meanin]", "a list of scores"),
        ("train model_args.rnk=1", "Did you mean model_args.rank?"),
        ("train space=3", "give each its own key"),
        ("search space.lr={low:1,high:2,log:often}", "space.lr.log is 'often'; give true or false"),
        ("train lr=nan", "lr is nan; give a number above 0"),
        ("train labeled_ratio=1/0", "labeled_ratio is '1/0'; give a share"),
        ("train model=gpt", "model is 'gpt'; give one of word_prior,"),
        ("train lr=[0.1,0.2]", "give a study 'space.lr=[a,b]'"),
        ("train lr=0.1,0.2", "lr: cannot read"),
        ("ablation seeds=0,1", "as in 'seeds="),
        ("train epochs", "'epochs' is not key=value"),
        ("train seeds=[0,1] seed=3", "Both seed and seeds are given. Keep one"),
        ("train seeds=3", "seeds is 3; give a list"),
        ("train prune=true", "prune has no meaning for this job"),
        ("train workers=999 batch_size=999", "workers=999 with cpus=1"),
        ("train workers=2 batch_size=1", "Raise batch_size or lower workers"),
        ("train decoding=greedy", "give one of beam, sample, consensus, rerank"),
        ("train min_words=long", "give a whole number from 0 to 1,000, or auto"),
        ("train top_p=0", "a share above 0"),
        ("train select=tree_steps", "variant=original predicts no tree"),
        ("temperature tau=5", "no key left to search"),
        ("temperature space.tau=[5,5.0]", "the same value twice"),
        ("temperature space.tua=[5,1]", "Did you mean tau?"),
        ("temperature space.seed=[0,1]", "Give seeds=[0,1,2]"),
        ("temperature seeds=[0,0]", "a list of different whole numbers"),
        ("temperature space.lr={low:0.1,high:1}", "needs a budget"),
        ("search space.lr={low:1,high:0.1}", "low must be below high"),
        ("search space.workers={low:1,high:2}", "cannot be a range"),
        ("infill_schedule space.infill=[0,0-x]", "A value of space.infill is '0-x'"),
        ("evaluate", "evaluate needs run="),
        ("prepare --dry-run", "prepare has none"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_read_or_made(command, words, tmp_path, capsys):
    assert main(["run", *command.split(), "corpus=nowhere", f"workspace={tmp_path}"]) == 2
    assert words in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_number_that_python_cannot_print_is_refused_by_its_key():
    with pytest.raises(stepweave.InputError, match="epochs is thousands of digits long; give a whole number"):
        stepweave.run("train", corpus="nowhere", epochs=10**5000)


@pytest.mark.parametrize("spelling", ["1", "1.0", "01", "2/2", "1e0"])
def test_a_number_has_its_keys_type_however_it_is_spelt(spelling):
    """1 and 1.0 would give a trial different keys."""
    given = job("train", *(f"{key}={spelling}" for key in ("tau", "epochs", "model_args.rank"))).given
    assert [repr(given[key]) for key in ("tau", "epochs", "model_args.rank")] == ["1.0", "1", "1"]


def test_a_gpu_that_is_not_there_is_refused(monkeypatch, capsys):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    assert main(["run", "train", "corpus=nowhere", "gpus=0.5"]) == 2
    assert "there is no GPU. Leave gpus out" in capsys.readouterr().err


def test_the_studies_search_the_papers_values():
    assert job("labeled_ratio").space == {"labeled_ratio": [0, 0.125, 0.25, 0.5, 1]}
    assert job("temperature").space == {"tau": [0.005, 0.05, 0.5, 5, "anneal"]}
    assert job("infill_schedule").space == {"infill": ["0", "1", "0-1-2-2"]}
    assert grid_size(job("lambda_grid").space) == 27
    assert grid_size(job("ablation").space) == 30
    assert job("search").space["lr"] == Range(0.0001, 0.01, log=True)


def test_a_value_pins_a_searched_key_and_a_list_searches_a_set_one():
    pinned = job("lambda_grid", "lambda_tc=0.1", "space.model=[glac,ssid]")
    assert list(pinned.space) == ["lambda_t2i", "lambda_s2i", "model"]
    assert pinned.given == {"lambda_tc": 0.1, "variant": "full", "decoding": "beam"}


@pytest.mark.parametrize(
    ("command", "kind", "seeds"),
    [
        ("train", "train", (0,)),
        ("train seed=3", "train", (3,)),
        ("train seeds=[3]", "train", (3,)),
        ("train seeds=[2,0]", "study", (2, 0)),
        ("train seed=3 folds=2", "study", (3,)),
        ("temperature", "study", (0, 1, 2)),
        ("temperature seed=3", "study", (3,)),
    ],
)
def test_train_with_several_seeds_is_a_study_of_one_setting(command, kind, seeds):
    loaded = job(*command.split())
    assert (loaded.kind, loaded.options.seeds) == (kind, seeds)


@pytest.mark.parametrize(("written", "typed"), [("seed: 1", "seeds=[4]"), ("seeds: [1, 2]", "seed=4")])
def test_the_commands_seeds_replace_the_files_in_either_spelling(written, typed, tmp_path):
    (file := tmp_path / "mine.yaml").write_text(written)
    assert job(file, typed).options.seeds == (4,)


def test_train_with_a_space_is_a_study():
    study = job("train", "space.dropout=[0,0.3]")
    assert (study.kind, study.options.seeds, job("train").kind) == ("study", (0, 1, 2), "train")


def test_a_path_is_never_read_as_hydra_syntax():
    assert load("train", ["corpus=a,b [${oc.env:HOME}]"], {}).options.corpus == "a,b [${oc.env:HOME}]"


def test_python_arguments_give_the_job_that_the_command_line_gives(tmp_path):
    typed = load("search", [f"corpus={tmp_path}", "seeds=[0,1]", "space.infill=[1,0-1]"], {})
    assert (
        load("search", [], {"corpus": tmp_path, "seeds": range(2), "space": {"infill": (1, "0-1")}}) == typed
    )


@pytest.mark.parametrize(
    "data",
    [
        OWN_STUDY.encode(),
        codecs.BOM_UTF8 + OWN_STUDY.replace("\n", "\r\n").encode(),
        OWN_STUDY.encode("utf-16"),
    ],
    ids=["clean", "from Notepad", "from PowerShell"],
)
def test_a_users_file_builds_on_a_bundled_job(data, tmp_path):
    (file := tmp_path / "mine.yml").write_bytes(data)
    own = load(file, ["epochs=7"], {})
    assert (own.name, own.kind, own.options.corpus) == ("mine", "study", "my corpus")
    assert own.given == {"model": "images2seq", "variant": "full", "decoding": "beam", "epochs": 7}
    assert own.space == {"tau": [0.5, "anneal"], "lr": [0.001, 0.01]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("epochs: 1\n\tlr: 2\n", "mine.yaml:2: this is not valid YAML"),
        ("epochs: 1\nepochs: 2\n", "mine.yaml:2: this is not valid YAML: found duplicate key"),
        ("", "holds no settings"),
        ("defaults: [temprature]\n", "defaults names 'temprature'"),
        ("space: " + "[" * 50 + "]" * 50, "nests more than 8 deep"),
        ("#" * 200_000, "is over 100,000 bytes"),
    ],
    ids=["tab", "key twice", "empty", "unknown job", "deep", "huge"],
)
def test_a_faulty_file_is_named_with_its_fault(text, words, tmp_path, capsys):
    (file := tmp_path / "mine.yaml").write_text(text)
    assert main(["run", str(file)]) == 2
    assert words in capsys.readouterr().err


def test_a_schedule_gives_each_count_an_equal_share_of_the_epochs():
    assert hidden_by_epoch(resolve({"infill": "0-1-2-2", "epochs": 8})) == [0, 0, 1, 1, 2, 2, 2, 2]
    assert hidden_by_epoch(resolve({"model": "inet", "epochs": 100})) == [0] * 50 + [1] * 30 + [2] * 20


def test_an_annealed_tau_falls_geometrically_from_5_to_a_hundredth_of_it():
    settings = resolve({"variant": "half", "tau": "anneal"})
    assert [tau_at(settings, share) for share in (0, 0.5, 1)] == pytest.approx([5, 0.5, 0.05])


def test_only_the_plain_infilling_models_leave_the_materials_unread():
    def reads(model, variant):
        return resolve({"model": model, "variant": variant}).use_materials

    assert [reads("xe", "original"), reads("inet", "original")] == [False, False]
    assert [reads("xe", "half"), reads("glac", "original")] == [True, True]


def test_a_preset_yields_to_given_keys_and_lists_them_as_departures():
    paper = {"preset": "chandu", "select": "meteor_hter"}
    assert departures(resolve(paper | {"infill": "1"})) == []
    assert departures(resolve({"preset": "chandu"})) == ["select=loss (the paper: meteor_hter)"]
    assert departures(resolve(paper | {"size": "tiny", "max_steps": None})) == [
        "size=tiny (the paper: paper)",
        "max_steps=None (the paper: 6)",
    ]


def test_a_files_own_keys_replace_those_of_its_base(tmp_path):
    text = (
        "defaults: [search]\ncorpus: c\ninfill: 1\nspace.lr: [1, 2]\nspace: {dropout: {low: 0, high: 0.1}}\n"
    )
    (file := tmp_path / "mine.yaml").write_text(text)
    own = load(file, [], {})
    assert own.given["infill"] == "1"
    assert own.space == {
        "lr": [1, 2],
        "dropout": Range(0, 0.1, log=False),
        "weight_decay": Range(0.001, 1, log=True),
        "label_smoothing": Range(0, 0.2, log=False),
    }


def test_a_job_reaches_a_cluster_unchanged():
    own, carrier = job("search", "space.batch_size={low:8,high:64}", "space.tau=[1,anneal]"), TypeAdapter(Job)
    assert repr(carrier.validate_json(carrier.dump_json(own))) == repr(own)


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("at http://bob:p/a@ss@host:5000/x.", "at http://host:5000/x."),
        ("bob:pass@host", "host"),
        ("postgresql://host/db?password=pass", "postgresql://host/db"),
        ("http://host:5000/#/runs", "http://host:5000/#/runs"),
    ],
)
def test_an_address_is_shown_without_its_password(address, shown):
    assert without_secrets(address) == shown
