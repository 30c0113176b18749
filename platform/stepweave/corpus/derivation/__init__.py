"""Merging trees from a procedure's text, by rules."""

from stepweave.corpus.records import Procedure, Tree

__all__ = ["derive_tree"]


def derive_tree(procedure: Procedure) -> Tree:
    """Each material goes to the first step that names it, and each step to the next."""
    texts = [step.text.lower() for step in procedure.steps]
    takers = (next((i for i, text in enumerate(texts) if name.lower() in text), 0) for name in procedure.materials)
    return Tree(tuple(takers), (*range(1, len(texts)), None), by="rules")
