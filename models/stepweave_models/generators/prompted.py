"""A decoder that is a language model: each step is written after a prompt of its own.

R steps or hypotheses, T positions, N real words, D the language model's width, V vocabulary.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from stepweave_models.batch import BOS, EOS, PAD, UNK, Batch
from stepweave_models.generators.base import Plan
from stepweave_models.generators.decoder import EARLIER, Cue, Decoder, State
from stepweave_models.generators.language_model import LanguageModel, Prompt
from stepweave_models.layers import in_float32
from stepweave_models.output import output_loss
from stepweave_models.ragged import Ragged

POSITIONS_AT_ONCE = {"cpu": 768, "cuda": 8192}

Words = list[int]


class PromptedDecoder(Decoder):
    start: tuple[int, ...] = (BOS,)  # what it reads between the prompt and a step's first word

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.model = LanguageModel(plan, int(plan.arguments["rank"]))

    @abstractmethod
    def prompts(self, cue: Cue, places: list[list[int]], earlier: list[list[Words]]) -> list[Prompt]:
        """For each place, which is a procedure and a step of it, after that procedure's `earlier` steps."""

    def forward(self, cue: Cue, batch: Batch) -> Tensor:
        prompts, texts = self._with_true_texts(cue, batch)
        groups = list(_groups(prompts))
        states: dict[int, Tensor] = {}
        for group in groups:
            read = partial(self._read, [prompts[at] for at in group], [texts[at] for at in group])
            # Several groups' activations would not fit, so each is worked out again for its gradient.
            hidden_ND = checkpoint(read, use_reentrant=False) if groups[1:] else read()
            states.update(zip(group, hidden_ND.split([len(texts[at]) for at in group]), strict=True))
        logits_NV: Tensor = self.model.output(torch.cat([states[at] for at in range(len(prompts))]))
        return logits_NV

    def summed_cross_entropy(self, cue: Cue, batch: Batch, smoothing: float) -> Tensor:
        prompts, texts = self._with_true_texts(cue, batch)

        def of_group(group: list[int]) -> Tensor:
            hidden_ND = self._read([prompts[at] for at in group], [texts[at] for at in group])
            targets_N = torch.tensor([word for at in group for word in texts[at]], device=hidden_ND.device)
            return output_loss(self.model.output, hidden_ND, targets_N, smoothing)

        inputs = [*self.model.parameters(), *(each.inputs_TD for each in prompts)]
        return _summed_in_turn((partial(of_group, group) for group in _groups(prompts)), inputs)

    def begin(self, cue: Cue, steps: Ragged, before: State) -> State:
        places = steps.mask.nonzero().tolist()
        earlier = list(map(_split, before[EARLIER].tolist())) if before else [[] for _ in places]
        prompts = [self._followed_by(each, self.start) for each in self.prompts(cue, places, earlier)]
        return self.model.begin(prompts, _groups(prompts))

    def advance(self, previous_R: Tensor, state: State) -> tuple[Tensor, State]:
        hidden_RD, state = self.model.advance(previous_R, state)
        return self.model.output(hidden_RD), state

    def embed(self, words: Sequence[int]) -> Tensor:
        table_VD: Tensor = self.model.embedding.weight
        return table_VD[[word if word < len(table_VD) else UNK for word in words]]

    def _with_true_texts(self, cue: Cue, batch: Batch) -> tuple[list[Prompt], list[Words]]:
        """Each step's prompt with all but the end of its text, and that text with its end."""
        assert batch.words_BSL is not None
        places = batch.steps.mask.nonzero().tolist()
        words = [list(map(real_words, steps)) for steps in batch.words_BSL.tolist()]
        prompts = self.prompts(cue, places, [words[row][:step] for row, step in places])
        texts = [words[row][step] for row, step in places]
        followed = [
            self._followed_by(each, [*self.start, *text]) for each, text in zip(prompts, texts, strict=True)
        ]
        return followed, [[*text, EOS] for text in texts]

    def _followed_by(self, prompt: Prompt, words: Sequence[int]) -> Prompt:
        return Prompt.joined([prompt, self.embed(words)])

    def _read(self, prompts: list[Prompt], texts: list[Words]) -> Tensor:
        """The hidden state (N, D) before each word of the texts."""
        rows = zip(self.model.read(prompts), texts, strict=True)
        return torch.cat([hidden_TD[-len(text) :] for hidden_TD, text in rows])


def real_words(words: Words) -> Words:
    return [word for word in words if word not in (PAD, EOS)]


def _split(words: Words) -> list[Words]:
    return [list(step) for is_gap, step in groupby(words, PAD.__eq__) if not is_gap]


def _groups(prompts: Sequence[Prompt]) -> Iterator[list[int]]:
    """Prompts of like length go together, to spare padding."""
    lengths = [len(each.inputs_TD) for each in prompts]
    waiting = sorted(range(len(prompts)), key=lambda at: -lengths[at])
    while waiting:
        count = max(1, POSITIONS_AT_ONCE.get(prompts[0].inputs_TD.device.type, 0) // lengths[waiting[0]])
        yield waiting[:count]
        waiting = waiting[count:]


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
