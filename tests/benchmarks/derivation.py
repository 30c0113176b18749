"""How many links of known trees the rules find, beside two baselines.

python -m tests.benchmarks.derivation TREES.jsonl      (corpus lines, each with a tree)

The rules were written against the first half of the CURD trees, so only the second half is a fair test.
"""

import json
import re
import sys
import time
from dataclasses import asdict
from pathlib import Path

from stepweave.corpus.derivation import derive_tree
from stepweave.corpus.records import Tree
from stepweave.corpus.schema import from_record
from stepweave.evaluation.trees import measure_trees

SCORES = ("tree_materials", "tree_steps", "tree_skips")


def chain(procedure):
    """Each step feeds the next, and the first takes every material."""
    return Tree((0,) * len(procedure.materials), (*range(1, len(procedure.steps)), None))


def first_mention(procedure):
    """A material goes to the first step with the last word of its name, or else with any word of it.

    A step goes to the first later one that names one of its new materials, or else to the next.
    """
    steps = [set(words(step.text)) for step in procedure.steps]
    names = [words(re.sub(r"\(.*?\)|,.*", "", material)) for material in procedure.materials]

    def first(wanted, start=0):
        return next((index for index in range(start, len(steps)) if steps[index] & set(wanted)), None)

    takers = [next((s for s in (first(name[-1:]), first(name)) if s is not None), 0) for name in names]
    parents = []
    for step in range(len(steps) - 1):
        heads = [name[-1] for name, taker in zip(names, takers, strict=True) if name and taker == step]
        parents.append(first(heads, step + 1) or step + 1)
    return Tree(tuple(takers), (*parents, None))


def words(text):
    return [re.sub("e?s$|e$", "", word) for word in re.findall("[a-z]{3,}", text.lower())]


def main(path):
    procedures = [from_record(json.loads(line), 0) for line in Path(path).read_text("utf-8").splitlines()]
    middle = len(procedures) // 2
    for name, half in (("first half", procedures[:middle]), ("second half", procedures[middle:])):
        print(f"\n{f'{name}: {len(half)} trees':24}", *(f"{score:>18}" for score in SCORES), "  ms each")
        for method in (chain, first_mention, derive_tree):
            started = time.process_time()
            guesses = list(map(method, half))
            milliseconds = 1000 * (time.process_time() - started) / len(half)
            pairs = [[(each.tree, asdict(guess)) for each, guess in zip(half, guesses, strict=True)]]
            measures = measure_trees(pairs, with_materials=True, signature="")
            tallies = [measures[score].table[0] for score in SCORES]
            cells = (f"{right:.0f}/{links:.0f} = {right / links:.1%}".rjust(18) for right, links in tallies)
            print(f"{method.__name__:24}", *cells, f"{milliseconds:9.2f}")


if __name__ == "__main__":
    main(sys.argv[1])
