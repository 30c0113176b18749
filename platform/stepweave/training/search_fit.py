"""Fits a model's search, so that its texts are about as long as people's and do not loop.

Likelihood favours short texts, and a model that is made to go on may repeat itself. How much of either it
does shows only when it writes, so it first writes a part of the validation split.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from stepweave.digests import digest
from stepweave.features.collate import Collator
from stepweave.features.rows import Row
from stepweave.features.shards import Prepared
from stepweave.settings.defaults import chooses, language_model, retrieves
from stepweave.settings.schema import Settings
from stepweave.settings.values import AUTO
from stepweave.storage.integrity import read_checked_table
from stepweave.training.trial import SearchFit
from stepweave.training.writer import Writer
from stepweave_models.choosing import Chooser

_STEPS, _STEPS_OF_A_LANGUAGE_MODEL = 256, 64  # about as many are written
_LEEWAY = 0.05  # of the length
_LOOPING = 0.03  # the share of trigrams that may repeat within their step, beyond the references' share
_BANS = (0, 4, 3)  # values of `no_repeat`, from the mildest

Texts = list[list[int]]


def fit_search(writer: Writer, prepared: Prepared) -> SearchFit:
    """The beam search is fitted under any `decoding`, for a step with given words always uses it."""
    settings = writer.settings
    rows = _sample(prepared, settings)
    references = [step for row in rows for step in row["words"][: settings.max_steps]]
    # A validation split of a few groups may be far from the usual length, so it moves that only a little.
    usual = prepared.manifest()["words"] / prepared.snapshot.splits["train"].steps
    length = max(1, min(max(_length(references), (1 - _LEEWAY) * usual), (1 + _LEEWAY) * usual))
    fit = SearchFit()
    if AUTO in (settings.min_words, settings.no_repeat):
        fit = _fit_beam(writer, rows, length, _repeats(references) + _LOOPING)
    if retrieves(settings) or (chooses(settings) and settings.min_words == AUTO):
        _texts(replace(writer, fit=fit), rows, chooser := Chooser(offers=[]))
        fit = replace(fit, word_cost=chooser.cost_for(length), decoding=settings.decoding)
    return fit


def _fit_beam(writer: Writer, rows: Sequence[Row], length: float, most_repeats: float) -> SearchFit:
    """With the mildest ban under which the texts do not loop, up to the wanted length."""
    settings = replace(writer.settings, decoding="beam")
    bans = _BANS if settings.no_repeat == AUTO else _BANS[:1]
    for ban in bans:
        excesses: dict[int, float] = {}  # of the length, by `min_words`
        min_words: int | None = 0
        while min_words is not None:
            texts = _texts(replace(writer, settings=settings, fit=SearchFit(min_words, ban)), rows)
            if ban != bans[-1] and _repeats(texts) > most_repeats:
                break
            excesses[min_words] = _length(texts) / length - 1
            min_words = _next_guess(excesses, round(length)) if settings.min_words == AUTO else None
        else:
            break
    return SearchFit(min(excesses, key=lambda min_words: abs(excesses[min_words])), ban)


def _next_guess(excesses: Mapping[int, float], most: int) -> int | None:
    """By false position. A model whose texts are nearly long enough by themselves is left alone."""
    if excesses[0] > -2 * _LEEWAY or min(map(abs, excesses.values())) < _LEEWAY / 2:
        return None
    low = max(min_words for min_words, excess in excesses.items() if excess < 0)
    high = min((min_words for min_words in excesses if min_words > low), default=most + 1)
    # Texts go on to the end of their sentence, so at `most` they are somewhat too long.
    share = excesses[low] / (excesses[low] - excesses.get(high, 3 * _LEEWAY))
    return min(max(round(low + share * (high - low)), low + 1), high - 1) if high - low > 1 else None


def _sample(prepared: Prepared, settings: Settings) -> list[Row]:
    """From the middle shard, in an order that mixes its groups."""
    shards, rows = prepared.shards("val"), []
    room = _STEPS_OF_A_LANGUAGE_MODEL if language_model(settings) else _STEPS
    table = read_checked_table(shards[(len(shards) - 1) // 2])
    for _, at in sorted((digest(name), at) for at, name in enumerate(table["id"].to_pylist())):
        if room > 0:
            rows += table.slice(at, 1).to_pylist()
            room -= len(rows[-1]["words"][: settings.max_steps])
    return rows


def _texts(writer: Writer, rows: Sequence[Row], chooser: Chooser | None = None) -> Texts:
    collator = Collator(writer.bundle.vocabulary.size, writer.settings.max_steps)
    count = writer.procedures_at_once
    batches = (collator.inputs(rows[start : start + count]) for start in range(0, len(rows), count))
    return [
        step for batch in batches for each in writer.ids(batch, chooser=chooser) for step in each.steps or ()
    ]


def _length(texts: Texts) -> float:
    return fmean(map(len, texts))


def _repeats(texts: Texts) -> float:
    trigrams = [list(zip(text, text[1:], text[2:], strict=False)) for text in texts]
    return sum(len(each) - len(set(each)) for each in trigrams) / max(1, sum(map(len, trigrams)))
