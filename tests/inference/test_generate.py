import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import stepweave
from stepweave.cli.main import main
from stepweave.corpus.reader import read_procedures
from stepweave.features.encoders import Pixels
from stepweave.jobs.suggesting import suggest_trees
from stepweave.storage import DiskLocation


@pytest.fixture(scope="module")
def model(trained):
    return stepweave.load(trained.run_id[:8], workspace=trained.project.workspace)


@pytest.fixture
def generate(trained, capsys):
    def command(*arguments, status=0):
        workspace = ["--workspace", str(trained.project.workspace)]
        assert main(["generate", trained.run_id, *map(str, arguments), *workspace]) == status
        return capsys.readouterr()

    return command


def test_each_test_procedure_gets_the_runs_stored_prediction(trained, model):
    for number in range(len(trained.stored)):
        photos, materials, stored = trained.case(number)
        assert model.generate(photos, materials) == stored


def test_a_photo_may_be_a_path_bytes_an_image_or_its_vector(trained, model, tmp_path):
    photos, materials, stored = trained.case()
    files = [Path(photo).read_bytes() for photo in photos]
    vectors = Pixels().encode(list(map(Pixels().shrink, files)))
    saved = [tmp_path / f"{number}.npy" for number in range(len(photos))]
    list(map(np.save, saved, vectors))
    for given in (files, list(map(Image.open, photos)), vectors, saved):
        assert model.generate(given, ", ".join(materials)) == stored


def test_the_command_shows_steps_and_tree_and_writes_a_page(trained, generate, tmp_path):
    photos, materials, stored = trained.case()
    materials = ["<script>salt", *materials[1:]]
    arguments = [*photos, "--materials", ", ".join(materials)]
    result = json.loads(generate(*arguments, "--json").out)
    out, err = generate(*arguments, "--html", tmp_path / "page.html")
    steps, drawing = out.split("\n\n")
    assert steps.splitlines() == [f"{n}. {text}" for n, text in enumerate(result["steps"], start=1)]
    assert "synthetic" in err

    takers, above = {}, {}
    for line in drawing.splitlines():
        label = line.lstrip("│├└─ ")
        above[depth := (len(line) - len(label)) // 3] = label
        takers[label] = int(above[depth - 1].removeprefix("step ")) - 1 if depth else None
    assert [takers[name] for name in materials] == result["tree"]["materials"]
    assert [takers[f"step {n + 1}"] for n in range(len(photos))] == result["tree"]["steps"]

    page = (tmp_path / "page.html").read_text()
    assert (page.count("data:image/jpeg"), "<svg" in page, "<script>" in page) == (
        len(stored["steps"]),
        True,
        False,
    )


def test_a_new_step_between_two_photos_uses_the_words_that_it_is_given(trained, generate):
    photos, materials, _ = trained.case()
    listed = ["--materials", ", ".join([*materials, "saffron"]), "--json"]
    guides = ["--starts-with", "", "--starts-with", "Boil the", "--contains", "set aside, saffron"]
    steps = json.loads(generate(photos[0], "_", photos[1], "_", *listed, *guides).out)["steps"]
    assert len(steps) == 4
    assert "saffron" in steps[1]
    assert "set aside" in steps[1].lower()
    assert steps[3].startswith("boil the")


def test_the_options_of_the_search_reach_it(trained, model):
    photos, materials, _ = trained.case()

    def words(**options):
        return [
            step.lower().replace(",", "").split()
            for step in model.generate(photos, materials, **options)["steps"]
        ]

    longer = words(beam=5, length_penalty=4)
    assert sum(map(len, longer)) > sum(map(len, words(beam=5)))
    assert any(len(set(step)) < len(step) for step in longer)
    assert sum(map(len, words(min_words=18))) > sum(map(len, words()))
    assert all(len(set(step)) == len(step) for step in words(beam=5, length_penalty=4, no_repeat=1))
    with pytest.raises(stepweave.InputError, match="quote needs a run of model=pretrained"):
        words(quote=True)
    with pytest.raises(stepweave.InputError, match="no option epochs"):
        words(epochs=2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.jpg"], "absent.jpg: no such file. Give another photo, or _ for"),
        (["notes.txt"], "notes.txt: the file is damaged"),
        (["short.npy"], "has 3 numbers, and this model reads 264"),
        (["pickled.npy"], "not real numbers"),
        (["_", "--contains", "saffron, mace"], "cannot write 'saffron', 'mace'. Use words of its"),
        (["_", "--contains", "a,b,c,d,e,f"], "up to 5 words"),
        (["short.npy", "--starts-with", "Boil"], "Put _ among the photos"),
        (["_", "--beam", "0"], "beam is '0'; give a whole number from 1"),
        (["_"] * 501, "from 1 to 500"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_bad_input_is_named(generate, tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    Path("notes.txt").write_text("Chop.")
    np.save("short.npy", np.ones(3))
    np.save("pickled.npy", np.array([{}]))
    assert words in generate(*arguments, status=2).err


def test_a_photo_is_never_taken_for_the_page_or_the_run(trained, capsys):
    photos, _, _ = trained.case()
    with pytest.raises(SystemExit, match="2"):
        main(["generate", trained.run_id, "--html", *map(str, photos)])
    assert "is no name for a page" in capsys.readouterr().err
    assert main(["generate", *map(str, photos)]) == 2
    assert "is neither a run's id nor a folder" in capsys.readouterr().err


def test_a_language_that_the_model_never_met_gets_a_note(generate):
    assert "learned en, and not de" in generate("_", "--language=de").err
    assert "learned en" not in generate("_", "--language=en-GB").err


def test_suggested_trees_are_the_models_own(trained):
    corpus = DiskLocation(trained.project.corpus)
    procedures = [each for each in read_procedures(corpus) if each.split == "test"]
    suggestions = suggest_trees(trained.run_id, str(trained.project.workspace), corpus, procedures)
    for procedure, (tree, sureness) in zip(procedures, suggestions, strict=True):
        assert {"materials": list(tree.materials), "steps": list(tree.steps)} == trained.stored[
            procedure.id
        ].tree
        assert 1 / len(procedure.steps) < sureness < 1


def test_a_length_that_the_model_cannot_reach_gets_a_note(trained, capsys):
    assert (
        main(
            ["generate", trained.run_id, "_", "--min-words=1000", f"--workspace={trained.project.workspace}"]
        )
        == 0
    )
    assert "min_words is 1000, but this model ends every step after" in capsys.readouterr().err
