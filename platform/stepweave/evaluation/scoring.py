"""Scores a model's predictions against a corpus's procedures."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata

from stepweave.corpus.languages import by_script, language_code
from stepweave.corpus.records import UNSTATED, Procedure
from stepweave.corpus.tokenizers import KEYED_VERSIONS, LIBRARIES
from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.evaluation.coverage import measure_coverage
from stepweave.evaluation.entities.crf import load_tagger
from stepweave.evaluation.formulas import RANKS
from stepweave.evaluation.meteor_jar import SCALES
from stepweave.evaluation.own_metrics import measure_own, own_metrics
from stepweave.evaluation.predictions import Prediction
from stepweave.evaluation.ranks import Embeddings, Item, Photo, measure_ranks
from stepweave.evaluation.scores import Measure, Scores, known_metrics
from stepweave.evaluation.text_metrics import OPTIONAL, Target, expect_references, measure_texts
from stepweave.evaluation.trees import measure_trees
from stepweave.storage import Location


@dataclass(frozen=True)
class ScoreOptions:
    tokenizer: str = "auto"
    score_by: str = "procedure"  # or "group": one text per group, against all the group's texts
    tagger: str | None = None  # the path of a trained entity tagger
    trees: frozenset[str | None] | None = None  # the kinds of tree that count as truth; None for all
    metrics: tuple[str, ...] | None = None  # None for all but the ranks, which need a model
    plugins: tuple[Location, ...] = ()
    embeddings: tuple[tuple[str, Embeddings], ...] = ()  # for each wanted rank

    def __post_init__(self) -> None:
        self.wanted()

    def wanted(self) -> tuple[str, ...]:
        own = own_metrics(self.plugins)
        known = known_metrics(self.metrics, own)
        return known if self.metrics else tuple(each for each in known if each in own or each not in RANKS)


def score_predictions(
    predictions: Sequence[Prediction],
    procedures: Sequence[Procedure],
    options: ScoreOptions,
    known_materials: Collection[str] = (),
    photos: Mapping[str, Sequence[Photo | None]] | None = None,
    parts: Sequence[Scores] = (),
) -> Scores:
    """Score whole procedures, however few of their steps were predicted.

    `known_materials` are those of other procedures, which a text may name by mistake. `photos` are by id.
    `parts` have scored the same texts fold by fold. A unit's METEOR depends on no other, so theirs stands.
    """
    predicted = _by_id(predictions, procedures)
    units = scored_units(procedures, options.score_by)
    members = list(units.values())

    metrics = options.wanted()
    measures: dict[str, Measure] = {}
    counts = {"procedures": len(procedures), "trees": 0}
    if options.score_by == "group":
        counts["groups"] = len(units)
    if any(prediction.steps for prediction in predictions):
        # A group's text is that of its first procedure, as in VIST's evaluation.
        firsts = [first for first, *_ in members]
        written = [predicted[first.id].steps or () for first in firsts]
        hypotheses, targets = list(map("\n".join, written)), _targets(members)
        shown = [(photos or {}).get(first.id, ()) for first in firsts]
        measures |= measure_own(hypotheses, targets, shown, options.plugins, metrics, options.score_by)
        for metric, embeddings in options.embeddings:
            own = [rank_targets(metric, *each) for each in zip(firsts, shown, strict=True)]
            measures[metric] = measure_ranks(written, own, embeddings, options.score_by)
        if any(metric.startswith("materials_") for metric in metrics):
            measures |= measure_coverage(hypotheses, targets, known_materials, options.score_by)
        joined = Scores.joined(parts) if parts else None
        measures |= measure_texts(
            hypotheses,
            targets,
            set(metrics) - measures.keys(),
            unit=options.score_by,
            tokenizer=options.tokenizer,
            tagger=options.tagger,
            known=joined.statistics if joined and joined.units == tuple(units) else None,
        )
    if any(prediction.tree for prediction in predictions):
        tree_measures, counts["trees"] = _tree_measures(predicted, members, options)
        measures |= tree_measures
    return Scores.of(measures, metrics, units, counts, [first.joined or first.group for first, *_ in members])


def expect_procedures(procedures: Sequence[Procedure], options: ScoreOptions) -> None:
    """Tells METEOR which references are to come."""
    if SCALES.keys() & options.wanted():
        expect_references(_targets([[each] for each in procedures]), options.tokenizer)


def scored_units(procedures: Sequence[Procedure], score_by: str) -> dict[str, list[Procedure]]:
    """What gets one text, by name."""
    units: dict[str, list[Procedure]] = {}
    for procedure in procedures:
        name = procedure.id
        if score_by == "group":  # a group may be called what another procedure is
            name = f"group {procedure.group}" if procedure.group else f"procedure {name}"
        units.setdefault(name, []).append(procedure)
    return units


def rank_targets(metric: str, procedure: Procedure, photos: Sequence[Photo | None]) -> Sequence[Item | None]:
    """What each step's text has to pick out."""
    return photos if metric == "grounding" else [step.text.strip() for step in procedure.steps]


def languages_of(procedures: Sequence[Procedure]) -> list[str]:
    """As stated, or else as the script suggests."""
    guesses = by_script([_texts(procedure)[0] for procedure in procedures])
    return [
        language_code(each.language or "") or guess for each, guess in zip(procedures, guesses, strict=True)
    ]


def unavailable(options: ScoreOptions) -> dict[str, str]:
    """The wanted metrics that this machine cannot compute, each with the way out."""
    reasons = {metric: OPTIONAL[metric]() for metric in options.wanted() if metric in OPTIONAL}
    return {metric: reason for metric, reason in reasons.items() if reason}


_version = cache(metadata.version)  # each call parses the library's whole description


def fingerprint(options: ScoreOptions, languages: Collection[str | None] = (None,)) -> str:
    """Changes with everything but the code and the texts that stored scores depend on.

    Those include what this machine cannot compute, and the library versions that their signatures print:
    scores with different signatures are never compared. A text of unstated language may be in any.
    """
    used = {options.tokenizer, *(language_code(each or "") for each in languages)}
    unused = [] if None in languages else [LIBRARIES[name] for name in ("ja", "zh") if name not in used]
    versions = dict(KEYED_VERSIONS)
    for library in set(versions).difference(*unused):
        with suppress(metadata.PackageNotFoundError):
            versions[library] = _version(library)
    return _fingerprint(options, unavailable(options), versions)


def selection_fingerprint(options: ScoreOptions) -> str:
    """Of the score that picks an epoch. It is the same whatever is installed."""
    return _fingerprint(options, (), KEYED_VERSIONS)


def _fingerprint(options: ScoreOptions, absent: Collection[str], versions: Mapping[str, str]) -> str:
    return digest(
        options.tokenizer,
        options.score_by,
        options.tagger and load_tagger(options.tagger).digest,
        None if options.trees is None else sorted(map(repr, options.trees)),
        options.wanted(),
        sorted(absent),
        list(versions.values()),
        {name: code for name, code in own_metrics(options.plugins).items() if name in options.wanted()},
        *(embeddings.signature for _, embeddings in options.embeddings),
    )


def _by_id(predictions: Sequence[Prediction], procedures: Sequence[Procedure]) -> dict[str, Prediction]:
    if not procedures:
        raise InputError("There are no procedures to score. Give the split at least one.")
    given = Counter(prediction.id for prediction in predictions)
    known = {procedure.id for procedure in procedures}
    faults = {
        "no prediction": known - given.keys(),
        "several predictions": {name for name, times in given.items() if times > 1},
        "a prediction but no procedure": given.keys() - known,
    }
    for fault, names in faults.items():
        if names:
            raise InputError(
                f"Predictions must cover each procedure exactly once, but {len(names)} of the ids have "
                f"{fault}, such as {min(names)!r}. Predict and score on the same split of the same corpus."
            )
    return {prediction.id: prediction for prediction in predictions}


def _targets(members: Sequence[Sequence[Procedure]]) -> list[Target]:
    return [
        Target(
            tuple(text for procedure in unit for text in _texts(procedure)),
            language,
            tuple(material for procedure in unit for material in procedure.materials),
        )
        for unit, language in zip(members, languages_of([first for first, *_ in members]), strict=True)
    ]


def _texts(procedure: Procedure) -> tuple[str, ...]:
    return "\n".join(step.text for step in procedure.steps), *procedure.references


def _tree_measures(
    predicted: Mapping[str, Prediction], members: Sequence[Sequence[Procedure]], options: ScoreOptions
) -> tuple[dict[str, Measure], int]:
    """The measures, and the number of true trees that they rest on."""
    truths = {
        procedure.id: procedure.tree
        for unit in members
        for procedure in unit
        if procedure.tree and (options.trees is None or procedure.tree.by in options.trees)
    }
    guesses = {name: prediction.tree or {} for name, prediction in predicted.items()}
    pairs = [[(truths[each.id], guesses[each.id]) for each in unit if each.id in truths] for unit in members]
    kinds = ",".join(sorted({tree.by or UNSTATED for tree in truths.values()}))
    content = digest(sorted((name, tree.materials, tree.steps) for name, tree in truths.items()))
    with_materials = any(guess.get("materials") is not None for guess in guesses.values())
    return measure_trees(pairs, with_materials, f"unit:{options.score_by}|trees:{kinds}@{content[:8]}"), len(
        truths
    )
