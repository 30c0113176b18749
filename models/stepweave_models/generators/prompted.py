"""A decoder that is a language model: each step is written after a prompt of its own.

R steps or hypotheses, N real words, V vocabulary.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from stepweave_models.batch import BOS, EOS, PAD, Batch
from stepweave_models.generators.base import Plan
from stepweave_models.generators.decoder import EARLIER, Cue, Decoder, State
from stepweave_models.generators.language_model import LanguageModel, Prompt, Words
from stepweave_models.layers import in_float32
from stepweave_models.ragged import Ragged


class PromptedDecoder(Decoder):
    start: tuple[int, ...] = (BOS,)  # what it reads between the prompt and a step's first word

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.model = LanguageModel.of(plan)

    @abstractmethod
    def prompts(self, cue: Cue, places: list[list[int]], earlier: list[list[Words]]) -> list[Prompt]:
        """For each place, which is a procedure and a step of it, after that procedure's `earlier` steps."""

    def forward(self, cue: Cue, batch: Batch) -> Tensor:
        prompts, texts = self._with_true_texts(cue, batch)
        groups = list(self.model.groups(prompts, list(map(len, texts))))
        logits: dict[int, Tensor] = {}
        for group in groups:
            words = [len(texts[at]) for at in group]
            read = partial(self.model.read, [prompts[at] for at in group], words)
            # Several groups' activations would not fit, so each is worked out again for its gradient.
            own_NV = checkpoint(read, use_reentrant=False) if groups[1:] else read()
            logits.update(zip(group, self.model.in_our_ids(own_NV).split(words), strict=True))
        return torch.cat([logits[at] for at in range(len(prompts))])

    def summed_cross_entropy(self, cue: Cue, batch: Batch, smoothing: float) -> Tensor:
        prompts, texts = self._with_true_texts(cue, batch)

        def of_group(group: list[int]) -> Tensor:
            logits_NV = self.model.read([prompts[at] for at in group], [len(texts[at]) for at in group])
            targets = self.model.own([word for at in group for word in texts[at]])
            targets_N = torch.tensor(targets, device=logits_NV.device)
            return F.cross_entropy(logits_NV.float(), targets_N, reduction="sum", label_smoothing=smoothing)

        vectors = [part for prompt in prompts for part in prompt if isinstance(part, Tensor)]
        terms = (partial(of_group, group) for group in self.model.groups(prompts, list(map(len, texts))))
        return _summed_in_turn(terms, [*self.model.parameters(), *vectors])

    def begin(self, cue: Cue, steps: Ragged, before: State) -> State:
        places = steps.mask.nonzero().tolist()
        earlier = list(map(_split, before[EARLIER].tolist())) if before else [[] for _ in places]
        return self.model.begin([[*each, [*self.start]] for each in self.prompts(cue, places, earlier)])

    def advance(self, previous_R: Tensor, state: State) -> tuple[Tensor, State]:
        logits_RV, state = self.model.advance(previous_R, state)
        return self.model.in_our_ids(logits_RV), state

    def _with_true_texts(self, cue: Cue, batch: Batch) -> tuple[list[Prompt], list[Words]]:
        """Each step's prompt with all but the end of its text, and that text with its end."""
        assert batch.words_BSL is not None
        places = batch.steps.mask.nonzero().tolist()
        words = [list(map(real_words, steps)) for steps in batch.words_BSL.tolist()]
        prompts = self.prompts(cue, places, [words[row][:step] for row, step in places])
        texts = [words[row][step] for row, step in places]
        followed = [[*each, [*self.start, *text]] for each, text in zip(prompts, texts, strict=True)]
        return followed, [[*text, EOS] for text in texts]


def real_words(words: Words) -> Words:
    return [word for word in words if word not in (PAD, EOS)]


def _split(words: Words) -> list[Words]:
    return [list(step) for is_gap, step in groupby(words, PAD.__eq__) if not is_gap]


def _summed_in_turn(terms: Iterable[Callable[[], Tensor]], inputs: Sequence[Tensor]) -> Tensor:
    """The sum of terms that depend on `inputs`, with only one term's activations in memory at a time.

    Each term's gradient g is taken at once. The sum gets it back as g · (x − x₀), which adds nothing to it.
    """
    inputs = [each for each in inputs if each.requires_grad and torch.is_grad_enabled()]
    totals, gradients = [], [torch.zeros_like(each) for each in inputs]
    for term in terms:
        totals.append((total := term()).detach())
        if inputs:
            with in_float32(total):
                found = torch.autograd.grad(total, inputs, allow_unused=True)
            for gradient, part in zip(gradients, found, strict=True):
                gradient += 0 if part is None else part
    links = [(g * (x - x.detach())).sum().float() for g, x in zip(gradients, inputs, strict=True)]
    return torch.stack(totals + links).sum()
