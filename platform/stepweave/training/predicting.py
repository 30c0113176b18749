"""Has a model write a split. Each worker does its own share, and all get the whole."""

from collections.abc import Collection

from stepweave.corpus.tokenizers import tokenizer_for
from stepweave.evaluation.predictions import Prediction
from stepweave.features.collate import Collator
from stepweave.features.shards import Row
from stepweave.settings.schema import Settings
from stepweave.training import team
from stepweave.training.feed import Share
from stepweave.training.quoting import Text, joined, quote_step
from stepweave.training.writer import Writer
from stepweave_models.infill import hide_step
from stepweave_models.model import Generated
from stepweave_models.search import Search

BATCH_SIZE = 32


def predict(writer: Writer, share: Share, settings: Settings, hidden: int | None = None) -> list[Prediction]:
    """With `hidden`, only for the procedures that have a step at that position."""
    writer.model.eval()
    collator = Collator(writer.vocabulary.size, settings.max_steps)
    predictions = []
    for rows in share.in_order(BATCH_SIZE):
        if hidden is not None and not (rows := [row for row in rows if len(row["has_photo"]) > hidden]):
            continue
        batch = collator.inputs(rows) if hidden is None else hide_step(collator.inputs(rows), hidden)
        outputs = writer.model.generate(batch.to(writer.device), search_for(writer, settings))
        predictions += [as_prediction(writer, settings, *pair) for pair in zip(rows, outputs, strict=True)]
    return [prediction for each in team.gather(predictions) for prediction in each]


def search_for(writer: Writer, settings: Settings) -> Search:
    return Search(
        settings.beam or 1,
        writer.max_words,
        settings.length_penalty or 0,
        settings.no_repeat or 0,
        settings.min_words or 0,
    )


def as_prediction(
    writer: Writer, settings: Settings, row: Row, output: Generated, guided: Collection[int] = ()
) -> Prediction:
    """The steps at the `guided` positions hold the user's words, and so are never replaced by quotes."""
    vocabulary = writer.vocabulary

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
