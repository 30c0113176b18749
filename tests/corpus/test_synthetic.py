import itertools
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from stepweave.corpus.check import check
from stepweave.corpus.photos import decode_photo, read_file
from stepweave.corpus.reader import read_procedures
from stepweave.corpus.synthetic import draw_kitchen
from stepweave.corpus.synthetic.foods import BOIL, CHOP, FOODS, FRY, MIX, ROAST, SERVE, TABLE
from stepweave.storage import DiskLocation

FOOD = "|".join(food.name for food in FOODS)
# "the ham" is a material. "the fried ham", "the ham mixture" and "the fried ham mixture" are products.
MENTION = re.compile(rf"\bthe (?:(\w+ed) )?({FOOD})\b( mixture)?")
ACTIONS = (CHOP, MIX, FRY, BOIL, ROAST, SERVE)
VERBS = {
    "board": "chop|cut",
    "bowl": "mix|toss",
    "pan": "fry",
    "pot": "boil",
    "tray": "roast",
    "plate": "serve",
}


@pytest.fixture(scope="module")
def kitchen(tmp_path_factory):
    folder = DiskLocation(tmp_path_factory.mktemp("kitchen"))
    draw_kitchen(folder, 150)
    return folder


def action_in(text):
    [action] = [action for action in ACTIONS if re.search(rf"\b({VERBS[action.vessel]})\b", text.lower())]
    return action


def foods_by_step(procedure):
    foods = [set() for _ in procedure.steps]
    for material, step in zip(procedure.materials, procedure.tree.materials, strict=True):
        while step is not None:
            foods[step].add(material)
            step = procedure.tree.steps[step]
    return foods


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_the_kitchen_is_a_sound_corpus_that_calls_itself_synthetic(kitchen):
    result = check(kitchen.path)
    assert (result["problems"], result["warnings"], result["synthetic"]) == ([], [], True)
    assert result["splits"] == {"train": 120, "val": 15, "test": 15}
    assert (result["trees_by"], result["missing_photos"]) == ({"synthetic": 150}, 0)
    assert all("(synthetic)" in procedure.title for procedure in read_procedures(kitchen))


def test_the_text_alone_gives_back_the_tree(kitchen):
    for procedure in read_procedures(kitchen):
        material_links, step_links = {}, [None] * len(procedure.steps)
        made_by = {}  # for each food, the last step that handled it
        for index, step in enumerate(procedure.steps):
            for participle, food, mixture in MENTION.findall(step.text):
                if not participle and not mixture:
                    assert food not in material_links
                    material_links[food] = made_by[food] = index
                    continue
                source = made_by[food]
                contents = [name for name, maker in made_by.items() if maker == source]
                assert (participle or "mixed") == action_in(procedure.steps[source].text).participle
                assert bool(mixture) == (len(contents) > 1)
                step_links[source] = index
                made_by.update(dict.fromkeys(contents, index))
        assert material_links == dict(zip(procedure.materials, procedure.tree.materials, strict=True))
        assert tuple(step_links) == procedure.tree.steps


def test_a_photo_shows_the_vessel_of_its_text_and_the_foods_of_its_subtree(kitchen):
    def covers(pixels, colour, area):
        return (pixels == colour).all(axis=-1).sum() >= area

    for procedure in itertools.islice(read_procedures(kitchen), 40):
        for step, foods in zip(procedure.steps, foods_by_step(procedure), strict=True):
            pixels = np.asarray(decode_photo(read_file(kitchen, step.image)))
            assert {food.name for food in FOODS if covers(pixels, food.colour, 20)} == foods
            assert [action for action in ACTIONS if covers(pixels, action.colour, 500)] == [
                action_in(step.text)
            ]


def test_trees_are_not_mere_chains(kitchen):
    links = [
        link - step
        for procedure in read_procedures(kitchen)
        for step, link in enumerate(procedure.tree.steps[:-1])
    ]
    assert 0.25 < np.mean([link > 1 for link in links]) < 0.4


def test_any_two_colours_can_be_told_apart():
    colours = np.array([TABLE, *(thing.colour for thing in (*FOODS, *ACTIONS))])
    assert min(np.abs(one - other).max() for one, other in itertools.combinations(colours, 2)) >= 36


def test_another_process_draws_the_same_bytes_and_a_larger_kitchen_begins_with_a_smaller(kitchen, tmp_path):
    script = (
        "import sys; from stepweave.storage import parse_location;"
        "from stepweave.corpus.synthetic import draw_kitchen;"
        "draw_kitchen(parse_location(sys.argv[1]), 10)"
    )
    subprocess.run(
        [sys.executable, "-c", script, tmp_path], check=True, env={**os.environ, "PYTHONHASHSEED": "1"}
    )
    small, large = files(tmp_path), files(kitchen.path)
    assert len(small) > 30
    assert all(large[path].startswith(data) for path, data in small.items())


def test_another_seed_draws_other_recipes(kitchen, tmp_path):
    draw_kitchen(DiskLocation(tmp_path), 5, seed=1)
    texts = {procedure.steps for procedure in read_procedures(DiskLocation(tmp_path))}
    assert len(texts) == 5
    assert texts.isdisjoint(procedure.steps for procedure in read_procedures(kitchen))
