"""From the RUN that a user types to a run and its rows: a name, an id or `last`, and then `:key=value,…`."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from stepweave.errors import InputError
from stepweave.runs.records import Run, TrialResult
from stepweave.runs.store import Store
from stepweave.settings.schema import read_value
from stepweave.settings.values import Value

LAST = "last"  # stands for the latest job
_ROW_KEYS = {"seed", "fold"}  # which tell the rows of one setting apart
_SHOWN = 30  # choices, in a message


@dataclass(frozen=True)
class Selection:
    typed: str
    name: str  # the part before the colon
    run: Run  # brief
    keys: dict[str, str] = field(default_factory=dict)  # as typed

    @property
    def lasting(self) -> str:
        """It means the same tomorrow, as `last` does not."""
        return self.run.run_id + self.typed[len(self.name) :]


def select(store: Store, typed: str, *kinds: str) -> Selection:
    """`kinds` are those of the runs that will do."""
    jobs = store.jobs()
    # A name may hold a colon itself.
    names = (name for run in jobs for name in (run.name, *run.former_names))
    name = max((each for each in names if f"{typed}:".startswith(f"{each}:")), key=len, default="")
    name = name or typed.partition(":")[0]
    pairs = typed_pairs(typed[len(name) + 1 :])
    given = [key for key, _ in pairs]
    if twice := [key for key in given if given.count(key) > 1]:
        raise InputError(f"{typed} gives {twice[0]} twice. Give each key once, and each setting as a RUN.")
    return Selection(typed, name, _find(store, jobs, name, kinds), dict(pairs))


def typed_pairs(typed: str) -> list[tuple[str, str]]:
    """Of `key=value,…`. The terminal's table has spaces between them."""
    return [pair.partition("=")[::2] for pair in re.split(r"[,\s]\s*(?=[\w.]+=)|,$", typed.strip()) if pair]


def find_run(store: Store, typed: str, *kinds: str) -> Run:
    """For a command that takes a whole run."""
    selection = select(store, typed, *kinds)
    if selection.keys:
        raise InputError(f"{typed}: this takes a whole run. Give {selection.name} alone.")
    return selection.run


def _find(store: Store, jobs: Sequence[Run], name: str, kinds: Sequence[str]) -> Run:
    usable = [run for run in jobs if run.kind in kinds or not kinds]
    found = usable[:1] if name == LAST else [run for run in jobs if run.name == name]
    found = found or [run for run in jobs if name in run.former_names] or _with_id(store, jobs, name)
    found = found or [run for run in usable if run.job == name]
    if found[1:]:
        raise InputError(f"{name} stands for several runs. Give the id of one:{_listed(found)}")
    if found and (found[0].kind in kinds or not kinds):
        if name in (LAST, found[0].job) and name != found[0].name:
            logging.getLogger("stepweave").warning("%s is %s (%s).", name, found[0].name, found[0].run_id[:8])
        return found[0]
    root = store.workspace.root
    fault = f"{name} is a {found[0].kind} run" if found else f"There is no run {name!r} in {root}"
    way_out = f"Give the name or the id of a {' or '.join(kinds) or 'run'}, or name another workspace."
    latest = f" `stepweave runs` lists them. The latest are:{_listed(usable)}" if usable else ""
    raise InputError(f"{fault}. {way_out}{latest}")


def _with_id(store: Store, jobs: Sequence[Run], prefix: str) -> list[Run]:
    """The job's run, where a trial has both that and its own."""
    if not re.fullmatch("[0-9a-f]{4,32}", prefix):
        return []
    keys = {key for run_id, key in store.ids().items() if run_id.startswith(prefix)}
    found = {run.key: run for run in jobs if run.key in keys or run.run_id.startswith(prefix)}
    for key in sorted(keys - found.keys()):
        for is_job in (True, False):  # a job's record is among them only if it is damaged, which this tells
            if store.file(key, is_job).exists():
                found[key] = store.read(key, is_job, brief=True)
    return list(found.values())


def _listed(runs: Sequence[Run]) -> str:
    return "".join(f"\n  {run.run_id}  {run.name}" for run in runs[:8])


def require_results(run: Run) -> Run:
    if run.kind == "trial" and not any(trial.finished for trial in run.trials):
        raise InputError(f"Run {run.run_id} is {run.state}, so it has no scores. Give a finished run.")
    if run.kind != "trial" and not run.has_ended:
        raise InputError(
            f"Study {run.run_id} has not ended ({run.state}). Let it finish. `stepweave runs "
            f"{run.run_id[:8]}` shows its table so far, and the command that resumes it."
        )
    return run


def rows_named(run: Run, keys: dict[str, str]) -> list[TrialResult]:
    """The finished seeds of one setting, with their test scores. `seed` and `fold` are keys too.

    Without a setting, it is the only one or, under cross-validation, each fold's best.
    """
    rows = run.trials if "fold" in keys else run.pooled or run.trials
    if run.pooled and keys.keys() <= {"seed"}:
        rows = [row for row in run.best_per_fold or run.pooled if not row.baseline]
    wanted = {key: _value(run, key, typed) for key, typed in keys.items()}
    finished = [row for row in rows if row.finished] or [row for row in run.pooled if row.finished]
    matching = [row for row in finished if wanted.items() <= _keys(row).items()]
    if len({repr(row.params) for row in matching}) == 1:
        return matching
    shown = (
        {key: value for key, value in _keys(row).items() if key in row.params or key in keys}
        for row in matching or finished
    )
    choices = dict.fromkeys(f"\n  {run.run_id[:8]}:{spelled(each)}" for each in shown)
    fault = "several finished settings" if matching else "no finished setting"
    raise InputError(
        f"{run.run_id[:8]}:{spelled(keys)} names {fault} of {run.name}. "
        f"Give one of:{''.join(list(choices)[:_SHOWN])}"
    )


def trial_named(run: Run, keys: dict[str, str]) -> TrialResult:
    """The first seed of the setting, or else of the best one. Under cross-validation it takes a fold too."""
    best = run.best
    if run.folds:
        named = [fold for fold in run.folds if str(fold.name) == keys.get("fold")]
        if not named:
            raise InputError(
                f"Study {run.run_id} has a model for each fold. Name one, as in {run.run_id[:8]}:fold="
                f"{run.folds[0].name}. For a model to keep, run `train` without folds."
            )
        best = named[0].best
    if keys.keys() <= _ROW_KEYS and run.space:
        if best is None:
            raise InputError(f"Study {run.run_id} has no best trial, as none finished. Give a finished run.")
        keys = {key: _typed(value) for key, value in best.items()} | keys
    return rows_named(run, keys)[0]


def narrowed(run: Run, keys: dict[str, str]) -> tuple[Run, str]:
    """The run with only the rows that the keys name, and what their label lacks, such as their seed."""
    if not keys:
        return run, ""
    if "fold" in keys:
        raise InputError(
            f"A table has the scores of all folds together. Leave out fold, or give the id of that fold's "
            f"trial, which `stepweave runs {run.run_id[:8]} --json` lists."
        )
    seeds = [seed for seed in run.seeds if seed == _value(run, "seed", keys.get("seed", str(seed)))]
    setting = None if keys.keys() == {"seed"} and seeds else rows_named(run, keys)[0].params

    def kept(rows: list[TrialResult]) -> list[TrialResult]:
        return [row for row in rows if row.seed in seeds and setting in (None, row.params)]

    chosen = kept(run.best_per_fold) if setting is None else []
    run = replace(run, trials=kept(run.trials), pooled=kept(run.pooled), best_per_fold=chosen, seeds=seeds)
    return run, f"seed {seeds[0]}" if "seed" in keys else ""


def _value(run: Run, key: str, typed: str) -> Value:
    """The study's own values come first: the plugins that would make them valid are not loaded."""
    known = {_typed(each[key]): each[key] for each in map(_keys, run.trials + run.pooled) if key in each}
    if typed in known or not known or key == "fold":
        return known.get(typed, typed)
    try:
        value: Value = read_value(key, typed)  # another spelling, such as 1/8
    except InputError:
        return typed
    return value


def _keys(row: TrialResult) -> dict[str, Value]:
    return row.params | {"seed": row.seed} | ({} if row.fold is None else {"fold": row.fold})


def spelled(keys: Mapping[str, Value]) -> str:
    return ",".join(f"{key}={_typed(value)}" for key, value in keys.items())


def _typed(value: Value) -> str:
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
