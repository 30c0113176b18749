"""Merging trees from a procedure's text, by rules. No model, segmenter or download is needed."""

import unicodedata

from stepweave.corpus.derivation.material_links import link_materials
from stepweave.corpus.derivation.names import find_mentions
from stepweave.corpus.derivation.step_links import link_steps
from stepweave.corpus.records import Procedure, Tree

__all__ = ["derive_tree"]


def derive_tree(procedure: Procedure) -> Tree:
    """A valid tree for any procedure, from its step texts and materials alone."""
    written = [unicodedata.normalize("NFKC", step.text).strip() for step in procedure.steps]
    mentions = find_mentions(procedure.materials, written)  # A group's mark is told by its capital.
    texts = [text.lower() for text in written]
    takers = link_materials(texts, mentions, len(procedure.materials))
    return Tree(takers, link_steps(texts, mentions, takers), by="rules")
