"""Draws a synthetic kitchen in which each test recipe has a food that training and validation never meet.

python -m tests.benchmarks.unseen_foods FOLDER
"""

import json
import sys

from stepweave.corpus.records import PROCEDURES_FILE
from stepweave.corpus.synthetic import draw_kitchen
from stepweave.corpus.synthetic.foods import FOODS
from stepweave.storage import parse_location

RECIPES = 1200
UNSEEN = {food.name for food in FOODS[:2]}


def main(folder):
    draw_kitchen(folder, RECIPES)
    recipes = map(json.loads, (folder / PROCEDURES_FILE).read_bytes().splitlines())
    kept = [each for each in recipes if bool(UNSEEN & {*each["materials"]}) == (each["split"] == "test")]
    (folder / PROCEDURES_FILE).write_bytes("".join(f"{json.dumps(each)}\n" for each in kept).encode())


if __name__ == "__main__":
    main(parse_location(sys.argv[1]))
