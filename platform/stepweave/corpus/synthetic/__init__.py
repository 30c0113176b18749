"""The synthetic kitchen: drawn recipes whose merging trees are known exactly."""

import json
from concurrent.futures import ThreadPoolExecutor
from random import Random

from stepweave.corpus.records import PROCEDURES_FILE, Procedure, Step
from stepweave.corpus.schema import to_record
from stepweave.corpus.synthetic.drawing import draw_photo
from stepweave.corpus.synthetic.recipes import invent_recipe
from stepweave.storage import Location

_WRITERS = 16  # each mostly waits for the disk


def draw_kitchen(folder: Location, procedures: int, seed: int = 0) -> None:
    """Write a synthetic corpus. With the same seed, a larger one begins with a smaller one."""
    with ThreadPoolExecutor(_WRITERS) as threads:
        drawn = threads.map(lambda index: _draw_procedure(folder, index, seed), range(procedures))
        records = list(map(to_record, drawn))
    # Written last, so that a folder with this file is a whole corpus.
    (folder / PROCEDURES_FILE).write_bytes("".join(f"{json.dumps(record)}\n" for record in records).encode())


def _draw_procedure(folder: Location, index: int, seed: int) -> Procedure:
    random = Random(f"{seed}/{index}")
    name = f"synthetic-{index:05d}"
    recipe = invent_recipe(random)
    steps = []
    for number, product in enumerate(recipe.products):
        path = f"images/{name}-{number}.png"
        (folder / path).write_bytes(draw_photo(random, product.action, product.foods))
        steps.append(Step(product.text, image=path))
    return Procedure(
        id=name,
        steps=tuple(steps),
        split={8: "val", 9: "test"}.get(index % 10, "train"),
        title=recipe.title,
        language="en",
        domain="synthetic kitchen",
        materials=tuple(food.name for food in recipe.materials),
        tree=recipe.tree,
        synthetic=True,
    )
