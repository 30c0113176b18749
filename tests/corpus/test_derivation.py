from dataclasses import replace
from itertools import product
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepweave.corpus import limits
from stepweave.corpus.derivation import derive_tree
from stepweave.corpus.derivation import material_links as materials
from stepweave.corpus.derivation.names import Mention
from stepweave.corpus.records import Procedure, Step, Tree
from stepweave.corpus.schema import from_record, to_record


def procedure(names, *texts):
    return Procedure("a", tuple(map(Step, texts)), "train", line=1, materials=tuple(names))


CASES = {
    "a branch and a waiting oven": (
        ["2 cups flour", "1 tsp salt", "3 eggs, beaten", "1 cup milk", "8 cherries (pitted)"],
        [
            "Preheat the oven.",
            "Grease a round tin.",
            "Sift the flour and salt.",
            "In a bowl, whisk each egg with the milk.",
            "Stir it into the flour mixture.",
            "Pour into the prepared tin, and add a cherry.",
            "Bake for an hour.",
        ],
        ([2, 2, 3, 3, 5], [6, 5, 4, 4, 5, 6]),
    ),
    "the longer name is not the shorter": (
        ["1 cup chicken stock", "1 chicken"],
        ["Warm the chicken stock.", "Add the chicken."],
        ([0, 1], [1]),
    ),
    "a material listed twice": (
        ["1 cup sugar", "2 apples", "1 cup cream", "1 tbsp sugar", "vanilla"],
        ["Stew the apples with sugar.", "Meanwhile whip cream, sugar and vanilla.", "Spoon over the apples."],
        ([0, 0, 1, 1, 1], [2, 2]),
    ),
    "materials that no step names": (
        ["onion", "lentils", "stock"],
        ["Fry the onion.", "Stir well.", "Add the remaining ingredients."],
        ([0, 2, 2], [1, 2]),
    ),
    "japanese signs and step numbers": (
        ["豚バラ肉 200g", "玉ねぎ 1個", "●しょうゆ 大さじ2", "●砂糖 大さじ1", "サラダ油"],
        [
            "玉ネギを薄く切る。",
            "●を合わせておく。",
            "フライパンに油を熱し、肉を炒める。",
            "①を加えましょう。",
            "②を加える。",
        ],
        ([2, 0, 1, 1, 2], [3, 4, 3, 4]),
    ),
    "japanese letters": (
        ["(A)酒", "鶏肉", "（Ａ）みりん", "【B】酢"],
        ["鶏肉を焼く。", "Aを加えて煮る。", "（B）をふる。"],
        ([1, 0, 1, 2], [1, 2]),
    ),
    "chinese": (
        ["鸡蛋 3 个", "番茄", "白糖", "食用油"],
        ["番茄切块，备用。", "鸡蛋打散。", "锅中倒入油，炒蛋。", "加入番茄和糖。"],
        ([1, 0, 3, 2], [3, 2, 3]),
    ),
    "a repair guide is a chain": (
        ["Spudger", "Phillips #00 Screwdriver", "Tweezers"],
        [
            "Remove two screws with the screwdriver.",
            "Use a spudger to lift the connector.",
            "Lift the battery.",
            "Pull the cable with tweezers, and pry with the spudger.",
        ],
        ([1, 0, 3], [1, 2, 3]),
    ),
    "one step and no material": ([], ["Wait."], ([], [])),
}


@pytest.mark.parametrize("case", CASES)
def test_a_tree_is_read_from_the_text(case):
    names, texts, (takers, parents) = CASES[case]
    assert derive_tree(procedure(names, *texts)) == Tree(tuple(takers), (*parents, None), by="rules")


PIECES = [
    *"●()A1②,./ を肉切る\n",
    "oil",
    "Preheat ",
    "grease a tin",
    " in a bowl",
    "mixture",
    "from step 9",
    "aside",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=6).map(lambda p: "".join(p) + "x")


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(TEXTS, max_size=5), st.lists(TEXTS, min_size=1, max_size=8))
def test_any_procedure_gets_a_tree_that_the_format_accepts(names, texts):
    tree = derive_tree(given_ := procedure(names, *texts))
    assert from_record(to_record(replace(given_, tree=tree)), 1).tree == tree


def test_the_largest_procedure_gets_a_tree():
    names = [f"part{index}" for index in range(limits.MATERIALS)]
    tree = derive_tree(procedure(names, *(f"Fit {name}." for name in reversed(names))))
    assert tree.materials == tuple(reversed(range(limits.STEPS)))


def test_materials_take_the_best_of_all_paths():
    random, steps, count = Random(0), 4, 4
    for _ in range(30):
        mentions = [[Mention({random.randrange(count): random.random()})] for _ in range(steps)]
        evidence = materials._evidence(mentions, count)

        def worth(path, evidence=evidence):
            moves = zip((0, *path), path, strict=False)
            costs = (materials._FORWARD * (new > old) + materials._BACK * (new < old) for old, new in moves)
            return sum(row.get(step, 0) for row, step in zip(evidence, path, strict=True)) - sum(costs)

        best = max(map(worth, product(range(steps), repeat=count)))
        assert worth(materials.link_materials([""] * steps, mentions, count)) == pytest.approx(best)
