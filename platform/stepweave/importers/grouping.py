"""Makes groups where the source names none, so that one product's guides are not on both sides of a split."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.cluster.hierarchy import DisjointSet

from stepweave.corpus.problems import quote
from stepweave.corpus.records import SPLIT_NAMES, Procedure
from stepweave.corpus.schema import as_name
from stepweave.corpus.tokenizers import fold
from stepweave.errors import InputError
from stepweave.importers.detection import FORMATS
from stepweave.importers.import_log import ImportLog
from stepweave.importers.source import RawProcedure, Source

_CHOICES = ("auto", "folder", "file", "title", "domain", "none")
# Folders that arrange a site, and say nothing of what a guide is about.
_NO_PRODUCT = re.compile(
    r"_?(docs?|documentation|contents?|pages|posts|articles|blog|src|source|site|wiki|products|projects"
    r"|guides|manuals|tutorials|how-?tos?|recipes|stories"
    r"|(en|ja|jp|zh|ko|de|fr|es|it|pt|ru|nl)([-_]([a-z]{2}|hans|hant))?)"
)


@dataclass(slots=True)
class Placement:
    """What is remembered of a procedure until its group and split are known."""

    id: str
    group: str | None
    split: str | None  # as the source gives it
    has_tree: bool
    clue: tuple[str, ...]  # to its group: the folders above it, or one name


def refuse_unknown_grouping(group_by: str) -> None:
    if group_by not in _CHOICES and not re.fullmatch("[1-9][0-9]?", group_by):
        raise InputError(f"--group-by is {group_by!r}; give {', '.join(_CHOICES)}, or a number of folders.")


class Grouper:
    def __init__(self, group_by: str, source: Source, format: str) -> None:
        self.entries: list[Placement] = []
        self._group_by, self._source, self._format = group_by, source, format
        self._with_part = defaultdict[str, list[int]](list)

    def add(self, raw: RawProcedure, procedure: Procedure) -> None:
        for part in raw.parts:
            self._with_part[part].append(len(self.entries))
        split, has_tree = procedure.split if procedure.has_split else None, procedure.tree is not None
        self.entries.append(
            Placement(procedure.id, procedure.group, split, has_tree, self._clue(raw, procedure))
        )

    def name_groups(self, log: ImportLog) -> None:
        self._by_parts()
        free = [entry for entry in self.entries if not entry.group]
        clues = [entry.clue for entry in free]
        names = _products(clues) if self._group_by == "auto" else ["/".join(clue) for clue in clues]
        for entry, name in zip(free, names, strict=True):
            entry.group = str(as_name(name)) or None
        if sizes := Counter(entry.group for entry in free if entry.group):
            basis = self._group_by if self._group_by in ("file", "title", "domain") else "folder"
            [(largest, size)], alone = sizes.most_common(1), len(free) - sizes.total()
            others = f" The other {alone:,} stay without a group." if alone else ""
            log.note(
                f"{sizes.total():,} procedures have no group in the source, and were grouped by {basis}. "
                f"The largest group of {len(sizes):,} is {quote(largest)}, with {size:,} procedures.{others} "
                "A group stays in one split. To group in another way, give --group-by."
            )
        elif free and self._group_by not in ("auto", "none"):
            raise InputError(
                f"--group-by is {self._group_by}, but no procedure without a group has such a name or "
                "folder. Choose another, or leave it out."
            )

    def _clue(self, raw: RawProcedure, procedure: Procedure) -> tuple[str, ...]:
        path = self._source.name(raw.file).split("/")
        if self._format == "folders":  # There a folder is what a file is elsewhere.
            path.pop()
        match self._group_by:
            case "auto":  # A data set's folders hold its splits, shards or languages.
                return () if FORMATS[self._format].is_data_set else tuple(path[:-1])
            case "folder":
                return tuple(path[:-1])
            case "file":
                return tuple(path)
            case "title" | "domain":
                return (" ".join(fold(getattr(procedure, self._group_by) or "").split()).rstrip(".。"),)
            case "none":
                return ()
        return tuple(path[:-1][: int(self._group_by)])

    def _by_parts(self) -> None:
        """Named by the least id, so that the order of the files moves nothing."""
        linked = DisjointSet(row for rows in self._with_part.values() for row in rows)
        for first, *others in self._with_part.values():
            for other in others:
                linked.merge(first, other)
        for rows in (rows for rows in linked.subsets() if len(rows) > 1):
            name = min(self.entries[row].id for row in rows)
            for row in rows:
                self.entries[row].group = name


def _products(folders: Sequence[tuple[str, ...]]) -> list[str]:
    """For each guide, the first folder that tells it from others, or "" unless that holds several guides."""
    paths = [
        [name for name in path if name.lower() not in SPLIT_NAMES and not _NO_PRODUCT.fullmatch(name.lower())]
        for path in folders
    ]
    while len({path[0] for path in paths if path}) == 1 and 2 * sum(map(bool, paths)) > len(paths):
        paths = [path[1:] for path in paths]  # a site's single folder
    sizes = Counter(path[0] for path in paths if path)
    return [path[0] if path and sizes[path[0]] > 1 else "" for path in paths]
