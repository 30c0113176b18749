"""The figures of one part of a corpus: a split, a domain or the whole."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from stepweave.corpus.records import Procedure, Tree

COUNTS = ("procedures", "steps", "photos", "materials", "trees")


def sums_of(procedure: Procedure, tokens: Sequence[Sequence[str]]) -> dict[str, float]:
    """What one procedure adds to each part that it is in. `tokens` has those of each step."""
    return {
        "procedures": 1,
        "steps": len(procedure.steps),
        "photos": sum(bool(step.image or step.features) for step in procedure.steps),
        "materials": len(procedure.materials),
        "trees": int(procedure.tree is not None),
        "tokens": sum(map(len, tokens)),
        **_unique_tokens(tokens),
        **(_shape(procedure.tree) if procedure.tree else {}),
    }


def _unique_tokens(tokens: Sequence[Sequence[str]]) -> dict[str, float]:
    """Of each step's different tokens, the share that no other step has. A lone step has no others."""
    steps = [set(step) for step in tokens if step]
    if len(steps) < 2:
        return {}
    once = {token for token, count in Counter(chain.from_iterable(steps)).items() if count == 1}
    return {"unique": sum(len(step & once) / len(step) for step in steps), "compared": len(steps)}


def _shape(tree: Tree) -> dict[str, float]:
    # A faulty line's tree is counted too, so its links may lead anywhere.
    links = {step: to for step, to in enumerate(tree.steps) if to and step < to < len(tree.steps)}
    depths = [1] * len(tree.steps)
    for step, parent in links.items():
        depths[parent] = max(depths[parent], depths[step] + 1)
    skips = sum(parent > step + 1 for step, parent in links.items())
    return {
        "links": len(links),
        "skips": skips,
        "chains": int(not skips),
        "depth": max(depths, default=0),
        "branches": len(depths) - len(set(links.values())),
    }


def figures_from(sums: Mapping[str, float], vocabulary: int | None) -> dict[str, Any]:
    """A figure that cannot be computed is None, as are those of tokens if `vocabulary` is."""

    def ratio(part: str, whole: str) -> float | None:
        return sums.get(part, 0) / sums[whole] if sums.get(whole) else None

    of_tokens = {
        "mean_tokens": ratio("tokens", "procedures"),
        "mean_step_tokens": ratio("tokens", "steps"),
        "vocabulary": vocabulary,
        "unique_to_step": ratio("unique", "compared"),
    }
    return {
        **{name: sums.get(name, 0) for name in COUNTS},
        "mean_steps": ratio("steps", "procedures"),
        "mean_materials": ratio("materials", "procedures"),
        **(dict.fromkeys(of_tokens) if vocabulary is None else of_tokens),
        "chains": ratio("chains", "trees"),
        "skipping_links": ratio("skips", "links"),
        "mean_depth": ratio("depth", "trees"),
        "mean_branches": ratio("branches", "trees"),
    }


# How the terminal and the page show them: under each title, a heading and a format for each figure.
TABLES = {
    "Size": {name: (name, ",") for name in COUNTS},
    "Text": {
        "mean_steps": ("mean steps", ".2f"),
        "mean_materials": ("mean materials", ".2f"),
        "mean_tokens": ("mean tokens", ",.1f"),
        "mean_step_tokens": ("tokens / step", ",.1f"),
        "vocabulary": ("vocabulary", ","),
        "unique_to_step": ("step-only tokens", ".1%"),
    },
    "Tree shapes": {
        "chains": ("chains", ".1%"),
        "skipping_links": ("links that skip", ".1%"),
        "mean_depth": ("depth", ".2f"),
        "mean_branches": ("branches", ".2f"),
    },
}


def table_cells(figures: Mapping[str, Any], title: str) -> list[str]:
    columns = TABLES[title].items()
    return ["—" if figures[key] is None else format(figures[key], form) for key, (_, form) in columns]
