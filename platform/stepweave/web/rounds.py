"""A round of blind judging: who sees which pair when and which way round, and what they chose."""

import hmac
import json
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from stepweave.errors import InputError
from stepweave.storage import Location
from stepweave.storage.integrity import create_checked, read_checked_json, readable
from stepweave.storage.revisions import Outdated, Revision, Revisions
from stepweave.web.server import Photos, Refused

Side = Literal["a", "tie", "b"]

_FORMAT = 1
_BLOCK = 10  # judges go through the same blocks of pairs, so those who stop early still overlap


@dataclass(frozen=True)
class Pair:
    id: str
    texts: Mapping[str, Sequence[str]]  # by run: the digest of all its texts
    photos: Photos
    materials: Sequence[str] = ()
    language: str | None = None


@dataclass(frozen=True)
class Judgment:
    id: str
    shown_as_a: str  # a run
    choices: dict[str, str]  # by criterion: a run, or "tie"
    first_at: str | None = None  # of a changed answer: when the judge first answered


class Round:
    def __init__(self, folder: Location, runs: Sequence[str], criteria: Sequence[str]) -> None:
        """Whoever opens it first draws the secret, and settles which run reports call the first."""
        self.criteria, self.store = criteria, Revisions(folder, Judgment, checked=True)
        file = folder / "round.json"
        new = {"version": _FORMAT, "runs": runs, "criteria": criteria, "secret": secrets.token_hex(32)}
        with suppress(FileExistsError):
            if not file.exists():
                create_checked(file, json.dumps(new).encode())
        try:
            stored = readable(read_checked_json(file), _FORMAT, file)
            (first, second), self._secret = stored["runs"], bytes.fromhex(stored["secret"])
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{file} is damaged. Restore it, as it tells who has judged what.") from None
        self.runs: tuple[str, str] = (first, second)

    @property
    def key(self) -> str:
        return self._draw("round")

    def pair_key(self, pair: Pair) -> str:
        return self._draw("pair", pair.id)

    def order(self, pairs: Sequence[Pair], judge: str) -> list[Pair]:
        """Judged pairs come first, in the order of judging, since more pairs shuffle the last block anew."""
        saves = self.judged(pairs, judge)

        def place(at: int) -> tuple[object, ...]:
            drawn = at // _BLOCK, self._draw("order", judge.casefold(), pairs[at].id)
            return saves[at] is None, _first_at(saves[at]), drawn

        return [pairs[at] for at in sorted(range(len(pairs)), key=place)]

    def sides(self, pair: Pair, judge: str) -> dict[Side, str]:
        is_swapped = int(self._draw("sides", judge.casefold(), pair.id), 16) % 2
        return {"a": self.runs[is_swapped], "tie": "tie", "b": self.runs[1 - is_swapped]}

    def judged(self, pairs: Sequence[Pair], judge: str) -> list[Revision[Judgment] | None]:
        saves = self.store.newest()
        return [saves.get(self._save_key(pair, judge)) for pair in pairs]

    def save(self, pair: Pair, judge: str, choices: Mapping[str, Side], revision: int) -> None:
        if set(choices) != set(self.criteria):
            raise Refused(422, "Answer every question.")
        sides, [earlier] = self.sides(pair, judge), self.judged([pair], judge)
        runs = {each: sides[choices[each]] for each in self.criteria}
        judgment = Judgment(pair.id, sides["a"], runs, _first_at(earlier))
        try:
            self.store.add(self._save_key(pair, judge), judgment, by=judge, after=revision)
        except Outdated:
            raise Refused(409, "This pair was judged under your name in another tab.") from None

    def _save_key(self, pair: Pair, judge: str) -> str:
        return self._draw("save", judge.casefold(), pair.id)

    def _draw(self, *about: str) -> str:
        """Random to whoever lacks the secret, and the same after every restart."""
        return hmac.new(self._secret, json.dumps(about).encode(), "sha256").hexdigest()[:24]


def _first_at(save: Revision[Judgment] | None) -> str | None:
    return (save.content.first_at or save.at) if save else None
