"""The validation figures of one epoch. Nothing else ever steers training."""

import torch

from stepweave.errors import JobError
from stepweave.evaluation.scoring import score_predictions
from stepweave.features.collate import Collator
from stepweave.settings.defaults import writes_text
from stepweave.training import team
from stepweave.training.feed import Share
from stepweave.training.predicting import predict
from stepweave.training.trial import Trial
from stepweave.training.writer import Writer

_BATCH_SIZE = 32


def validate(trial: Trial, writer: Writer, collator: Collator, share: Share) -> dict[str, float]:
    figures = {"val/loss": _loss(writer, collator, share, "text" if writes_text(trial.settings) else "tree")}
    if trial.settings.select != "loss":
        figures[trial.objective] = _selected_score(trial, writer, share)
    return figures


@torch.no_grad()
def _loss(writer: Writer, collator: Collator, share: Share, name: str) -> float:
    """Per token, or per link, with no photo hidden."""
    writer.model.eval()
    sums = torch.zeros(2, dtype=torch.float64, device=writer.device)
    for rows in share.in_order(_BATCH_SIZE):
        loss = writer.model(collator.with_targets(rows).to(writer.device))[name]
        sums += torch.stack([loss.total.double(), loss.count.double()])
    total, count = team.total(sums).tolist()
    if not count:
        raise JobError("no validation procedure has a link to predict. Give one with several steps a tree.")
    return float(total / count)


def _selected_score(trial: Trial, writer: Writer, share: Share) -> float:
    metric = trial.settings.select
    predictions = predict(writer, share, trial.settings)
    options = trial.score_options("val", (metric,))
    scores = team.on_leader(
        lambda: score_predictions(predictions, trial.truths("val"), options, trial.prepared.pantry())
    )
    if metric not in scores.values:
        raise JobError(
            f"select is {metric}, which cannot be computed: {scores.absent.get(metric, 'it does not apply')}"
        )
    return scores.values[metric]
