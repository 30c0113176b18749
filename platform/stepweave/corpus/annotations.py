"""What people make of a procedure in `annotate`. It is kept beside the corpus's file, which never changes."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from stepweave.corpus import limits
from stepweave.corpus.problems import quote
from stepweave.corpus.records import Procedure, Tree
from stepweave.corpus.tokenizers import visible
from stepweave.digests import digest
from stepweave.storage import Location
from stepweave.storage.revisions import Revision, Revisions


@dataclass(frozen=True)
class TreeDraft:
    """A tree that may be unfinished. Indices are those of the original procedure, removed steps included."""

    materials: tuple[str, ...]  # their names. Those that the person added come last.
    material_links: tuple[int | None, ...]
    step_links: tuple[int | None, ...]
    removed: tuple[int, ...] = ()

    @staticmethod
    def of(procedure: Procedure, tree: Tree | None) -> "TreeDraft":
        """A model that reads no materials links none."""
        names = procedure.materials
        material_links = tree.materials if tree and tree.materials else (None,) * len(names)
        return TreeDraft(names, material_links, tree.steps if tree else (None,) * len(procedure.steps))

    def fits(self, procedure: Procedure) -> bool:
        steps = range(len(procedure.steps))
        return (
            len(procedure.materials) <= len(self.materials) == len(self.material_links) <= limits.MATERIALS
            and len(self.step_links) == len(steps)
            and all(link is None or link in steps for link in (*self.material_links, *self.removed))
            and all(link is None or link in steps[step + 1 :] for step, link in enumerate(self.step_links))
        )

    @property
    def kept(self) -> list[int]:
        return sorted(set(range(len(self.step_links))) - set(self.removed))


@dataclass(frozen=True)
class Annotation:
    id: str
    text: str  # the digest of the text that the person saw
    draft: TreeDraft
    started_from: str  # nothing, corpus, rules, or "run ID"
    changed: bool  # whether the links differ from those that it started from
    listed: tuple[str, ...] | None = None  # the corpus's names of the materials then; 0.1 stored none
    withdrawn: bool = False  # the procedure is as if nobody had drawn its tree

    format: ClassVar[int] = 2  # which adds withdrawals and added materials


def annotations_of(corpus: Location) -> Revisions[Annotation]:
    return Revisions(corpus / "annotations", Annotation, Annotation.format)


def not_withdrawn(saves: Mapping[str, Revision[Annotation]]) -> dict[str, Revision[Annotation]]:
    return {key: save for key, save in saves.items() if not save.content.withdrawn}


def key_of(procedure: Procedure) -> str:
    """Any id gives a name that is safe in a path and in a URL."""
    return digest(procedure.id)


def text_digest(procedure: Procedure) -> str:
    """Photos may be moved or scaled, and a file saved with other spacing or accents, at no cost in trees."""
    parts = (procedure.materials, [step.text for step in procedure.steps])
    return digest([[" ".join(unicodedata.normalize("NFC", text).split()) for text in part] for part in parts])


def is_current(annotation: Annotation, procedure: Procedure) -> bool:
    return annotation.text == text_digest(procedure) and not any(faults(annotation.draft, procedure))


def carried_over(draft: TreeDraft, listed: Sequence[str] | None, procedure: Procedure) -> TreeDraft:
    """As much of a draft as holds for the procedure's edited text. `listed` were its materials then."""
    now, drawn = procedure.materials, list(zip(draft.materials, draft.material_links, strict=False))
    if listed is None:
        listed = now if len(now) == len(drawn) else draft.materials
    unclaimed, inputs = dict(enumerate(listed[: len(drawn)])), []
    for index, name in enumerate(now):
        if (old := next((each for each, known in unclaimed.items() if known == name), None)) is not None:
            inputs.append(drawn[old])
            del unclaimed[old]
        elif len(now) == len(listed) and index in unclaimed and listed[index] not in now:  # it was reworded
            inputs.append((name, drawn[index][1]))
        else:
            inputs.append((name, None))
    inputs += [added for added in drawn[len(listed) :] if added[0] not in now]
    names, links = tuple(name for name, _ in inputs), tuple(link for _, link in inputs)
    if (carried := replace(draft, materials=names, material_links=links)).fits(procedure):
        return carried
    return TreeDraft(names, (None,) * len(names), (None,) * len(procedure.steps))  # it has other steps now


def faults(draft: TreeDraft, procedure: Procedure) -> Iterator[str]:
    """Why this is not one tree that uses every material. Steps count from 1, as on the page."""
    if not draft.fits(procedure):
        yield "Give one link for each material and step, and let a product go only to a later step."
        return
    if not (kept := draft.kept):
        yield "Keep at least one step."
        return
    for number, (name, link) in enumerate(zip(draft.materials, draft.material_links, strict=True), start=1):
        if not _is_name(name):
            yield f"Material {number} needs a name of 1 to {limits.TEXT_CHARACTERS:,} characters."
        elif link not in kept:
            yield f"No step takes {quote(name)}."
    for step, link in enumerate(draft.step_links):
        if step in kept[:-1] and link not in kept:
            yield f"No later step takes the product of step {step + 1}."
        elif step not in kept[:-1] and link is not None:
            yield f"Step {step + 1} is removed or last, so no step can take its product."


def annotated(procedure: Procedure, save: Revision[Annotation]) -> Procedure:
    """With the person's names, steps and tree. The save must be current."""
    draft, kept = save.content.draft, save.content.draft.kept
    position: dict[int | None, int] = {step: index for index, step in enumerate(kept)}
    tree = Tree(
        materials=tuple(position[link] for link in draft.material_links),
        steps=tuple(position.get(draft.step_links[step]) for step in kept),
        by="person",
        extra={"annotator": save.by, "saved": save.at, "started_from": save.content.started_from},
    )
    steps = tuple(procedure.steps[step] for step in kept)
    return replace(procedure, materials=draft.materials, steps=steps, tree=tree)


def _is_name(name: str) -> bool:
    has_half_character = any("\ud800" <= character <= "\udfff" for character in name)
    return bool(visible(name).strip()) and len(name) <= limits.TEXT_CHARACTERS and not has_half_character
