"""One line of `procedures.jsonl`, after it has passed every check, and the split that it belongs to."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

PROCEDURES_FILE = "procedures.jsonl"
UNSTATED = "unstated"  # the kind of a tree without `by`
RULES = "rules"  # the kind of a derived tree
SPLITS = ("train", "val", "test")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "dev", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Step:
    """A step with neither `image` nor `features` has a missing photo. Paths are relative to the corpus."""

    text: str
    image: str | None = None
    features: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Tree:
    materials: tuple[int, ...]  # the step that takes each material
    steps: tuple[int | None, ...]  # the later step that takes each step's product; None for the last
    by: str | None = None  # person, rules, model or synthetic
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Procedure:
    id: str
    steps: tuple[Step, ...]
    split: str  # as given, or else from the hash of its group or id
    line: int = 0  # in procedures.jsonl, from 1
    title: str | None = None
    language: str | None = None
    domain: str | None = None
    group: str | None = None
    materials: tuple[str, ...] = ()
    tree: Tree | None = None
    references: tuple[str, ...] = ()  # further whole texts to score against
    synthetic: bool = False
    extra: Mapping[str, Any] = field(default_factory=dict)  # fields that Stepweave does not know
    has_split: bool = field(default=True, compare=False)  # whether its line gives one
    joined: str | None = None  # in a fold, names the groups that stay together for what they share


def hashed_split(name: str) -> str:
    """Split by group or id, 80/10/10. It depends on the name alone, so new procedures never move old ones."""
    tenth = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "big") % 10
    return {8: "val", 9: "test"}.get(tenth, "train")
