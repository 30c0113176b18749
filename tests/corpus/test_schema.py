import copy
import itertools
import json
import math
from collections import Counter
from random import Random

import pytest

from stepweave.corpus import limits
from stepweave.corpus.records import Procedure, Step, Tree, hashed_split
from stepweave.corpus.schema import from_record, parse_record, to_record
from tests.corpus.samples import kinpira, record


def step(**fields):
    return record(steps=[{"text": "Stir.", **fields}])


def tree(**fields):
    return kinpira(tree={**kinpira()["tree"], **fields})


def test_every_field_is_read():
    assert from_record(
        kinpira(group=12, domain="recipes", references=["Fry roots."], stars=4), 9
    ) == Procedure(
        id="kinpira",
        line=9,
        title="Café kinpira",
        language="en",
        domain="recipes",
        group="12",
        split="train",
        materials=("burdock", "carrot", "soy sauce"),
        steps=(
            Step("Chop the burdock.", image="images/a.png"),
            Step("Slice the carrot.", features="features/b.npy"),
            Step("Fry both with the soy sauce."),
        ),
        tree=Tree((0, 1, 2), (2, 2, None), "person"),
        references=("Fry roots.",),
        extra={"stars": 4},
    )


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        (record(7.0, steps=[{"text": "Stir."}]), record("7", steps=[{"text": "Stir."}])),
        (record(split=" Validation "), record(split="val")),
        (record(title="", group=None, materials=None, tree="", version=1), record()),
        (step(image=" "), step()),
        (step(image=".\\images\\a.jpg "), step(image="images/a.jpg")),
        (tree(materials=["0", "1", "2"], steps=[2.0, 2.0, None], by="Person"), kinpira()),
    ],
)
def test_usual_spellings_mean_the_same(typed, clean):
    assert from_record(typed, 1) == from_record(clean, 1)


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ({"steps": [{"text": "Stir."}]}, "id is missing"),
        (record(True), "id is true"),
        (record(steps=[]), "steps is empty"),
        (record(steps="Stir."), "give a list"),
        (record(steps=["Stir."]), "write a step as"),
        (record(steps=[{"text": "Stir."}] * (limits.STEPS + 1)), "the limit is 500"),
        (record(version=2), "only version 1"),
        (record(split="holdout"), "give one of 'train'"),
        (record(language="plain words"), "language code"),
        (record(materials="salt, oil"), "give a list"),
        (record(materials=["salt", "\u200b"]), "materials[1]"),
        (record(synthetic="no"), "true or false"),
        (record(ingredients=["salt"]), 'has "ingredients" but no "materials"'),
        (record(Split="test"), 'has "Split" but no "split"'),
        (step(text=" \u200b"), "steps[0].text is empty"),
        (step(text="a" * (limits.TEXT_CHARACTERS + 1)), "the limit is 20,000"),
        (step(photo="a.jpg"), 'has "photo" but no "image"'),
        (step(imgae="a.jpg"), 'has "imgae" but no "image"'),
        (step(image="a.jpg", features="a.npy"), "has both"),
        (step(image="https://example.org/a.jpg"), "URL"),
        (step(image="images\new.jpg"), "single backslash"),
        *(
            (step(image=path), "leaves the corpus")
            for path in ("/a.jpg", "C:\\a.jpg", "x/../../a.jpg", "~/a")
        ),
        (tree(materials=[0, 1]), "3 materials"),
        (tree(materials=[1, 2, 3]), "tree.materials[2] is 3"),
        (tree(materials=[0, True, 2]), "tree.materials[1] is true"),
        (tree(steps=[2, 1, None]), "tree.steps[1] is 1"),
        (tree(steps=[2, 2, -1]), "write null"),
        (tree(by="me"), "tree.by"),
    ],
)
def test_a_fault_names_its_key_or_its_cure(line, fault):
    [found] = parse_record(line, 1)[1]
    assert fault in found


def test_all_faults_of_a_line_are_found_at_once():
    assert len(parse_record({"split": "x", "steps": [{"image": "/a"}]}, 1)[1]) == 4


def test_a_faulty_value_hides_neither_the_rest_of_its_list_nor_the_tree():
    steps = ["Chop.", {"text": 7, "image": "a.png"}, {"photo": "b.png"}]
    line = kinpira(
        materials=["salt", 1, "oil"], steps=steps, tree={"materials": [0, 1, 9], "steps": [2, 2, None]}
    )
    before = copy.deepcopy(line)
    procedure, faults = parse_record(line, 1)
    places = ["materials[1]", "steps[0]", "steps[1].text", "steps[2]", "steps[2].text", "tree.materials[2]"]
    assert [fault.split()[0] for fault in faults] == places
    assert [step.image for step in procedure.steps] == [None, "a.png", None]
    assert line == before


def test_a_null_says_that_a_similar_key_means_something_else():
    procedure = from_record(record(ingredients="see the box", materials=None, preferences=[1]), 1)
    assert procedure.extra == {"ingredients": "see the box", "preferences": [1]}
    assert from_record(to_record(procedure), 1) == procedure


@pytest.mark.parametrize("steps", [1, 2, 3, 4])
def test_exactly_the_trees_that_point_forward_are_accepted(steps):
    accepted = [
        links
        for links in itertools.product([None, *range(-1, steps + 1)], repeat=steps)
        if not parse_record(record(steps=[{"text": "Stir."}] * steps, tree={"steps": list(links)}), 1)[1]
    ]
    assert len(accepted) == math.factorial(steps - 1)  # Step i has steps - 1 - i later ones to choose from.
    assert all(
        links[-1] is None and all(i < links[i] < steps for i in range(steps - 1)) for links in accepted
    )


def test_any_value_in_any_place_is_a_fault_or_survives_being_written_again():
    """Jobs read the corpus from such a rewritten copy."""
    random = Random(0)
    values = [
        None,
        True,
        0,
        2,
        -1,
        1.5,
        "",
        "1",
        "test",
        "a/b",
        "切る",
        [],
        [0],
        ["a"],
        [[]],
        {},
        {"text": "a"},
    ]
    keys = ["version", "group", "synthetic", "references", "image", "features", "photo", "lang", "notes"]
    outcomes = Counter()
    for _ in range(3000):
        line = kinpira()
        for place in random.sample([line, line["tree"], *line["steps"]], random.randint(1, 2)):
            place[random.choice([*place, *keys])] = copy.deepcopy(random.choice(values))
        procedure, faults = parse_record(line, 1)
        outcomes[bool(faults)] += 1
        if not faults:
            assert from_record(json.loads(json.dumps(to_record(procedure))), 1) == procedure, line
    assert min(outcomes[True], outcomes[False]) > 500


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("ごぼうを切る。", "ja"),
        ("把鸡蛋打散。", "zh"),
        ("หั่นหอม", "th"),
        ("Add the 味噌 and stir well.", None),
    ],
)
def test_untagged_text_without_spaces_gets_its_language(text, language):
    assert from_record(step(text=text), 1).language == language


def test_hashed_splits_are_80_10_10():
    counts = Counter(hashed_split(f"recipe-{number}") for number in range(20_000))
    shares = [counts[split] / 20_000 for split in ("train", "val", "test")]
    assert shares == pytest.approx([0.8, 0.1, 0.1], abs=0.01)


def test_the_hash_never_changes():
    # The first 16 digits of `printf NAME | sha256sum`, modulo 10, are 7, 8 and 9.
    assert [hashed_split(name) for name in ("42", "11", "6")] == ["train", "val", "test"]


def test_a_group_stays_on_one_side_unless_a_split_is_given():
    for group in map(str, range(40)):
        assert {from_record(record(name, group=group), 1).split for name in "abcdef"} == {hashed_split(group)}
        assert from_record(record(group=group, split="test"), 1).split == "test"
