"""Writes a procedure from its number of steps, and from its title and materials where those may be read.

No one text does best on every score, so there is one for BLEU, one for CIDEr and one for `meaning`. None
need make sense, and none is chosen with the model that scores `meaning`.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import pairwise

from stepweave.corpus.records import Procedure
from stepweave.corpus.tokenizers import Tokenizer
from stepweave.evaluation.blind.keywords import Keywords
from stepweave.evaluation.blind.known import Example, Known, Neighbours
from stepweave.evaluation.blind.phrases import LikelyPhrases

_MOST_MATERIALS, _LONGEST_NAME = 60, 40  # tokens
_NAMED_TWICE = 2


class BlindWriter:
    def __init__(
        self,
        training: Sequence[Procedure],
        tokenizer: Tokenizer,
        reads: Collection[str],
        max_steps: int | None,
    ) -> None:
        self._tokenizer, self._reads, self._max_steps = tokenizer, reads, max_steps
        examples = [
            Example(
                self._known(each),
                [tuple(tokenizer.split(step.text)) for step in each.steps],
                each.joined or each.group or each.id,
            )
            for each in training
        ]
        if len({each.group for each in examples}) == 1:  # then no group could vouch for another's phrases
            examples = [each._replace(group=str(number)) for number, each in enumerate(examples)]
        neighbours = Neighbours(examples)
        self._keywords = lru_cache(Keywords(examples, neighbours).write)
        self._phrases = lru_cache(LikelyPhrases(examples, neighbours).write)

    def write(self, procedure: Procedure) -> dict[str, list[str]]:
        """The steps of each text, by what it aims at. The procedure's own text is never read."""
        known, join = self._known(procedure), self._tokenizer.join
        texts = {}
        for aim, tokens in self._phrases(known).items():
            cuts = [len(tokens) * at // known.steps for at in range(known.steps + 1)]
            texts[aim] = [join(tokens[start:end]) for start, end in pairwise(cuts)]
        materials, texts["meaning"] = list(map(join, known.materials)), []
        for at, words in enumerate(self._keywords(known)):
            # Materials tend to be listed in the order of their use.
            first = max(0, round((at + 0.5) / known.steps * len(materials) - _NAMED_TWICE / 2))
            listed = ", ".join(materials[first : first + _NAMED_TWICE] + materials)
            texts["meaning"].append(". ".join(filter(None, [join(known.title), listed, join(words)])))
        return texts

    def _known(self, procedure: Procedure) -> Known:
        title = procedure.title if "title" in self._reads else None
        materials = procedure.materials[:_MOST_MATERIALS] if "materials" in self._reads else ()
        first, *names = (
            tuple(self._tokenizer.split(name)[:_LONGEST_NAME]) for name in (title or "", *materials)
        )
        return Known(len(procedure.steps[: self._max_steps]), first, tuple(filter(None, names)))
