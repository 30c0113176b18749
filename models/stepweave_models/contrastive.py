"""`photo_guidance`: each hypothesis is read twice, with its step's photo and with that photo hidden.

`next_word_scores` then favours the words that the photo makes likelier (after Li et al. 2023).
R hypotheses, V vocabulary.
"""

from collections.abc import Callable

from torch import Tensor

from stepweave_models.generators.decoder import Cue, Decoder, State
from stepweave_models.ragged import Ragged

_PAIR = "pair/"  # starts the names of the state's parts that have both readings, as (R, 2, …)


class Contrast:
    """Stands for a decoder in a search that takes the positions in turn. Its logits are (R, 2, V)."""

    def __init__(self, decoder: Decoder, paired_cue: Callable[[int], Cue]) -> None:
        """`paired_cue(position)` is that of each procedure followed by itself without the photo there."""
        self._decoder, self._paired_cue, self.carried = decoder, paired_cue, decoder.carried

    def begin(self, cue: Cue, steps: Ragged, before: State) -> State:
        position = int(steps.mask.any(0).nonzero()[0])
        twice = Ragged(steps.mask.repeat_interleave(2, dim=0), steps.places_N.device)
        before = {name: value.repeat_interleave(2, dim=0) for name, value in before.items()}
        return self._paired(self._decoder.begin(self._paired_cue(position), twice, before))

    def advance(self, previous_R: Tensor, state: State) -> tuple[Tensor, State]:
        pairs = {
            name.removeprefix(_PAIR): value.flatten(0, 1)
            for name, value in state.items()
            if name.startswith(_PAIR)
        }
        logits, pairs = self._decoder.advance(previous_R.repeat_interleave(2), pairs)
        return logits.unflatten(0, (-1, 2)), self._paired(pairs)

    def _paired(self, state: State) -> State:
        """Only the reading with the photo is carried on to the next step."""
        pairs = {_PAIR + name: value.unflatten(0, (-1, 2)) for name, value in state.items()}
        return pairs | {name: state[name][::2] for name in self.carried}
