"""A model with a way to decode: from a batch to its texts, for scoring and for `generate` alike."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from stepweave.corpus.limits import STEP_WORDS, STEPS
from stepweave.corpus.tokenizers import tokenizer_for
from stepweave.evaluation.predictions import Prediction
from stepweave.features.rows import Row
from stepweave.settings.defaults import chooses, has_tower, samples
from stepweave.settings.schema import Settings
from stepweave.settings.values import AUTO
from stepweave.training.bundle import ModelBundle
from stepweave.training.quoting import Text, joined, quote_step
from stepweave.training.trial import SearchFit
from stepweave_models.batch import Batch
from stepweave_models.choosing import Chooser
from stepweave_models.generators.footprint import free_memory
from stepweave_models.model import Generated
from stepweave_models.photo_words import PhotoWords
from stepweave_models.search_options import Guide, SearchOptions

BATCH_SIZE = 32
_SAMPLES_AT_ONCE = {"cpu": 128, "cuda": 2048}  # for each position of a batch
_WRITING_BYTES = {
    "cpu": 2**32,
    "cuda": 2**34,
}  # at most. Of a GPU, no more than half of what is free is taken.


@dataclass(frozen=True)
class Writer:
    bundle: ModelBundle
    settings: Settings
    fit: SearchFit = field(default_factory=SearchFit)
    reranker: PhotoWords | None = None  # for `decoding=rerank`, on the model's device

    @property
    def search(self) -> SearchOptions:
        settings, drawn = self.settings, 0
        if samples(settings):
            drawn = (settings.samples or 1) if chooses(settings) else 1
        fitted = 0 if drawn else self.fit.min_words  # samples do not favour short texts
        min_words = fitted if settings.min_words == AUTO else int(settings.min_words or 0)
        return SearchOptions(
            beam=settings.beam or Settings.beam or 1,
            max_words=min(self.bundle.max_words, max(STEP_WORDS, min_words)),
            length_penalty=settings.length_penalty or 0,
            no_repeat=self.fit.no_repeat if settings.no_repeat == AUTO else int(settings.no_repeat or 0),
            min_words=min_words,
            photo_guidance=settings.photo_guidance or 0,
            samples=drawn,
            top_p=settings.top_p or 1,
            seed=settings.seed,
        )

    @property
    def procedures_at_once(self) -> int:
        """For a vision-language model, as many as leave room for their key-value cache."""
        search, device, count = self.search, self.bundle.device.type, BATCH_SIZE
        if search.samples:
            count = min(count, _SAMPLES_AT_ONCE[device] // search.samples)
        if has_tower(self.settings):
            decoder: Any = self.bundle.model.generator and self.bundle.model.generator.decoder
            rows = (search.samples or search.beam) * (2 if search.photo_guidance else 1)
            each = (
                rows
                * (decoder.longest_prompt(STEPS) + search.max_words)
                * decoder.model.footprint.per_written
            )
            free = free_memory(decoder.model.whole.device) or math.inf
            count = min(count, int(min(_WRITING_BYTES[device], free / 2) // each))
        return max(1, count)

    def ids(
        self, batch: Batch, guides: dict[int, Guide] | None = None, chooser: Chooser | None = None
    ) -> list[Generated]:
        is_fitted = self.settings.decoding == self.fit.decoding and self.settings.min_words in (AUTO, None)
        chooser = chooser or Chooser(self.fit.word_cost if is_fitted else 0)
        model = self.bundle.model.eval()
        return model.generate(batch.to(self.bundle.device), self.search, guides, chooser, self.reranker)

    def write(
        self, rows: Sequence[Row], batch: Batch, guides: dict[int, Guide] | None = None
    ) -> list[Prediction]:
        return [
            self.as_prediction(*pair, guides or ())
            for pair in zip(rows, self.ids(batch, guides), strict=True)
        ]

    def as_prediction(self, row: Row, output: Generated, guided: Collection[int] = ()) -> Prediction:
        """The steps at the `guided` positions hold the user's words, and so are never replaced by quotes."""
        vocabulary, settings = self.bundle.vocabulary, self.settings

        def text(ids: list[int]) -> str:
            return vocabulary.tokenizer_for(row["language"]).join(vocabulary.decode(ids, row["unseen"]))

        steps = list(map(text, output.steps or ()))
        if settings.quote and output.drafts:
            split, said = tokenizer_for(settings.tokenizer, row["language"]).split, set[str]()
            for at in [at for at in range(len(steps)) if at not in guided]:
                drafts = [Text(text(ids), likeness) for ids, likeness in output.drafts[at]]
                said.update(sentences := quote_step([Text(steps[at]), *drafts], split, said))
                steps[at] = joined(sentences) or steps[at]
        tree = {"materials": output.material_parents, "steps": output.step_parents}
        return Prediction(row["id"], tuple(steps) or None, tree if output.step_parents else None)
