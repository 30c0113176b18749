"""A job file means what was typed, however it was saved."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepweave.errors import InputError
from stepweave.settings.compose import parse_arguments
from stepweave.settings.job import load_job
from stepweave.settings.job_file import read_job_file

SEEDED = settings(derandomize=True, deadline=None, max_examples=15)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    file = tmp_path_factory.mktemp("job") / "mine.yaml"

    def save(text, encoding="utf-8"):
        file.write_bytes(text.encode(encoding))
        return file

    return save


@pytest.mark.parametrize(
    "name", ["010", "2024_01", "1.10", "12e45", "no", "1:30", "2024-01-02", "0x1F", "お茶🍵"]
)
def test_a_path_stays_as_typed(saved, name):
    assert load_job(str(saved(f"corpus: {name}\n")), {}).options.corpus == name


@SEEDED
@given(
    epochs=st.integers(1, 999),
    zeros=st.integers(0, 2),
    lr=st.sampled_from(["1e-3", "1E-3", "0.001", ".001", "1.0e-03", "1/1000", "'0.001'"]),
    space=st.sampled_from([" ", "\xa0"]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "  # why\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_way_of_typing_and_saving_gives_the_same_job(saved, epochs, zeros, lr, space, ending, encoding):
    number = "0" * zeros + str(epochs)
    text = f"corpus: c\nepochs: {number}\nlr: {lr}\nseeds: [{number}]\nprune: No\nspace:\n  beam: [010, 09]\n"
    job = load_job(str(saved(text.replace(" ", space).replace("\n", ending), encoding)), {})
    assert (job.given["epochs"], job.given["lr"], job.space) == (epochs, 0.001, {"beam": [10, 9]})
    assert (job.options.seeds, job.options.prune) == ((epochs,), False)


def test_an_alias_repeats_a_list(saved):
    job = load_job(str(saved("corpus: c\nspace:\n  lambda_tc: &grid [0.1, 1]\n  lambda_t2i: *grid\n")), {})
    assert job.space == {"lambda_tc": [0.1, 1], "lambda_t2i": [0.1, 1]}


DOUBLING = "a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 30}]\n" for n in range(7))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("epochs: 1:30", "epochs is '1:30'"),
        ("epochs: 0x10", "epochs is '0x10'"),
        pytest.param("epochs: " + "9" * 5000, "give a whole number", id="digits"),
        ("lr: 0,001", "lr is '0,001'"),
        ("epochs: !!int x", "mine.yaml:2: YAML tags"),
        ("space.lr: [1]\nspace: {lr: [2]}", "Keep one"),
        (r'workspace: "a\0"', "no file can be named"),
        (r'workspace: "\ud800"', "mine.yaml:2: this is not valid YAML"),
        pytest.param("name: " + "${" * 101, "over 100 interpolations", id="interpolations"),
        pytest.param(f"defaults: [{'train,' * 21}]", "a list of up to 20 jobs", id="defaults"),
        ("[a]: 1", "a key must be a name"),
        ("a: &a [*a]", "nests more than"),
        pytest.param("a: " + "[" * 5000, "nests more than|nesting depth", id="past the interpreter's depth"),
        pytest.param(DOUBLING, "stands for over", id="aliases of aliases"),
    ],
)
def test_what_is_ambiguous_or_endless_is_refused(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        load_job(str(saved(f"corpus: c\n{text}\n")), {})


PIECES = [*"[]{},:-?#&*!|>'\"\\%@`\t\0 1a", "\n", ": ", "\n  ", "---", "<<", "\\U99999999", "${", "???"]


@settings(SEEDED, max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_gives_values_or_a_message_with_the_files_name(saved, text):
    try:
        outcome = "mine.yaml" * ("lr" in read_job_file(saved(f"lr: {text}")))
    except InputError as error:
        outcome = str(error)
    assert "mine.yaml" in outcome


def test_a_folder_named_null_is_a_corpus_and_no_other_keys_value(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "null").mkdir()
    typed = load_job("train", parse_arguments(["corpus=null", "tagger=null", "workspace=null"]))
    for job in (typed, load_job(str(saved("corpus: null\ntagger: null\nworkspace: null\n")), {})):
        assert (job.options.corpus, job.options.workspace, job.given["tagger"]) == ("null", None, None)


@pytest.mark.parametrize("others", [[], ["corpus=a"]])
def test_a_key_that_cannot_be_searched_gets_no_advice_to_search_it(others):
    with pytest.raises(InputError, match="has one corpus, and cannot search it"):
        load_job("temperature", parse_arguments([*others, "space.corpus=[a,b]"]))
