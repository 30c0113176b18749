"""Whether a text names the materials that are listed, and no others."""

from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from stepweave.corpus.tokenizers import Tokenizer, tokenizer_for
from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.evaluation.entities.mentions import Phrases, find_phrases, names_of, phrases_for
from stepweave.evaluation.scores import Measure
from stepweave.evaluation.text_metrics import Target


def measure_coverage(
    hypotheses: Sequence[str], targets: Sequence[Target], known_materials: Collection[str], unit: str
) -> dict[str, Measure]:
    """`known_materials` are the training split's. An unlisted material is found only if it is among them."""
    if not any(target.materials for target in targets):
        return {}
    try:
        tokenizers = [tokenizer_for("auto", target.language) for target in targets]
    except InputError as error:
        return dict.fromkeys(("materials_named", "materials_unlisted"), Measure(None, why_absent=str(error)))
    named, unlisted = np.zeros((2, len(targets), 2))
    for row, (text, target, tokenizer) in enumerate(zip(hypotheses, targets, tokenizers, strict=True)):
        if not target.materials:
            continue
        own, listed = phrases_for(target.materials, tokenizer), names_of(target.materials, tokenizer)
        known = _whole_names(frozenset(known_materials), tokenizer) | own
        found = {name for name, _ in find_phrases(tokenizer.split(text), known)}
        named[row] = len(found & listed), len(listed)
        unlisted[row] = len(found - own.keys()), len(found)
    lists = digest(sorted(target.materials for target in targets))[:8]
    signature = f"tok:{','.join(sorted({each.signature for each in tokenizers}))}|unit:{unit}|lists@{lists}"
    with_known = f"{signature}|pantry@{digest(sorted(known_materials))[:8]}"
    return {
        "materials_named": Measure(named, signature),
        "materials_unlisted": Measure(unlisted, with_known, "the texts name no material"),
    }


@lru_cache(maxsize=4)
def _whole_names(known_materials: frozenset[str], tokenizer: Tokenizer) -> Phrases:
    return {name: name for name in names_of(known_materials, tokenizer)}
