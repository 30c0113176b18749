"""What the training split's texts hold, counted a part at a time."""

from collections import Counter
from dataclasses import dataclass, field

from stepweave.corpus.tokenizers import tokenizer_for
from stepweave.features.pieces import piece_tokenizer
from stepweave.features.prepared import Prepared
from stepweave.features.snapshot import read_part


@dataclass
class Counts:
    in_steps: Counter[str] = field(default_factory=Counter)  # words
    in_materials: Counter[str] = field(default_factory=Counter)
    materials: Counter[str] = field(default_factory=Counter)  # whole names
    lengths: Counter[int] = field(default_factory=Counter)  # steps, by their number of words

    def add(self, other: "Counts") -> None:
        for name, counter in vars(self).items():
            counter.update(getattr(other, name))


def count_words(prepared: Prepared, part: str) -> Counts:
    counts, pieces = Counts(), prepared.pieces()
    for entry in read_part(prepared.workspace, part):
        procedure = entry.procedure
        split = (
            piece_tokenizer(pieces) if pieces else tokenizer_for(prepared.tokenizer, procedure.language)
        ).split
        for tokens in (split(step.text) for step in procedure.steps):
            counts.in_steps.update(tokens)
            counts.lengths[len(tokens)] += 1
        counts.in_materials.update(token for material in procedure.materials for token in split(material))
        counts.materials.update(procedure.materials)
    return counts
