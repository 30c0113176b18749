"""Settings × space × seeds × folds → trials."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from stepweave.corpus.records import RULES, SPLITS, UNSTATED
from stepweave.errors import InputError
from stepweave.evaluation.main_scores import ALL_CHAINS
from stepweave.evaluation.scoring import ScoreOptions, languages_of, unavailable
from stepweave.features.snapshot import Snapshot
from stepweave.features.swapping import require_donors
from stepweave.progress import Progress
from stepweave.reports.reference import find_reference, generator_named, setting_name
from stepweave.settings.defaults import (
    CHANDU_SELECT,
    IN_PLACE_OF_THE_LOSS,
    LAMBDAS,
    has_tree,
    is_served,
    language_model,
    resolve,
    retrieves,
    writes_text,
)
from stepweave.settings.job import Job
from stepweave.settings.schema import ARGUMENT, SEARCH_KEYS, Options, Settings
from stepweave.settings.space import Range, covering_points
from stepweave.settings.values import EACH
from stepweave.studies.idle_keys import unused_keys
from stepweave.studies.planner import Planner, require_whole_units
from stepweave.studies.pooling import row_params
from stepweave.training.trial import SWAPPED, TEST, VAL, Params, Trial, View
from stepweave.training.trial_keys import result_key
from stepweave.workspace import Workspace

_VAE_WEIGHTS = ("lambda_t2i", "lambda_s2i")
_TREE_KEYS = ("variant", "trees", "labeled_ratio", "tau", "forget_gate", *LAMBDAS)
_TREES_READ = 2000


class StudyPlan:
    """The trials that a job may hold. `train` and `evaluate` are plans with no space and one seed.

    Under cross-validation each fold has a plan of its own.
    """

    def __init__(
        self,
        job: Job,
        make_trial: Callable[[Mapping[str, Any]], Trial],
        resources: Mapping[str, Any] | None = None,
    ) -> None:
        """`resources` are settings for this job's workers alone."""
        self.job, self._make_trial, self._resources = job, make_trial, resources or {}
        self.seeds = (make_trial({}).settings.seed,) if job.kind == "evaluate" else job.options.seeds
        self.reference: Params | None = None
        self.views: tuple[View, ...] = ()
        # The first seed of every setting in a grid. Of a sampled space, settings that reach all its values
        # and ends. Between them, they need all that any trial can need.
        examples = [
            self.trial(params, self.seeds[0]) for params in covering_points(job.space, job.is_sampled)
        ]
        baselines = list(self._baselines(examples))
        self.views = _views(job.options, examples + baselines)
        self.fold = examples[0].fold
        self.examples = [replace(trial, views=self.views) for trial in examples]
        self.baselines = [replace(trial, views=self.views) for trial in baselines]
        self._has_text = any(writes_text(trial.settings) for trial in examples)
        # The validation figure that picks the best setting. A trial's epoch is always picked by its `select`.
        self.select = examples[0].settings.select
        if _loss_cannot_compare([trial.settings for trial in examples]):
            self.select = IN_PLACE_OF_THE_LOSS

    @staticmethod
    def for_each_fold(job: Job, workspace: Workspace, progress: Progress) -> list["StudyPlan"]:
        """Without folds, there is one."""
        planners = Planner.for_each_fold(job.options, workspace, progress)
        job = _selecting_as_the_preset(job, planners[0].snapshot, workspace)
        job = _comparing_fairly(job, planners[0].snapshot)
        plans = [StudyPlan(job, planner.trial) for planner in planners]
        for why_refused in (_why_all_alike, _why_labels_say_nothing):
            if all(faults := [why_refused(job, plan.examples) for plan in plans]):
                raise InputError(faults[0])
        require_whole_units(examples := [trial for plan in plans for trial in plan.examples])
        if unused := {"samples", "top_p"}.intersection(unused_keys(job.given, examples)):
            decoding = examples[0].settings.decoding
            what = f"decoding={decoding}" if decoding else f"model={examples[0].settings.model}"
            raise InputError(
                f"{min(unused)} has no meaning for {what}. Leave it out, or use decoding=rerank."
            )
        reference = _reference(job.options.reference, plans) if job.options.reference else None
        for plan in plans:
            plan.reference = reference
        return plans

    def trial(self, params: Params, seed: int, baseline: bool = False) -> Trial:
        # In a baseline, None stands for a key that is left at its default.
        chosen = {key: value for key, value in params.items() if value is not None or not baseline}
        trial = self._make_trial(self.job.given | chosen | {"seed": seed})
        return replace(trial, views=self.views, params=params, baseline=baseline)

    def placed(self, trial: Trial) -> Trial:
        return replace(trial, settings=replace(trial.settings, **self._resources))

    def can_be_best(self, trial: Trial) -> bool:
        """The loss of `tree_only` is not on the scale of a text loss."""
        is_comparable = writes_text(trial.settings) or self.select.startswith("tree_") or not self._has_text
        return is_comparable and not trial.baseline

    def may_be_pruned(self, trial: Trial) -> bool:
        is_reference = self.reference is not None and self.reference.items() <= trial.params.items()
        return self.job.options.prune and not is_reference

    def _baselines(self, examples: Sequence[Trial]) -> Iterator[Trial]:
        """One for each generator, with the first listed value of every other searched key."""
        variant = self.job.options.baseline
        if variant is None or any(trial.settings.variant == variant for trial in examples):
            return
        listed = {key: each[0] if isinstance(each, list) else None for key, each in self.job.space.items()}
        for model in dict.fromkeys(trial.settings.model for trial in examples if writes_text(trial.settings)):
            params = listed | ({"model": model} if "model" in listed else {}) | {"variant": variant}
            trial = self.trial(params, self.seeds[0], baseline=True)
            yield replace(trial, params=trial.effective_params)


def _reference(typed: str, plans: Sequence[StudyPlan]) -> Params:
    """The searched keys of that row, without those that its model ignores."""
    if generator := generator_named(typed, (each.params.get("model") for each in plans[0].examples)):
        return generator
    listed = [] if plans[0].job.is_sampled else [trial for plan in plans for trial in plan.examples]
    if not (trials := [*(trial for plan in plans for trial in plan.baselines), *listed]):
        raise InputError(
            "reference: the settings are yet to be drawn, so name one of them after the study, with "
            "`stepweave report RUN --reference`."
        )
    params_of = row_params(trials)
    rows = {setting_name(params_of(each)): each for each in trials}
    name = find_reference(typed, {name: each.settings.flat() for name, each in rows.items()})
    return {key: value for key, value in params_of(rows[name]).items() if value is not None}


def _settings(job: Job) -> list[Settings]:
    return [resolve(job.given | params) for params in covering_points(job.space, job.is_sampled)]


def _comparing_fairly(job: Job, snapshot: Snapshot) -> Job:
    """All settings and the baseline read the same, and are compared by a figure that suits them all."""
    settings = _settings(job)
    for key in ("tokenizer", "score_by", "tagger"):
        is_fair = settings[0].select.startswith("tree_") or (key == "tagger" and settings[0].select != "loss")
        if not is_fair and len({getattr(each, key) for each in settings}) > 1:
            raise InputError(
                f"space.{key} changes what the scores count, so no value can be the best. Run the job once "
                f"for each {key}."
            )
    given, variant = dict(job.given), job.options.baseline
    points = covering_points(job.space, job.is_sampled) if variant else []
    baselines = [resolve(given | params | {"variant": variant, "select": "loss"}) for params in points]
    is_open = given.get("use_materials") is None and "use_materials" not in job.space
    differ = len({bool(each.use_materials) for each in settings + baselines}) > 1
    if is_open and differ and any(split.with_materials for split in snapshot.splits.values()):
        given["use_materials"] = True
    if job.options.prune and _loss_cannot_compare(settings):  # the pruner compares them at every epoch
        given["select"] = IN_PLACE_OF_THE_LOSS
    return replace(job, given=given)


def _loss_cannot_compare(settings: Sequence[Settings]) -> bool:
    """It is blind to decoding, and is a mean over other tokens where the vocabulary or the steps differ."""
    keys = ("min_count", "max_steps", "copy", *SEARCH_KEYS)
    writers = filter(writes_text, settings)
    kinds = {(language_model(each), *(getattr(each, key) for key in keys)) for each in writers}
    return any(each.select == "loss" for each in settings) and len(kinds) > 1


def _selecting_as_the_preset(job: Job, snapshot: Snapshot, workspace: Workspace) -> Job:
    """Where `preset=chandu` cannot choose by METEOR, it keeps the loss, and a note names that departure."""
    if job.given.get("preset") != "chandu" or "select" in job.given:
        return job
    if not all(map(writes_text, _settings(job))) or unavailable(ScoreOptions(metrics=(CHANDU_SELECT,))):
        return job
    # A fold's validation split may lack a language that the next one's has.
    splits = ["val"] if snapshot.fold is None else SPLITS
    if set(languages_of([entry.procedure for entry in snapshot.entries(workspace, *splits)])) != {"en"}:
        return job
    return replace(job, given=job.given | {"select": CHANDU_SELECT})


def _views(options: Options, trials: Sequence[Trial]) -> tuple[View, ...]:
    """Validation and test, then the test split with photos hidden or swapped."""
    prepared, hide_step = trials[0].prepared, options.hide_step
    tested = ["test"] if trials[0].fold is None else SPLITS  # every fold hides the same positions
    longest = max(length for split in tested for length in prepared.snapshot.splits[split].lengths)
    steps = max(min(longest, trial.settings.max_steps or longest) for trial in trials)
    if isinstance(hide_step, int) and hide_step >= steps:
        raise InputError(
            f"hide_step is {hide_step}, but the model reads no more than {steps} steps of a test procedure. "
            f"Give a position from 0 to {steps - 1}, or {EACH}."
        )
    positions = [hide_step] if isinstance(hide_step, int) else range(steps if hide_step else 0)
    views = [VAL, TEST, *(View("test", position) for position in positions)]
    if options.swap_photos:
        require_donors(prepared)
        views.append(SWAPPED)
    return tuple(views[1:] if prepared.trained_on else views)  # another corpus chooses nothing


def _why_all_alike(job: Job, trials: Sequence[Trial]) -> str | None:
    searched = [key for key, each in job.space.items() if isinstance(each, Range) or len(each) > 1]
    alike = all(each.key == trials[0].key and result_key(each) == result_key(trials[0]) for each in trials)
    for key in searched:
        ignored = all(trial.settings.flat().get(key) is None for trial in trials)
        # Where every procedure has its tree, the λ grid still has one weight to choose. A note says so.
        spared = key in _VAE_WEIGHTS and any(trial.labels for trial in trials)
        if alike or (ignored and not spared):
            return f"space.{key}: its values would all give the same trial, because {_why(key, trials[0])}"
    return None


def _why_labels_say_nothing(job: Job, trials: Sequence[Trial]) -> str | None:
    """From trees that are all chains, a model learns only "the next step", and then seems to be perfect."""
    labelled = {trial.tree_kinds["train"]: trial for trial in trials if trial.labels}
    is_about_trees = job.options.baseline or not job.space.keys().isdisjoint(_TREE_KEYS)
    if job.kind != "study" or not is_about_trees or not labelled:
        return None
    for kinds, trial in labelled.items():
        entries = trial.prepared.snapshot.entries(trial.prepared.workspace, "train")
        trees = (each.tree for each in entries if each.procedure.tree or RULES in kinds)
        kept = islice((tree for tree in trees if (tree.by or UNSTATED) in kinds), _TREES_READ)
        is_next = [parent == at + 1 for tree in kept for at, parent in enumerate(tree.steps[:-1])]
        if 100 * sum(is_next) < ALL_CHAINS * len(is_next):
            return None
    source = "that rules derive from" if kinds == (RULES,) else "of"
    return (
        f"This study is about merging trees, but the trees {source} {trial.prepared.snapshot.corpus} are "
        f"chains: {sum(is_next):,} of {len(is_next):,} step links in training go to the next step, and a "
        "model would learn only that. Draw trees with `stepweave annotate`, or run a study without them, "
        "such as infill_schedule."
    )


def _why(key: str, trial: Trial) -> str:
    settings, corpus = trial.settings, trial.prepared.snapshot.corpus
    if retrieves(settings):
        return "model=retrieval trains nothing, and has no decoder. Choose another model."
    if is_served(settings) and not key.startswith(ARGUMENT):
        return (
            "model=api trains nothing, and its server decodes. Search model_args.prompt or model_args.shots."
        )
    if settings.flat().get(key) is not None and key != "trees":
        return "they come to the same thing on this corpus with these settings. Choose values further apart."
    if key in ("encoder", "weights"):
        return f"no network encodes a photo of {corpus}. Leave space.{key} out."
    is_the_generators = key.startswith(ARGUMENT) or key in ("min_count", "copy")
    if is_the_generators or (not writes_text(settings) and key not in ("labeled_ratio", "trees")):
        return f"model={settings.model} has no use for it. Choose another model."
    if not has_tree(settings):
        return f"variant={settings.variant} has no merging tree. Use variant=full."
    if key in ("labeled_ratio", "trees"):
        return f"{corpus} has no other training trees to choose from. Run another study."
    if settings.variant == "half" and key != "lambda_t2i":
        return "variant=half has no such loss. Use variant=full."
    return "its loss applies only to procedures without a tree, and all have one. Add labeled_ratio=1/2."
