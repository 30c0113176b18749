"""What turns each step's cue into words.

B procedures, S steps, R steps or hypotheses, N real words, V vocabulary, C context width,
H hidden width, K memories of width J or drafts of L words.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field

from torch import Tensor, nn

from stepweave_models.batch import PAD, Batch
from stepweave_models.copying import Sources
from stepweave_models.losses import Loss, cross_entropy
from stepweave_models.ragged import Ragged

State = dict[str, Tensor]  # one row per hypothesis, so that a search can reorder it without knowing more
Advance = Callable[[Tensor, State], tuple[Tensor, State]]  # `Decoder.advance`
Draft = tuple[list[int], float]  # its words, and its likeness
WRITTEN = "written"  # in the state that ended a step: its words, then PAD
EARLIER = "earlier"  # in the state before a step of a cascade: all the steps so far, each followed by PAD


@dataclass(frozen=True)
class Drafts:
    """For each step, the training steps most like it, best first."""

    words_BSKL: Tensor  # then PAD. One that was not found has no words.
    likeness_BSK: Tensor

    def as_lists(self) -> list[list[list[Draft]]]:
        def found(texts: list[list[int]], likenesses: list[float]) -> list[Draft]:
            pairs = zip(texts, likenesses, strict=True)
            return [([word for word in text if word != PAD], each) for text, each in pairs if text[0] != PAD]

        procedures = zip(self.words_BSKL.tolist(), self.likeness_BSK.tolist(), strict=True)
        return [list(map(found, *procedure)) for procedure in procedures]


@dataclass(frozen=True)
class Cue:
    """What a generator's encoder hands to its decoder."""

    context_BSC: Tensor  # read at every word
    _: KW_ONLY
    start_BSH: Tensor | None = None  # each step's first state; None carries on from the step before
    memory_BSKJ: Tensor | None = None  # what was retrieved for each step
    losses: dict[str, Loss] = field(default_factory=dict)  # the generator's own, when the text is known
    sources: Sources | None = None  # what may be copied. The model adds this.
    drafts: Drafts | None = None  # what may be quoted

    @property
    def cascades(self) -> bool:
        return self.start_BSH is None


class Decoder(nn.Module, ABC):
    carried: tuple[str, ...] = ()  # the parts of the state that a cascade hands on to the next step

    @abstractmethod
    def forward(self, cue: Cue, batch: Batch) -> Tensor:
        """Teacher forcing: the logits (N, V) for `batch.targets_N`."""

    def summed_cross_entropy(self, cue: Cue, batch: Batch, smoothing: float) -> Tensor:
        """Of those logits, for a caller that has no other use for them. A decoder may never hold them all."""
        return cross_entropy(self(cue, batch).float(), batch.targets_N, smoothing).sum()

    @abstractmethod
    def begin(self, cue: Cue, steps: Ragged, before: State) -> State:
        """The state in which these steps start. In a cascade, `before` is how their previous steps ended."""

    @abstractmethod
    def advance(self, previous_R: Tensor, state: State) -> tuple[Tensor, State]:
        """Reads one word per hypothesis, and returns the logits (R, V) of the next."""


def select(state: State, rows_R: Tensor) -> State:
    return {name: value.index_select(0, rows_R) for name, value in state.items()}
