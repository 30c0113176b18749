"""Generators and metrics that a user defines in a Python file or a folder of their own."""

import ast
import re
import sys
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from types import ModuleType
from typing import TypeVar

from stepweave.digests import digest_bytes
from stepweave.errors import InputError
from stepweave.plugins import archive, imports
from stepweave.storage import Location, StorageError
from stepweave_models.config import GENERATORS, Argument, Traits

T = TypeVar("T")

_MARK = "_stepweave_plugin"
_OWN_FILE = re.compile(rf"{_MARK}|.*?/{archive.UNPACKED}[^/]+/(.+)")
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


@dataclass(frozen=True, eq=False)
class Plugin:
    source: bytes = field(repr=False)  # its file, or its folder as an archive
    digest: str
    modules: imports.Modules
    package: str | None = None  # the name by which its modules import it
    generators: dict[str, Traits] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """For `Workspace.plugin`."""
        return f"{self.digest}.zip" if archive.is_archive(self.source) else self.digest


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

    `only` is for those of a new job: earlier plugins are forgotten, and one that takes a name or imports
    the user's other code is refused. A stored model's plugin is taken as it is, so that it always opens.
    """
    if only:
        PLUGIN_METRICS.clear()
        for name in GENERATORS.keys() - _BUILT_IN.keys():
            del GENERATORS[name]
        GENERATORS.update(_BUILT_IN)
    seen: dict[str, Location] = {}
    for file in files:
        plugin = load_plugin(file, is_new=only)
        for name in [*plugin.generators, *plugin.metrics]:
            if seen.setdefault(name, file) != file:
                raise InputError(f"plugins: {seen[name]} and {file} both define {name}. Rename one.")
        if only:
            _require_own_names(plugin, file)
            _require_no_decoder_loss(plugin, file)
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


def _require_no_decoder_loss(plugin: Plugin, file: Location) -> None:
    """Such a method would never be called, and the results that were stored with it are wrong."""
    loaded = sys.modules.get("stepweave_models.generators.decoder")  # a metric's plugin needs no torch
    kinds: list[type] = [loaded.Decoder] if loaded else []
    for kind in kinds:
        kinds += kind.__subclasses__()
        if plugin.digest in kind.__module__ and hasattr(kind, "loss"):
            raise InputError(
                f"plugins: {file}: training never calls {kind.__name__}.loss. Move it to your generator's "
                "`word_losses`."
            )


def load_plugin(file: Location, is_new: bool = False) -> Plugin:
    """`file` may be a folder. It is read each time, and run once for each content."""
    if not (file.is_folder() or file.exists()):
        raise InputError(f"plugins: there is no {file}. Give the path of a Python file or of a folder.")
    with _blaming(file):
        plugin = _read(_packed(file) if file.is_folder() else file.read_bytes())
        try:
            _run(plugin)
        finally:  # only now, as it may have added to sys.path. This also explains an import that failed.
            if is_new:
                imports.require_no_outside_code(plugin.modules, file, plugin.package)
    if not (plugin.generators or plugin.metrics):
        raise InputError(f'plugins: {file} has no @stepweave.generator("NAME") or @stepweave.metric("NAME").')
    return plugin


def is_from_a_plugin(error: BaseException) -> bool:
    return any(_OWN_FILE.fullmatch(each.filename) for each in traceback.extract_tb(error.__traceback__))


def where_and_why(error: BaseException) -> str:
    """The line of the plugin that raised, with its file if there are several, and the error."""
    places = [(each.filename, each.lineno) for each in traceback.extract_tb(error.__traceback__)]
    own = [(found[1], line) for file, line in places if (found := _OWN_FILE.fullmatch(file))]
    if isinstance(error, SyntaxError):
        own.append((None if error.filename == _MARK else error.filename, error.lineno))
    path, line = own[-1] if own else (None, None)
    reason = error.msg if isinstance(error, SyntaxError) else error
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return f"{f', {path}' if path else ''}{f', line {line}' if line else ''}: {kind}{reason}"


@contextmanager
def _blaming(file: Location) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):  # stdout may be meant for one JSON document
            yield
    except StorageError:
        raise
    except (Exception, SystemExit) as error:  # whatever the user's code may raise
        raise InputError(f"plugins: {file}{where_and_why(error)}") from None


def _packed(folder: Location) -> bytes:
    if not (modules := imports.parse(files := archive.read_folder(folder))):
        raise InputError("this folder has no Python file.")
    return archive.pack(files, imports.own_name(folder.name, modules))


@cache
def _read(source: bytes) -> Plugin:
    if not archive.is_archive(source):
        return Plugin(source, digest_bytes(source), {"": ast.parse(source, _MARK)})
    files, package = archive.unpack(source)
    return Plugin(source, digest_bytes(source), imports.parse(files), package)


@cache
def _run(plugin: Plugin) -> None:
    """The module is named by its content, which so becomes part of its generators' identity."""
    name, is_folder = f"{_MARK}_{plugin.digest}", archive.is_archive(plugin.source)
    if is_folder:
        modules = imports.import_folder(name, archive.on_disk(plugin.source), plugin.modules, plugin.package)
    else:
        sys.modules[name] = ModuleType(name)
        exec(compile(plugin.source, _MARK, "exec"), vars(sys.modules[name]))
        modules = [sys.modules[name]]
    marked: dict[str, object] = {}
    for variable, value in [each for module in modules for each in vars(module).items()]:
        if mark := getattr(value, "__dict__", {}).get(_MARK):
            if is_folder:
                if marked.setdefault(mark[0], value) is not value:
                    raise InputError(f"it defines {mark[0]} twice. Rename one, or move it out of the folder.")
                setattr(modules[0], variable := f"{_MARK}_{mark[0]}", value)
            if isinstance(mark[1], Metric):
                plugin.metrics[mark[0]] = replace(mark[1], function=value)
            else:
                plugin.generators[mark[0]] = replace(
                    _inherited(mark[1], value), implementation=f"{name}:{variable}"
                )


def _inherited(own: Traits, marked: object) -> Traits:
    """A subclass of a bundled generator has its defaults and fitted tensors, and so compares fairly."""
    bundled = {each.implementation: name for name, each in _BUILT_IN.items() if not each.language_model}
    for each in getattr(marked, "__mro__", ()):
        if name := bundled.get(f"{each.__module__}:{each.__name__}"):
            base = _BUILT_IN[name]
            arguments = {**base.arguments, **own.arguments}
            return replace(
                base, paper=own.paper, base=name, needs=base.needs | own.needs, arguments=arguments
            )
    return own


def _checked(name: str) -> str:
    if not (isinstance(name, str) and re.fullmatch("[a-z][a-z0-9_]{0,39}", name)):
        raise InputError('give a name of small letters, digits and _, as in @stepweave.metric("my_score")')
    return name


def _marking(name: str, traits: Traits | Metric) -> Callable[[T], T]:
    def mark(value: T) -> T:
        setattr(value, _MARK, (name, traits))
        return value

    return mark
