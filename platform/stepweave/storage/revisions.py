"""Documents that people revise. Each save is a new file, so none is ever overwritten or lost."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

from stepweave.errors import InputError
from stepweave.storage.integrity import create_checked, read_checked_json, readable
from stepweave.storage.location import Location

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")

_NAME = re.compile(r"([0-9a-f]{24})-([0-9]{4,9})\.json")  # a digest, and the revision's number from 1


@dataclass(frozen=True)
class Revision(Generic[T]):
    number: int
    by: str
    at: str  # in UTC, as ISO 8601
    content: T


class Outdated(Exception):
    """The save builds on a revision that is no longer the newest."""


class Revisions(Generic[T]):
    """Safe for any number of threads, processes and machines: the storage decides who gets each number."""

    def __init__(
        self, folder: Location, kind: type[T], newest_format: int = 1, checked: bool = False
    ) -> None:
        """With `checked`, each save has a checksum, and so cannot be edited by hand."""
        self.folder, self._kind, self._newest_format = folder, kind, newest_format
        self._checked = checked
        self._known: dict[str, Revision[T]] = {}  # by file name, as a file never changes

    def newest(self) -> dict[str, Revision[T]]:
        """By key, as the storage has them now."""
        found = filter(None, (_NAME.fullmatch(file.name) for file in self.folder.children()))
        names = {match[1]: match[0] for match in sorted(found, key=lambda match: int(match[2]))}
        before = self._known
        unread = [name for name in names.values() if name not in before]
        read = before | dict(zip(unread, self.folder.map(self._read, unread), strict=True))
        self._known = {name: read[name] for name in names.values()}  # a deleted file's name may come again
        return {key: read[name] for key, name in names.items()}

    def add(self, key: str, content: T, *, by: str, after: int, version: int = 1) -> None:
        """`after` is the number of the revision that the person saw, or 0 if there was none."""
        if after != (newest.number if (newest := self.newest().get(key)) else 0):
            raise Outdated
        at = datetime.now(UTC).isoformat(timespec="milliseconds")
        document = {"version": version, "by": by, "at": at, **self._adapter.dump_python(content, mode="json")}
        file = self.folder / f"{key}-{after + 1:04}.json"
        data = f"{json.dumps(document, ensure_ascii=False)}\n".encode()
        try:
            if self._checked:
                create_checked(file, data)
            else:
                file.create(data)
        except FileExistsError:
            raise Outdated from None

    def _read(self, name: str) -> Revision[T]:
        file, number = self.folder / name, int(name.removesuffix(".json").rpartition("-")[2])
        try:
            document = read_checked_json(file) if self._checked else file.read_json()
            stored = readable(document, self._newest_format, file)
            content = self._adapter.validate_python(stored)
            return Revision(number, str(stored["by"]), str(stored["at"]), content)
        except (ValueError, KeyError, TypeError, RecursionError):
            raise InputError(
                f"{file} is damaged. Restore it, or move it away to go back to the save before it."
            ) from None

    @cached_property
    def _adapter(self) -> "TypeAdapter[T]":
        from pydantic import TypeAdapter  # only a corpus that has saves pays for the import

        return TypeAdapter(self._kind)
