"""Scores what trials, floors and other systems wrote. Each score is filed by content, and so computed once.

Whatever takes several outputs or trials takes one for each fold, and pools them.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from stepweave.cluster.connection import Cluster
from stepweave.digests import digest
from stepweave.evaluation.constant_text import AIMS
from stepweave.evaluation.main_scores import WITHOUT_PHOTOS
from stepweave.evaluation.predictions import Prediction, read_predictions
from stepweave.evaluation.ranks import Item
from stepweave.evaluation.scores import Scores
from stepweave.evaluation.scoring import expect_procedures, languages_of, rank_targets, score_predictions
from stepweave.features.embeddings import StoredEmbeddings
from stepweave.features.floor_texts import constant_texts, read_floor_texts, texts_without_photos
from stepweave.features.prepare import embed
from stepweave.garbage import collect_seldom
from stepweave.progress import Progress
from stepweave.reports.floors import Floors
from stepweave.settings.defaults import reads_titles
from stepweave.storage import Location
from stepweave.storage.integrity import is_whole, read_checked_json, write_checked_json
from stepweave.training.trial import Trial, View
from stepweave.training.trial_keys import scoring_key

Metrics = tuple[str, ...] | None
Reads = Sequence[str]  # what a system reads besides the photos: the title, the materials, both or neither


@dataclass(frozen=True)
class Output:
    """Predictions for a split. The trial says which corpus that is, and how it is scored."""

    trial: Trial
    split: str
    predictions: Sequence[Prediction]

    @staticmethod
    def of(trial: Trial, view: View) -> "Output":
        return Output(trial, view.split, read_predictions(trial.predictions(view)))


class Scorer:
    """Runs as a Ray actor that outlives trials, because METEOR's Java takes seconds to start."""

    def __init__(self) -> None:
        collect_seldom()

    def score(self, trial: Trial) -> dict[str, Scores]:
        score_floors([trial], trial.views)
        return {view.name: score(Output.of(trial, view)) for view in trial.views}

    def score_floors(self, folds: Sequence[Trial]) -> None:
        for trial in folds:
            expect_procedures(trial.truths("val") + trial.truths("test"), trial.score_options("test"))
        score_floors(folds[:1], folds[0].views)


def is_scored(trial: Trial) -> bool:
    return all(is_whole(_file([Output.of(trial, view)], None)) for view in trial.views)


def score(*folds: Output, metrics: Metrics = None) -> Scores:
    """It has `meaning` and `grounding` once `store_ranks` has stored them."""
    return _with_ranks(_stored(folds, metrics), folds)


def reads_of(trials: Iterable[Trial]) -> Reads:
    """What any of them reads."""
    settings = [trial.settings for trial in trials]
    reads = {"title": map(reads_titles, settings), "materials": (each.use_materials for each in settings)}
    return [name for name, flags in reads.items() if any(flags)]


def score_floors(trials: Sequence[Trial], views: Sequence[View], reads: Reads | None = None) -> Floors:
    """The floors work under the trial's own limits: as many steps, and the same photo hidden.

    `reads` are another system's, whose trials only stand for the corpus.
    """
    floors: Floors = {}
    blind = _score_without_photos(trials, reads_of(trials) if reads is None else reads)
    for view in _with_floors(views):
        by_fold = [floor_outputs(trial, view) for trial in trials]
        scores = {name: score(*(outputs[name] for outputs in by_fold)) for name in by_fold[0]}
        for aim, metrics in AIMS.items():
            aimed = _stored([_constant(trial, view.split, aim) for trial in trials], metrics)
            scores["constant_text"] = scores["constant_text"].without(metrics).with_those_of(aimed)
        scores[WITHOUT_PHOTOS] = blind
        if any(trial.tree_kinds[view.split] for trial in trials):
            scores["chain"] = score(*(chain_floor(outputs["random_text"]) for outputs in by_fold))
        for name, each in scores.items():
            floors.setdefault(name, {})[view.name] = each
    return floors


def score_references(trials: Sequence[Trial]) -> Scores:
    """What the test split's own texts get, on the scores that do not compare a text with them."""
    folds = list(map(references, trials))
    return _with_ranks(score_repeats_and_length(folds), folds).only(("length", "repetition", "grounding"))


def score_repeats_and_length(folds: Sequence[Output]) -> Scores:
    return _stored(folds, ("length", "repetition"))


def references(trial: Trial) -> Output:
    texts = [Prediction(each.id, tuple(step.text for step in each.steps)) for each in trial.truths("test")]
    return Output(trial, "test", texts)


def beside(trial: Trial, reads: Reads) -> Iterator[Output]:
    """The texts whose scores stand beside the trial's."""
    for view in _with_floors(trial.views):
        yield from floor_outputs(trial, view).values()
    yield without_photos(trial, reads)["meaning"]
    yield references(trial)


def store_ranks(outputs: Iterable[Output], cluster: Cluster, progress: Progress, use_gpus: bool) -> None:
    """Scores them on `meaning` and `grounding`, where their trials want those. Each text is embedded once."""
    due: dict[StoredEmbeddings, list[Output]] = {}
    for output in outputs:
        for embeddings in output.trial.embeddings:
            if not is_whole(_file([output], (embeddings.model.metric,))):
                due.setdefault(embeddings, []).append(output)
    for embeddings, unscored in due.items():
        metric = embeddings.model.metric
        items = chain.from_iterable(items_to_embed(output, metric) for output in unscored)
        embed(embeddings, items, cluster, progress, use_gpus)
        progress.begin(f"Scoring {metric}")
        for done, output in enumerate(unscored, start=1):
            _stored([output], (metric,))
            progress.update(done / len(unscored))


def items_to_embed(output: Output, metric: str) -> Iterator[Item]:
    photos = output.trial.photos(output.split)
    for procedure in output.trial.truths(output.split):
        yield from filter(None, rank_targets(metric, procedure, photos[procedure.id]))
    yield from filter(None, (text.strip() for each in output.predictions for text in each.steps or ()))


def _with_floors(views: Sequence[View]) -> list[View]:
    return [view for view in views if view.split == "test" and not view.swapped]


def _with_ranks(scores: Scores, folds: Sequence[Output]) -> Scores:
    """A step is ranked within its fold. Across folds, even a constant text would tell which fold it is in."""
    for metrics in ((each.model.metric,) for each in folds[0].trial.embeddings):
        if all(is_whole(_file([fold], metrics)) for fold in folds):
            parts = [_stored([fold], metrics) for fold in folds]
            scores = scores.with_those_of(Scores.joined(parts) if parts[1:] else parts[0])
    return scores


def floor_outputs(trial: Trial, view: View) -> dict[str, Output]:
    floors: dict[str, list[Prediction]] = {"random_text": [], "nearest_photo": []}
    for name, texts in read_floor_texts(trial.prepared, view.split).items():
        random = texts["random_text"][: trial.settings.max_steps]
        nearest = [
            random[at] if at == view.hidden else texts["nearest_photo"][at] for at in range(len(random))
        ]
        floors["random_text"].append(Prediction(name, tuple(random)))
        floors["nearest_photo"].append(Prediction(name, tuple(nearest)))
    outputs = {name: Output(trial, view.split, predictions) for name, predictions in floors.items()}
    return outputs | {"constant_text": _constant(trial, view.split, "bleu")}


def without_photos(trial: Trial, reads: Reads) -> dict[str, Output]:
    """That floor's texts for the test split, by what they aim at."""
    by_aim: dict[str, list[Prediction]] = {}
    for name, texts in texts_without_photos(trial.prepared, trial.settings.max_steps, reads).items():
        for aim, steps in texts.items():
            by_aim.setdefault(aim, []).append(Prediction(name, tuple(steps)))
    return {aim: Output(trial, "test", predictions) for aim, predictions in by_aim.items()}


def _score_without_photos(trials: Sequence[Trial], reads: Reads) -> Scores:
    """Its text for `meaning` names the materials, so it also takes the scores that look for those."""
    by_fold = [without_photos(trial, reads) for trial in trials]
    for_bleu, for_cider, for_meaning = (
        [each[aim] for each in by_fold] for aim in ("bleu", "cider", "meaning")
    )
    scores = _stored(for_bleu, None).without(["cider", *AIMS["ingredients"]])
    scores = scores.with_those_of(_stored(for_cider, ("cider",)))
    return _with_ranks(scores.with_those_of(_stored(for_meaning, AIMS["ingredients"])), for_meaning)


def _constant(trial: Trial, split: str, aim: str) -> Output:
    """A language that training lacks gets the paragraph of its commonest one."""
    limit, procedures = trial.settings.max_steps, trial.truths(split)
    paragraphs = constant_texts(trial.prepared, limit)
    texts = [paragraphs.get(each, next(iter(paragraphs.values())))[aim] for each in languages_of(procedures)]
    pairs = zip(procedures, texts, strict=True)
    return Output(
        trial, split, [Prediction(each.id, (text,) * len(each.steps[:limit])) for each, text in pairs]
    )


def chain_floor(written: Output) -> Output:
    """Each of the steps that were written feeds the next."""
    trees = [
        Prediction(each.id, None, {"materials": None, "steps": [*range(1, len(each.steps or ())), None]})
        for each in written.predictions
    ]
    return replace(written, predictions=trees)


def _file(folds: Sequence[Output], metrics: Metrics) -> Location:
    """Only the default scores read the trees."""
    predictions = (each for fold in folds for each in fold.predictions)
    content = sorted((each.id, each.steps, None if metrics else each.tree) for each in predictions)
    keys = [scoring_key(fold.trial, fold.split, metrics) for fold in folds]
    return folds[0].trial.prepared.workspace.scores(digest(content, *keys))


def _stored(folds: Sequence[Output], metrics: Metrics) -> Scores:
    if not is_whole(file := _file(folds, metrics)):
        trials, split = [fold.trial for fold in folds], folds[0].split
        each_fold = [trial.score_options(split, metrics) for trial in trials]
        scores = score_predictions(
            [prediction for fold in folds for prediction in fold.predictions],
            [procedure for trial in trials for procedure in trial.truths(split)],
            replace(each_fold[0], trees=frozenset(kind for each in each_fold for kind in each.trees or ())),
            list(dict.fromkeys(name for trial in trials for name in trial.prepared.known_materials())),
            {name: photos for trial in trials for name, photos in trial.photos(split).items()},
            [_stored([fold], metrics) for fold in folds if folds[1:] and metrics is None],
        )
        if scores.is_provisional:
            return scores
        write_checked_json(file, scores.to_json())
    return Scores.from_json(read_checked_json(file))
