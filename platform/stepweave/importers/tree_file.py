"""Merging trees from a file of their own, joined to procedures by id."""

from dataclasses import replace
from typing import Any

from stepweave.corpus.problems import quote
from stepweave.corpus.records import Procedure
from stepweave.corpus.schema import as_name, parse_record, to_record
from stepweave.importers.json_files import values
from stepweave.importers.source import Source, Unreadable

_SHAPE = '{"id": "tea", "tree": {"materials": [0, 1], "steps": [1, null]}}'


class TreeFile:
    def __init__(self, source: Source) -> None:
        assert source.file is not None
        self._log = source.log
        self._waiting: dict[str, tuple[str, Any]] = {}  # by id: the place, and the tree
        for place, entry in values(source, source.file, "tree"):
            name = as_name(entry.get("id")) if isinstance(entry, dict) else None
            if not (name and isinstance(name, str)):
                raise Unreadable(f"{place} has no id. Write a tree a line, as in {_SHAPE}.")
            if name in self._waiting:
                raise Unreadable(
                    f"{place} repeats the id {quote(name)} of {self._waiting[name][0]}. Keep one."
                )
            if tree := entry.get("tree", _bare_tree(entry)):
                self._waiting[name] = place, tree
        if not self._waiting:
            raise Unreadable(f"it has no tree. Write one a line, as in {_SHAPE}.")

    def join(self, procedure: Procedure) -> Procedure:
        if procedure.id not in self._waiting:
            return procedure
        place, tree = self._waiting.pop(procedure.id)
        joined, faults = parse_record(to_record(procedure) | {"tree": tree}, procedure.line)
        if faults or joined is None or joined.tree is None:
            self._log.skip("tree", "it does not fit its procedure", place, " ".join(faults))
        elif procedure.tree and procedure.tree.by == "person" != joined.tree.by:
            self._log.skip("tree", "its procedure has a person's tree, which stays", place)
        else:
            return replace(procedure, tree=joined.tree, synthetic=joined.synthetic)
        return procedure

    def report_unused(self) -> None:
        for name, (place, _) in self._waiting.items():
            self._log.skip("tree", "no procedure has its id", place, quote(name))


def _bare_tree(entry: dict[str, Any]) -> dict[str, Any] | None:
    """A line may be the tree itself. One whose steps are objects is a procedure that has none."""
    steps = entry.get("steps")
    if not isinstance(steps, list) or any(isinstance(step, dict) for step in steps):
        return None
    return {key: value for key, value in entry.items() if key != "id"}
