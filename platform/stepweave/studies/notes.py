"""The caveats that must travel with a job's numbers: on stderr, in the JSON, in MLflow and in the report."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest

from stepweave.corpus.limits import STEP_WORDS
from stepweave.corpus.records import RULES
from stepweave.digests import digest
from stepweave.features.floor_texts import BANK_SHARDS
from stepweave.features.snapshot import PART_SIZE
from stepweave.reports.labels import THIS_MODEL, listing, shorten
from stepweave.runs.records import TrialResult
from stepweave.settings.defaults import (
    about_length,
    departures,
    has_tree,
    retrieves,
    writes_text,
)
from stepweave.settings.schedules import hidden_by_epoch
from stepweave.settings.schema import describe
from stepweave.settings.values import DOMAIN
from stepweave.studies.asking import about_answers
from stepweave.studies.idle_keys import same_weights, unused_keys
from stepweave.studies.outputs import Output, reads_of, score_references, score_repeats_and_length
from stepweave.training.trial import TEST, Trial
from stepweave_models.config import TREE_VARIANTS

_SAMPLE = 160  # characters


def notes_before(trials: Sequence[Trial], given: Mapping[str, object] | None = None) -> list[str]:
    """What is known before anything trains. `given` are the settings that the job names."""
    notes = [
        *about_corpus(trials[0]),
        *_about_folds(trials),
        *(note for trial in trials for note in _about_trial(trial)),
        *(note for trial in trials for note in _about_lambdas(trial, given or {})),
    ]
    if unused := unused_keys(given or {}, trials):
        notes.append(f"This job ignores {', '.join(unused)}, which none of its trials has a use for.")
    return list(dict.fromkeys([*notes, *_about_inputs(trials)]))


def notes_after(results: Mapping[Trial, TrialResult]) -> list[str]:
    finished = {trial: result for trial, result in results.items() if result.finished}
    rows: dict[str, list[Trial]] = {}
    for trial in finished:
        name = (
            describe(trial.effective_params | {"seed": trial.settings.seed}) if trial.params else THIS_MODEL
        )
        if all(trial.fold != each.fold for each in rows.setdefault(name, [])):
            rows[name].append(trial)
    outputs = ((name, [Output.of(trial, TEST) for trial in trials]) for name, trials in rows.items())
    longest = {each.settings.min_words: each for each in finished if each.settings.min_words}
    cut = (about_length(each.settings, each.prepared.manifest()["max_words"]) for each in longest.values())
    return [
        *same_weights(finished),
        *still_improving(finished.values()),
        *chain(*cut),
        *about_answers(finished),
        *degenerate_texts(outputs),
        *_about_versions(finished.values()),
    ]


def still_improving(finished: Iterable[TrialResult]) -> Iterator[str]:
    """A lead over a setting that ran out of epochs may come from that alone."""
    kept_last: dict[str, list[bool]] = {}
    for trial in finished:
        if trial.epochs > 1:
            kept_last.setdefault(describe(trial.params), []).append(trial.kept_epoch == trial.epochs)
    names = [f"“{name}”" for name, trials in kept_last.items() if all(trials)]
    if names and not all(map(any, kept_last.values())):
        yield (
            f"Every trial of {listing(names)} was best in its last epoch, while other settings had stopped "
            "improving. With more epochs, the gap between them may change."
        )


def absences(results: Sequence[TrialResult]) -> list[str]:
    """Why scores are absent from the test split."""
    metrics: dict[str, dict[str, None]] = {}
    for result in results:
        for metric, reason in result.scores["test"].absent.items() if result.scores else ():
            metrics.setdefault(reason, {})[metric] = None
    return [f"No score for {', '.join(names)}: {reason}" for reason, names in metrics.items()]


def _about_folds(trials: Sequence[Trial]) -> Iterator[str]:
    splits = {trial.fold: trial.prepared.snapshot.splits for trial in trials if trial.fold is not None}
    sizes = [each["test"].size for each in splits.values()]
    is_by_domain = trials[0].prepared.snapshot.folds == DOMAIN
    if is_by_domain and any(sum(one.size for one in each.values()) < sum(sizes) for each in splits.values()):
        yield "Some groups span domains. While a group is tested, its other domains are left out of training."
    if sizes and max(sizes) > 2 * min(sizes):
        yield (
            f"The folds test from {min(sizes):,} to {max(sizes):,} procedures, as groups and domains stay "
            "whole."
        )


def about_corpus(trial: Trial) -> Iterator[str]:
    snapshot = trial.prepared.snapshot
    if snapshot.synthetic:
        yield "The corpus is synthetic. Scores on it do not show how a model does on real photos."
    yield from filter(None, [snapshot.summary().get("shared"), *snapshot.leaks])
    if len(snapshot.splits["train"].parts) > BANK_SHARDS:
        yield f"The text floors copy from about {BANK_SHARDS * PART_SIZE:,} training procedures, not all."
    if not snapshot.images and snapshot.feature_width is None:
        yield "No step has a photo or a vector, so the models write without seeing any."
    elif blind := [name for name, split in snapshot.splits.items() if split.without_photos == split.size]:
        yield f"No step in {' or '.join(blind)} has a photo, so there the models write without seeing any."


def _about_trial(trial: Trial) -> Iterator[str]:
    settings, splits = trial.settings, trial.prepared.snapshot.splits
    if limit := settings.max_steps:
        cut = {
            name: sum(n for steps, n in split.lengths.items() if steps > limit)
            for name, split in splits.items()
        }
        if any(cut.values()):
            counts = ", ".join(f"{cut[name]:,} of {split.size:,} {name}" for name, split in splits.items())
            if trial.fold is not None:  # one note for all folds
                counts = f"{sum(cut.values()):,} of {sum(split.size for split in splits.values()):,}"
            yield f"max_steps={limit} cuts {counts} procedures. References and true trees stay whole."
    if trial.prepared.has_long_steps and writes_text(settings):
        yield f"Over 1% of the training steps exceed {STEP_WORDS} words, the most that a model writes."
    if (hidden := hidden_by_epoch(settings)) and set(hidden) != set(map(int, settings.infill.split("-"))):
        yield f"In so few epochs, infill={settings.infill} comes to {'-'.join(map(str, hidden))}."
    if has_tree(settings) and not trial.tree_kinds["train"]:
        yield "No training procedure has a tree, so the tree is learned unsupervised."
    if trial.labels and RULES in (kinds := trial.tree_kinds["train"]):
        which = "Some" if kinds[1:] else "The"
        yield f"{which} training trees are derived from the text by rules, not drawn by people."
    if has_tree(settings) and RULES in (kinds := trial.tree_kinds["test"]):
        how = "partly against" if kinds[1:] else "against"
        yield f"Tree scores are {how} rule-derived trees, not a person's."
    if trial.server:
        yield (
            f"model=api sends the photos to {trial.server}. Nothing is trained, so all seeds are one trial. "
            "A served model may have seen a public corpus in its own training."
        )
    elif not settings.epochs and not retrieves(settings):
        yield (
            "With epochs=0 nothing is trained, so all seeds are one trial, and there is no tree or infilling."
        )
    if settings.quote:
        yield "With quote=true, most sentences are quoted from training steps, and not written by the model."
    if settings.use_materials and not splits["train"].with_materials:
        yield "No training procedure lists materials, so the models have none to read."
    if differences := departures(settings):
        yield f"Departures from preset={settings.preset}: {', '.join(differences)}."


def _about_lambdas(trial: Trial, given: Mapping[str, object]) -> Iterator[str]:
    is_set = {*given, *trial.params} & {"lambda_t2i", "lambda_s2i"}
    is_all_labeled = trial.labels == trial.prepared.snapshot.splits["train"].size
    if is_set and is_all_labeled and trial.settings.variant in TREE_VARIANTS:
        yield (
            "lambda_t2i and lambda_s2i have no effect where every training procedure has a tree, since they "
            "apply only to procedures without one. To use them, set labeled_ratio=1/2."
        )


def _about_inputs(trials: Sequence[Trial]) -> Iterator[str]:
    """Only a key that the user gave makes them differ."""
    has_materials = any(split.with_materials for split in trials[0].prepared.snapshot.splits.values())
    for name in ("title", "materials") if has_materials else ("title",):
        if len({name in reads_of([trial]) for trial in trials if writes_text(trial.settings)}) > 1:
            yield f"Only some settings read the {name}, so a lead may come from that."


def degenerate_texts(rows: Iterable[tuple[str, Sequence[Output]]]) -> list[str]:
    """One note for all rows whose test texts are far too short, or mostly repeats. A row has a name."""
    found = [(name, fault, folds) for name, folds in rows if (fault := _degeneracy(folds))]
    if not found:
        return []
    name, fault, folds = found[0]
    others = f" So are those of {listing(name for name, *_ in found[1:])}." if found[1:] else ""
    written = {each.id: each.steps or () for each in folds[0].predictions}
    truths = sorted(folds[0].trial.truths("test"), key=lambda procedure: digest(procedure.id))
    pairs = (pair for each in truths for pair in zip_longest(written[each.id][: len(each.steps)], each.steps))
    samples = [
        f"It wrote “{shorten(text or '', _SAMPLE)}” for “{shorten(step.text, _SAMPLE)}”."
        for text, step in islice(pairs, 2)
    ]
    return [f"The texts of {name} are degenerate: {fault}.{others} {' '.join(samples)}"]


def _degeneracy(folds: Sequence[Output]) -> str | None:
    trials = [fold.trial for fold in folds]
    if not any(each.steps for fold in folds for each in fold.predictions):
        return None
    own, theirs = score_repeats_and_length(folds).values, score_references(trials).values
    lengths = Counter[int]()
    for trial in trials:
        lengths.update(trial.prepared.snapshot.splits["test"].lengths)
    limit = trials[0].settings.max_steps  # a model is not short for the steps that it may not write
    asked = sum(min(steps, limit or steps) for steps in lengths.elements()) / sum(lengths.elements())
    faults = []
    if own["length"] < asked * theirs["length"] / 2:
        faults.append(
            f"they have {own['length']:.0f} tokens a procedure, and the references {theirs['length']:.0f}"
        )
    repeats, usual = own.get("repetition", 0), theirs.get("repetition", 0)
    if repeats > max(50, usual + 20):
        faults.append(f"{repeats:.0f}% of their trigrams are repeats, and {usual:.0f}% of the references'")
    return "; ".join(faults) or None


def _about_versions(finished: Iterable[TrialResult]) -> Iterator[str]:
    trials_by_version: dict[str, Counter[str]] = {}
    for result in {each.key: each for each in finished}.values():
        for name, version in result.versions.items():
            trials_by_version.setdefault(name, Counter())[version] += 1
    mixed = {name: counts for name, counts in sorted(trials_by_version.items()) if len(counts) > 1}
    if "stepweave" in mixed:  # then the hash of its source differs too
        mixed.pop("source", None)
    if mixed:
        differences = "; ".join(
            f"{name} "
            + " and ".join(f"{version} ({trials} of them)" for version, trials in sorted(counts.items()))
            for name, counts in mixed.items()
        )
        yield (
            f"The trials were trained with different versions: {differences}. "
            "To train them all alike, run the study in a new workspace."
        )
