"""The decoder of both papers: one recurrent layer, which reads its step's context at every word.

B procedures, S steps, L words of a step, R steps, words or hypotheses, N real words, V vocabulary,
E embedding width, H hidden width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stepweave_models.batch import BOS, UNK, Batch
from stepweave_models.copying import Pointer
from stepweave_models.generators.base import Plan
from stepweave_models.generators.decoder import Cue, Decoder, State
from stepweave_models.output import output_loss
from stepweave_models.ragged import Ragged
from stepweave_models.recurrent import Cell


class RecurrentDecoder(Decoder):
    """`readout` maps hidden states, and the cue's memory if there is one, to the output layer's input."""

    def __init__(
        self,
        cell: Cell,
        plan: Plan,
        context_width: int,
        hidden: int,
        *,
        readout: nn.Module | None = None,
        readout_width: int | None = None,
    ) -> None:
        super().__init__()
        width = plan.width
        self.embedding = nn.Embedding(plan.vocabulary_size, width)
        # W [word; context] in two parts, so that the context is projected once per step, not once per word.
        self.word_in: nn.Module = nn.Linear(width, width, bias=False)
        self.context_in = nn.Linear(context_width, width)
        self.rnn = cell(width, hidden)
        self.readout = readout or nn.Identity()
        self.dropout = nn.Dropout(plan.dropout)
        self.output = nn.Linear(readout_width or hidden, plan.vocabulary_size)
        self.pointer: Pointer | None = None
        self.carried = ("hidden", "cell") if cell is nn.LSTM else ("hidden",)

    def forward(self, cue: Cue, batch: Batch) -> Tensor:
        return self._logits(*self._read(cue, batch))

    def summed_cross_entropy(self, cue: Cue, batch: Batch, smoothing: float) -> Tensor:
        if self.pointer:
            return super().summed_cross_entropy(cue, batch, smoothing)
        return output_loss(self.output, self._features(*self._read(cue, batch)), batch.targets_N, smoothing)

    def begin(self, cue: Cue, steps: Ragged, before: State) -> State:
        given = self._given(cue, steps.places_N)
        zeros_RH = given["context"].new_zeros(len(steps.places_N), self.rnn.hidden_size)
        state = {name: before.get(name, zeros_RH) for name in self.carried}
        return state | given | ({} if cue.start_BSH is None else {"hidden": steps.take(cue.start_BSH)})

    def advance(self, previous_R: Tensor, state: State) -> tuple[Tensor, State]:
        inputs_RE, weights = self._inputs(previous_R, state), self.rnn.all_weights[0]
        if isinstance(self.rnn, nn.LSTM):
            hidden_RH, cell_RH = torch.lstm_cell(inputs_RE, (state["hidden"], state["cell"]), *weights)
            state = state | {"hidden": hidden_RH, "cell": cell_RH}
        else:
            state = state | {"hidden": torch.gru_cell(inputs_RE, state["hidden"], *weights)}
        return self._logits(state["hidden"], state), state

    @torch.no_grad()
    def start_from_counts(self, counts_V: Tensor) -> None:
        """Sets the output bias to each word's log frequency.

        Otherwise the hidden units learn the frequencies first, and saturate in doing so.
        """
        self.output.bias.copy_(((counts_V + 1) / (counts_V + 1).sum()).log())

    def _read(self, cue: Cue, batch: Batch) -> tuple[Tensor, State]:
        """The hidden state before each true word."""
        assert batch.words_BSL is not None
        previous_N = batch.words.take(F.pad(batch.words_BSL[..., :-1], (1, 0), value=BOS))
        given = self._given(cue, batch.words.sequences_N)
        inputs_NE = self._inputs(previous_N, given)
        if cue.start_BSH is None:  # cascading: a procedure's steps are one long sequence
            return batch.words.joined().packing.run(self.rnn, inputs_NE), given
        return batch.words.packing.run(self.rnn, inputs_NE, cue.start_BSH.flatten(0, 1)), given

    def _given(self, cue: Cue, steps_R: Tensor) -> State:
        """What stays the same throughout a step, for steps numbered through the batch."""
        given = {"context": self.context_in(cue.context_BSC).flatten(0, 1).index_select(0, steps_R)}
        if cue.memory_BSKJ is not None:
            given["memory"] = cue.memory_BSKJ.flatten(0, 1).index_select(0, steps_R)
        if cue.sources:
            procedures_R = steps_R // cue.context_BSC.shape[1]
            given["keys"] = cue.sources.keys_BPK.index_select(0, procedures_R)
            given["ids"] = cue.sources.ids_BP.index_select(0, procedures_R)
        return given

    def _inputs(self, previous_R: Tensor, given: State) -> Tensor:
        size = self.embedding.num_embeddings
        words_RE: Tensor = self.word_in(self.embedding(previous_R.masked_fill(previous_R >= size, UNK)))
        if self.pointer:  # a word that was copied is known by its place, so that a name can go on from there
            rows_R, places_R = torch.arange(len(previous_R), device=previous_R.device), previous_R - size
            words_RE = words_RE + given["keys"][rows_R, places_R.clamp(min=0)] * (places_R >= 0)[:, None]
        return words_RE + given["context"]

    def _features(self, hidden_RH: Tensor, given: State) -> Tensor:
        memory = [given["memory"]] if "memory" in given else []
        features: Tensor = self.dropout(self.readout(hidden_RH, *memory))
        return features

    def _generated(self, hidden_RH: Tensor, given: State) -> Tensor:
        """The logits of the vocabulary's words."""
        logits_RV: Tensor = self.output(self._features(hidden_RH, given))
        return logits_RV

    def _logits(self, hidden_RH: Tensor, given: State) -> Tensor:
        logits_RV = self._generated(hidden_RH, given)
        if self.pointer:
            logits_RV = self.pointer(logits_RV, hidden_RH, given["keys"], given["ids"])
        return logits_RV
