"""How a plugin's modules import each other, and which other modules they may import."""

import ast
import builtins
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import import_module, metadata
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from stepweave.errors import InputError
from stepweave.storage import Location

Modules = Mapping[str, ast.Module]  # by the path of their files

_NEVER_A_PLUGINS = {"stepweave", "stepweave_models", "torch", *sys.stdlib_module_names}
_DECORATORS = ("generator", "metric")
_OUTSIDE = (
    "which is neither a part of the plugin nor an installed library, so an edit to it would go unnoticed. "
    "Put all the files, or links to them, in one folder, and give that folder as the plugin."
)


def parse(files: Mapping[str, bytes]) -> Modules:
    return {path: ast.parse(data, path) for path, data in files.items() if path.endswith(".py")}


def own_name(folder: str, modules: Modules) -> str | None:
    """The folder's name, if its modules import it. Otherwise it can be renamed, and nothing trains again."""
    imported = {name for module in modules.values() for name, *_ in _imports(module)} - _NEVER_A_PLUGINS
    return folder if folder in imported and ("__init__.py" in modules or not _is_library(folder)) else None


def import_folder(name: str, folder: Path, modules: Modules, package: str | None) -> list[ModuleType]:
    """Runs its `__init__.py` and each module that uses a decorator, but no other script that lies there.

    The modules are below `name`, so that those of two plugins, or of two versions, never meet.
    """
    aliases = {each: f"{name}.{each}" for each in _own_modules(modules)}
    if package and ("__init__.py" in modules or package not in aliases):
        aliases[package] = name
    sys.meta_path.insert(0, _Finder(name, folder, aliases))
    marking = [path.removesuffix(".py") for path, module in modules.items() if _uses_decorators(module)]
    below = [f"{name}/{path}".removesuffix("/__init__") for path in marking if "." not in path]
    return [import_module(each.replace("/", ".")) for each in (name, *below)]


def require_no_outside_code(modules: Modules, plugin: Location, package: str | None) -> None:
    """An edit to such a module would go unnoticed, and an old result would be served."""
    own = set() if "" in modules else {".", package, *_own_modules(modules)}  # a single file has no path
    for path, module in modules.items():
        for name, line, is_statement in _imports(module):
            place = f"{path}, line {line}" if path else f"line {line}"
            if name in own - {"."} and not is_statement:
                raise InputError(f"{place} would not find the plugin's own {name}. Use an import statement.")
            if name not in {*own, *_NEVER_A_PLUGINS} and _is_the_users(name, plugin.parent):
                raise InputError(f"{place} imports {'its package' if name == '.' else name}, {_OUTSIDE}")


class _Finder:
    def __init__(self, name: str, folder: Path, aliases: Mapping[str, str]) -> None:
        self._name, self._folder, self._aliases = name, folder, aliases

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != self._name:
            return None
        if name != self._name:
            spec = PathFinder.find_spec(name, path)
        else:
            start = self._folder / "__init__.py"
            spec = ModuleSpec(name, None, origin=str(start) if start.exists() else None)
            spec.submodule_search_locations, spec.has_location = [str(self._folder)], start.exists()
        if spec and spec.origin and spec.origin.endswith(".py"):
            spec.loader = _Loader(name, spec.origin, vars(builtins) | {"__import__": self._import})
        return spec

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top = name.partition(".")[0]
        if level or top not in self._aliases:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(self._aliases[top] + name.removeprefix(top), globals, locals, fromlist)
        return module if fromlist else sys.modules[self._aliases[top]]


class _Loader(SourceFileLoader):
    """Gives a module its plugin's `__import__`, which holds inside functions too. It keeps no bytecode."""

    def __init__(self, name: str, path: str, own_builtins: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        exec(compile(self.get_data(self.path), self.path, "exec"), vars(module))


def _own_modules(modules: Modules) -> set[str]:
    """Those that `import NAME` gives. As in Python, they hide a library, but not from within a package."""
    names = {path.partition("/")[0].removesuffix(".py") for path in modules} - _NEVER_A_PLUGINS
    return {name for name in names if not ("__init__.py" in modules and _is_library(name))}


def _imports(module: ast.Module) -> Iterator[tuple[str, int, bool]]:
    """Each top-level name, which is a dot for a relative import, its line, and whether a statement has it."""
    for node in ast.walk(module):
        match node:
            case ast.Import(names):
                yield from ((each.name.partition(".")[0], node.lineno, True) for each in names)
            case ast.ImportFrom(name, _, level):
                yield "." if level else str(name).partition(".")[0], node.lineno, True
            case ast.Call(function, [ast.Constant(str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    yield name.partition(".")[0] or ".", node.lineno, False


def _uses_decorators(module: ast.Module) -> bool:
    nodes = list(ast.walk(module))
    ours = {
        each.asname or each.name for each in nodes if isinstance(each, ast.alias) and each.name == "stepweave"
    }
    names = {f"{each}.{name}" for each in (*ours, "stepweave") for name in _DECORATORS}
    return any(
        node.module == "stepweave" and any(each.name in (*_DECORATORS, "*") for each in node.names)
        if isinstance(node, ast.ImportFrom)
        else isinstance(node, ast.Attribute) and node.attr in _DECORATORS and ast.unparse(node) in names
        for node in nodes
    )


def _place(name: str) -> Path | None:
    """The file or the folder that `import NAME` gives outside a plugin."""
    with suppress(ImportError, ValueError):
        if spec := find_spec(name):
            places = filter(None, [*(spec.submodule_search_locations or ()), spec.origin])
            return next((Path(each).resolve() for each in places), None)
    return None


def _is_library(name: str) -> bool:
    return (place := _place(name)) is not None and (
        not {"site-packages", "dist-packages"}.isdisjoint(place.parts)
        or place.is_relative_to(sysconfig.get_path("stdlib"))
    )


def _is_the_users(name: str, beside: Location) -> bool:
    if name == "." or _is_library(name):
        return name == "."
    if (beside / f"{name}.py").exists() or any(
        each.name.endswith(".py") for each in (beside / name).children()
    ):
        return True
    if not _place(name):
        return False
    # What is left may be a library in a folder of its own. One that was installed as editable is the user's.
    providers = map(metadata.distribution, metadata.packages_distributions().get(name, ()))
    return not any(
        each.read_text("RECORD") and '"editable": true' not in (each.read_text("direct_url.json") or "")
        for each in (*metadata.distributions(name=name), *providers)
    )
