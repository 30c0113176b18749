"""The models as research code usually writes them. They read our models' weights, so results must agree.

Only the parts named here are plain. The photo encoders, link predictor and VAEs are ours on both sides.
"""

import torch
import torch.nn.functional as F
from torch import nn

from stepweave_models.batch import BOS, EOS, NO_PARENT, PAD
from stepweave_models.layers import standardise


class Cell:
    """One word: the cell on [word; context], then the output layer."""

    def __init__(self, decoder):
        self.decoder, self.is_lstm = decoder, isinstance(decoder.rnn, nn.LSTM)
        self.joined = torch.cat([decoder.word_in.weight, decoder.context_in.weight], dim=1)

    def __call__(self, words, context, state):
        decoder = self.decoder
        inputs = F.linear(
            torch.cat([decoder.embedding(words), context], 1), self.joined, decoder.context_in.bias
        )
        state = (torch.lstm_cell if self.is_lstm else torch.gru_cell)(
            inputs, state, *decoder.rnn.all_weights[0]
        )
        return decoder.output(decoder.dropout(decoder.readout(state[0] if self.is_lstm else state))), state


def _text_loss(logits, words):
    return F.cross_entropy(logits, words, ignore_index=PAD, reduction="sum")


def xe_loss(model, batch):
    """Every step is padded to the batch's longest."""
    cue, cell = model.generator(standardise(batch.photos_BSF), batch), Cell(model.generator.decoder)
    context, state, words = (each.flatten(0, 1) for each in (cue.context_BSC, cue.start_BSH, batch.words_BSL))
    previous, total = torch.full_like(words[:, 0], BOS), 0
    for target in words.unbind(1):
        logits, state = cell(previous, context, state)
        previous, total = target, total + _text_loss(logits, target)
    return total / (words != PAD).sum()


def glac_full_losses(model, batch, tau):
    """Each loss per item. The steps take turns, and each is padded to the longest at its position."""
    photos = standardise(batch.photos_BSF)
    links = model.links(photos, standardise(model.materials(batch.materials_BMT)), batch)
    trees = _tree_states(model.tree_lstm, links, links.sample(tau), batch)
    cue, cell = model.generator(torch.cat([photos, trees], dim=-1), batch), Cell(model.generator.decoder)

    state = (photos.new_zeros(len(photos), model.generator.hidden),) * 2
    total, texts = 0, []
    for context, words in zip(cue.context_BSC.unbind(1), batch.words_BSL.unbind(1), strict=True):
        lengths = (words != PAD).sum(1)
        previous, written = torch.full_like(words[:, 0], BOS), []
        for target in words[:, : lengths.max()].unbind(1):
            logits, moved = cell(previous, context, state)
            state = tuple(
                torch.where((target != PAD)[:, None], *pair) for pair in zip(moved, state, strict=True)
            )
            previous, total = target, total + _text_loss(logits, target)
            written.append(F.gumbel_softmax(logits, tau, hard=True) if tau else _one_hot(logits))
        texts.append(_read(model.reprediction, torch.stack(written), lengths))

    texts, true = torch.stack(texts, dim=1), links.true_parents(batch)
    others = {
        "tree": links.loss(true),
        "t2i": model.tree2image(trees, photos, batch),
        "tc": links.towards(texts).loss(torch.where(true == NO_PARENT, links.best_parents(), true)),
        "s2i": model.reprediction.step2image(texts, photos, batch),
    }
    per_item = {name: loss.total / loss.count.clamp(min=1) for name, loss in others.items()}
    return per_item | {"text": total / (batch.words_BSL != PAD).sum()}


def _one_hot(logits):
    return F.one_hot(logits.argmax(-1), logits.shape[-1]).float()


def _read(reprediction, written, lengths):
    """The mean state of a biLSTM over padded words. For the way back, each text is turned around."""
    words, times = written @ reprediction.embedding.weight, torch.arange(len(written), device=written.device)
    turned = words.gather(0, (lengths - 1 - times[:, None]).clamp(min=0)[..., None].expand_as(words))
    reader = reprediction.reader
    states = torch.cat([reader.forwards[0](words)[0], reader.backwards[0](turned)[0]], dim=-1)
    return (states * (times[:, None] < lengths)[..., None]).sum(0) / lengths.clamp(min=1)[:, None]


def _tree_states(lstm, links, sampled, batch):
    """One node at a time. A child is multiplied by its link, so that the gradient reaches the link."""
    rows = []
    for materials, steps, weights, count in zip(
        links.materials_BMD, links.steps_BSD, sampled, batch.step_mask_BS.sum(1).tolist(), strict=True
    ):
        nodes = [lstm.leaf(material).chunk(2) for material in materials]
        for step in range(count):
            children = [(weights[n, step], *nodes[n]) for n in weights[:, step].nonzero()[:, 0].tolist()]
            summed = sum((link * h for link, h, _ in children), steps.new_zeros(lstm.hidden))
            w_iou, w_f = lstm.from_step(steps[step]).split([3 * lstm.hidden, lstm.hidden])
            i, o, u = (w_iou + lstm.from_children(summed)).chunk(3)
            c = i.sigmoid() * u.tanh() + sum(
                link * (w_f + lstm.forget(h)).sigmoid() * c for link, h, c in children
            )
            nodes.append((o.sigmoid() * c.tanh(), c))
        rows.append(torch.stack([h for h, _ in nodes[len(materials) :]]))
    return nn.utils.rnn.pad_sequence(rows, batch_first=True)


@torch.no_grad()
def xe_beam_search(model, batch, beam, max_words):
    """For one procedure, a step at a time, with the beams as a batch. It stops as early as ours does."""
    cue, cell = model.generator(standardise(batch.photos_BSF), batch), Cell(model.generator.decoder)
    steps = []
    for context, start in zip(cue.context_BSC[0], cue.start_BSH[0], strict=True):
        live, state, best = [(0.0, [BOS])], start[None], (-torch.inf, [])
        while live:
            previous = torch.tensor([words[-1] for _, words in live], device=state.device)
            logits, state = cell(previous, context.expand(len(live), -1), state)
            scores, length = logits.log_softmax(-1), len(live[0][1]) - 1
            scores[:, : EOS + (length == 0)] = -torch.inf
            if length == max_words:
                scores[:, EOS + 1 :] = -torch.inf
            top = (scores + scores.new_tensor([score for score, _ in live])[:, None]).flatten().topk(beam)
            picks = [
                (s, *divmod(at, scores.shape[1]))
                for s, at in zip(*(each.tolist() for each in top), strict=True)
            ]
            best = max(
                [best, *((score, live[parent][1][1:]) for score, parent, word in picks if word == EOS)]
            )
            picks = [pick for pick in picks if pick[0] > best[0]]
            live = [(score, [*live[parent][1], word]) for score, parent, word in picks]
            state = state[[parent for _, parent, _ in picks]]
        steps.append(best[1])
    return steps
