"""Runs the trials that are due: a study's on Ray Tune, and any other job's one as a Ray task.

In a study of trials with one CPU worker on the embedded Ray, Tune's actors run the loop themselves, and are
reused. Every other trial is a Ray Train run, which its actor or task starts and waits for.
"""

import logging
from collections.abc import Callable
from importlib import import_module
from typing import Any

import ray

from stepweave.cluster.connection import Cluster
from stepweave.cluster.placement import gpus_per_worker, runs_the_head_holds, trials_at_once
from stepweave.progress import Progress
from stepweave.studies.experiment import Experiment
from stepweave.studies.outputs import Scorer
from stepweave.studies.watching import Watcher
from stepweave.training.coordinator import ON_THE_HEAD, RETRIES, Coordinator
from stepweave.training.launch import Launcher
from stepweave.training.trial import Trial


def run_trials(experiment: Experiment, cluster: Cluster, progress: Progress, fit: Callable[[], None]) -> None:
    """`fit` makes what the trials need beside the shards. The floors are scored meanwhile."""
    plan, nodes, options = experiment.plans[0], cluster.connect(), experiment.job.options
    examples = [plan.placed(trial) for trial in plan.examples + plan.baselines]
    at_once = min(trials_at_once(trial.settings, nodes) for trial in examples)
    at_once = min(at_once, options.max_parallel or at_once)
    if uses_gpus := any(gpus_per_worker(trial.settings, nodes) for trial in examples):
        cluster.require_usable_gpus()
    needs_train = uses_gpus or any(trial.settings.workers > 1 for trial in examples)
    on_ray_train = needs_train or options.ray_train or plan.job.kind == "train" or not cluster.is_embedded
    if (
        on_ray_train
        and (most := runs_the_head_holds(cluster.head_memory())) < at_once
        and not options.max_parallel
    ):
        if experiment.still_to_train() > most:
            logging.getLogger("stepweave").warning(
                "The head node has memory for %d trials at once, and the workers room for %d. Give the head "
                "more memory, or set max_parallel to override this.",
                *(most, at_once),
            )
        at_once = most

    coordinator: Any = ray.remote(num_cpus=0, resources=ON_THE_HEAD)(Coordinator).remote(Scorer, at_once)
    coordinator.score_floors.remote([each.examples[0] for each in experiment.plans])
    try:
        fit()
        progress.begin("Training" if experiment.still_to_train() else "Predicting and scoring")
        launcher = Launcher(coordinator, nodes, options.prune, on_ray_train)
        watcher = Watcher(experiment, cluster, coordinator, progress)
        if plan.job.kind == "study":
            from stepweave.studies.tuning import tune_trials

            tune_trials(experiment, launcher, watcher, at_once, cluster.scratch / "tune")
        elif trial := experiment.next_trial():
            _run_alone(plan.placed(trial), launcher, watcher)
    finally:
        if not cluster.ends_with_the_job:
            ray.kill(coordinator)  # and with it the scorers, and their Java


def _run_alone(trial: Trial, launcher: Launcher, watcher: Watcher) -> None:
    """Tune would take seconds to start, and has nothing to schedule."""
    place: dict[str, Any] = {"num_cpus": trial.settings.cpus, "max_retries": RETRIES}
    if launcher.on_ray_train:  # Train reserves the workers' own CPUs, and restarts them itself
        place = {"num_cpus": 0, "resources": ON_THE_HEAD, "max_retries": 0}
    task = ray.remote(max_calls=1, **place)(Launcher.run).remote(launcher, trial)
    try:
        import_module("stepweave.reports.contents")  # matplotlib, while there is nothing else to do
        while not ray.wait([task], timeout=0.1)[0]:
            watcher.look()
    except BaseException:
        ray.cancel(task, force=True)  # Ray may outlive the job
        raise
    try:
        ray.get(task)
    except ray.exceptions.RayError as error:
        watcher.trial_ended(trial.key, error)
    else:
        watcher.trial_ended(trial.key)
