"""Generators and metrics that a user defines in a Python file of their own."""

import re
import sys
import traceback
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from types import ModuleType
from typing import TypeVar

from stepweave.digests import digest_bytes
from stepweave.errors import InputError
from stepweave.storage import Location
from stepweave_models.config import GENERATORS, Argument, Traits

T = TypeVar("T")

_MARK = "_stepweave_plugin"
_BUILT_IN = dict(GENERATORS)
_NEEDS = {"words": {"words"}, "phases": {"words", "phases"}, "retrieval": {"retrieval"}}
_OUR_SCORES = (
    r"(bleu|distinct)\d*|(meteor|(tree|ingredient|action|materials)_).*|rouge_l|cider|length|loss|signature"
    r"|meaning|grounding|repetition|corpus|synthetic|setting|role"
    r"|seed|run_id|status|reused|cause|parameters|epochs|kept_epoch|val_loss|objective|view"  # in trials.csv
)


@dataclass(frozen=True)
class Metric:
    wants_photos: bool
    less_is_better: bool
    function: Callable[..., float | None] = lambda *_: None


PLUGIN_METRICS: dict[str, Metric] = {}  # those that settings may name


@dataclass(frozen=True)
class Plugin:
    digest: str
    generators: dict[str, Traits] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)


def generator(
    name: str, *, arguments: Mapping[str, Argument] | None = None, needs: Collection[str] = ()
) -> Callable[[T], T]:
    """Makes a `Generator` class `model=NAME`.

    `arguments` are its `model_args`, with their defaults. `needs` may name `words`, `phases` and `retrieval`.
    """
    for key, default in (arguments or {}).items():
        if not isinstance(default, Argument):
            raise InputError(f"the default of {_checked(key)} must be a number, a text, True or False")
    if unknown := set(needs) - _NEEDS.keys():
        raise InputError(f"needs has {min(unknown)!r}; choose from {', '.join(_NEEDS)}")
    fitted = frozenset(part for need in needs for part in _NEEDS[need])
    return _marking(_checked(name), Traits("", "plugin", fitted, arguments=dict(arguments or {})))


def metric(name: str, *, photos: bool = False, less_is_better: bool = False) -> Callable[[T], T]:
    """Makes a function of (text, references, materials) a score: its mean over the procedures.

    It returns a number, or None to leave a procedure out. With `photos` it gets a fourth argument: for each
    step a Pillow image, or None.
    """
    return _marking(_checked(name), Metric(photos, less_is_better))


def use_plugins(files: Iterable[Location], only: bool = False) -> None:
    """Makes their names known to this process.

    `only` is for those of a new job: earlier plugins are forgotten, and a name that is taken is refused.
    A stored model's plugin is taken as it is, so that it still opens after a release has taken its name.
    """
    if only:
        PLUGIN_METRICS.clear()
        for name in GENERATORS.keys() - _BUILT_IN.keys():
            del GENERATORS[name]
        GENERATORS.update(_BUILT_IN)
    seen: dict[str, Location] = {}
    for file in files:
        plugin = load_plugin(file)
        for name in [*plugin.generators, *plugin.metrics]:
            if seen.setdefault(name, file) != file:
                raise InputError(f"plugins: {seen[name]} and {file} both define {name}. Rename one.")
        if only:
            _require_own_names(plugin, file)
        GENERATORS.update(plugin.generators)
        PLUGIN_METRICS.update(plugin.metrics)


def _require_own_names(plugin: Plugin, file: Location) -> None:
    taken = [name for name in plugin.generators if name in _BUILT_IN]
    taken += [name for name in plugin.metrics if re.fullmatch(_OUR_SCORES, name)]
    if taken:
        raise InputError(
            f"plugins: {file}: Stepweave keeps the name {taken[0]} for itself. Rename yours in its decorator."
        )
    # `model_args.KEY` is read before it is known which generator gets it.
    for (other, theirs), own in product((GENERATORS | plugin.generators).items(), plugin.generators.values()):
        for key in theirs.arguments.keys() & own.arguments.keys():
            if type(own.arguments[key]) is not type(theirs.arguments[key]):
                raise InputError(f"plugins: {file}: {other} has a {key} of another type. Rename yours.")


def load_plugin(file: Location) -> Plugin:
    if file.is_folder() or not file.exists():
        raise InputError(f"plugins: there is no file {file}. Give the path of a Python file.")
    source = file.read_bytes()
    try:
        with redirect_stdout(sys.stderr):  # stdout may be meant for one JSON document
            plugin = _run(source)
    except (Exception, SystemExit) as error:  # whatever the user's code may raise
        raise InputError(f"plugins: {file}{where_and_why(error)}") from None
    if not (plugin.generators or plugin.metrics):
        raise InputError(f'plugins: {file} has no @stepweave.generator("NAME") or @stepweave.metric("NAME").')
    return plugin


def where_and_why(error: BaseException) -> str:
    """The line of the plugin that raised, and the error."""
    lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == _MARK]
    line = error.lineno if isinstance(error, SyntaxError) else lines[-1] if lines else None
    reason = error.msg if isinstance(error, SyntaxError) else error
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    place = f", line {line}" if line else ""
    return f"{place}: {kind}{reason}"


@cache
def _run(source: bytes) -> Plugin:
    """The module is named by its content, which so becomes part of its generators' identity."""
    plugin = Plugin(digest_bytes(source))
    name = f"{_MARK}_{plugin.digest}"
    sys.modules[name] = module = ModuleType(name)
    exec(compile(source, _MARK, "exec"), vars(module))
    for variable, value in vars(module).items():
        if mark := getattr(value, "__dict__", {}).get(_MARK):
            if isinstance(mark[1], Metric):
                plugin.metrics[mark[0]] = replace(mark[1], function=value)
            else:
                plugin.generators[mark[0]] = replace(mark[1], implementation=f"{name}:{variable}")
    return plugin


def _checked(name: str) -> str:
    if not (isinstance(name, str) and re.fullmatch("[a-z][a-z0-9_]{0,39}", name)):
        raise InputError('give a name of small letters, digits and _, as in @stepweave.metric("my_score")')
    return name


def _marking(name: str, traits: Traits | Metric) -> Callable[[T], T]:
    def mark(value: T) -> T:
        setattr(value, _MARK, (name, traits))
        return value

    return mark
