"""The annotate page (Nishimura's Figure 2): its queue of procedures, and its routes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Annotated, Any

from fastapi import FastAPI, Query
from pydantic import Field

from stepweave.corpus import annotations
from stepweave.corpus.annotations import Annotation, TreeDraft, carried_over, is_current, key_of, text_digest
from stepweave.corpus.photos import read_file
from stepweave.corpus.records import Procedure, Tree
from stepweave.digests import digest
from stepweave.reports.tree_drawing import draw_tree
from stepweave.storage import Location
from stepweave.storage.revisions import Outdated, Revision
from stepweave.web.server import Person, Photos, Refused, new_app

_Count = Annotated[int, Query(ge=1, le=1000)]
Saves = dict[str, Revision[Annotation]]


@dataclass(frozen=True)
class Suggestion:
    tree: Tree | None
    source: str  # as Annotation.started_from
    confidence: float | None = None


@dataclass(frozen=True)
class Start:
    """Where a drawing came from. It stays with the drawing, as the server may since suggest another."""

    source: Annotated[str, Field(pattern=r"^(nothing|corpus|rules|run .{1,4096})$")]
    draft: TreeDraft
    changed: bool = False  # by an earlier save


@dataclass(frozen=True)
class Save:
    person: Person
    basis: str  # this, the revision and the start are as the page was given them
    revision: int
    draft: TreeDraft
    start: Start | None = None


@dataclass(frozen=True)
class Withdrawal:
    person: Person
    revision: int


@dataclass(frozen=True)
class Unsaved:
    draft: TreeDraft
    listed: tuple[str, ...]


Suggest = Callable[[Procedure], Suggestion | None]


def has_persons_tree(procedure: Procedure) -> bool:
    return procedure.tree is not None and procedure.tree.by == "person"


class AnnotationQueue:
    """Which procedure comes next, what it starts from, and whether a save is accepted.

    `procedures` are the originals, in the order in which to offer them. The public methods are the page's
    routes, and FastAPI checks each request against their annotations.
    """

    def __init__(self, corpus: Location, procedures: Sequence[Procedure], suggest: Suggest) -> None:
        self.corpus, self._suggest = corpus, suggest
        self._store = annotations.annotations_of(corpus)
        self._procedures = {key_of(each): each for each in procedures}
        self._came_done = {key for key, each in self._procedures.items() if has_persons_tree(each)}
        self._verdicts: dict[tuple[str, str], bool] = {}
        self._open: dict[str, str] = {}  # by person, the key that they opened last
        # A tree whose text has changed stops every job, so those come first.
        saves = self._store.newest()
        self._order = sorted(self._procedures, key=lambda key: self._state(key, saves) != "stale")

    def _procedure(self, key: str) -> Procedure:
        if key not in self._procedures:
            raise Refused(404, "The corpus has no such procedure.")
        return self._procedures[key]

    def next_key(self, person: Person, after: str | None = None) -> dict[str, str | None]:
        """The next without a person's tree, going round. What others have open comes last."""
        start = self._order.index(after) + 1 if after in self._procedures else 0
        saves, taken = self._store.newest(), {key for who, key in self._open.copy().items() if who != person}
        ahead = self._order[start:] + self._order[:start]
        waiting = (key for key in ahead if self._state(key, saves) != "done")
        return {"key": min(islice(waiting, len(taken) + 1), key=taken.__contains__, default=None)}

    def find(self, words: str = "", most: _Count = 50) -> list[dict[str, Any]]:
        saves, wanted = self._store.newest(), words.casefold().split()
        named = ((key, self._procedures[key]) for key in self._order)
        matches = (
            {"key": key, "id": each.id, "title": each.title, "state": self._state(key, saves)}
            for key, each in named
            if all(word in f"{each.id} {each.title or ''}".casefold() for word in wanted)
        )
        return list(islice(matches, most))

    def show(self, key: str, person: Person) -> dict[str, Any]:
        procedure, saves = self._procedure(key), self._store.newest()
        self._open[person] = key
        start, confidence = self._start(procedure, save := saves.get(key))
        done = {each for each in self._came_done | saves.keys() if each in self._procedures}
        return {
            "key": key,
            **{name: getattr(procedure, name) for name in ("id", "title", "language", "split", "synthetic")},
            "materials": procedure.materials,
            "steps": [{"text": step.text, "photo": bool(step.image)} for step in procedure.steps],
            "basis": text_digest(procedure),
            "state": self._state(key, saves),
            "start": start,
            "draft": start.draft,
            "confidence": confidence,
            "revision": save.number if save else 0,
            "saved": {"by": save.by, "at": save.at} if save and not save.content.withdrawn else None,
            "done": sum(self._state(each, saves) == "done" for each in done),
            "total": len(self._order),
        }

    def save(self, key: str, save: Save) -> dict[str, Any]:
        """Like `withdraw`, it answers with what is then stored."""
        procedure, draft, shown = self._procedure(key), save.draft, self.show(key, save.person)
        if save.basis != shown["basis"]:
            raise Refused(412, "The text has changed since you began this tree. Check it, and save again.")
        if faults := list(annotations.faults(draft, procedure)):
            raise Refused(422, *faults)
        if (shown["state"], shown["revision"], shown["draft"]) == ("done", save.revision, draft):
            return shown  # an unchanged tree stays its author's
        start = save.start or shown["start"]
        changed = start.changed or replace(start.draft, materials=draft.materials) != draft
        annotation = Annotation(procedure.id, save.basis, draft, start.source, changed, procedure.materials)
        return self._add(key, annotation, save.person, save.revision)

    def withdraw(self, key: str, asked: Withdrawal) -> dict[str, Any]:
        if not (save := annotations.not_withdrawn(self._store.newest()).get(key)):
            raise Refused(409, "This procedure has no saved tree now.")
        return self._add(key, replace(save.content, withdrawn=True), asked.person, asked.revision)

    def carry_over(self, key: str, unsaved: Unsaved) -> TreeDraft:
        return carried_over(unsaved.draft, unsaved.listed, self._procedure(key))

    def drawing(self, key: str, draft: TreeDraft) -> dict[str, str]:
        if not draft.fits(self._procedure(key)):
            raise Refused(422, "The links do not fit this procedure. Reload the page.")
        return {"svg": str(draw_tree(draft.materials, draft.material_links, draft.step_links, draft.removed))}

    def photos(self, key: str) -> Photos:
        paths = (step.image for step in self._procedure(key).steps)
        return [partial(read_file, self.corpus, path) if path else None for path in paths]

    def _add(self, key: str, annotation: Annotation, person: str, revision: int) -> dict[str, Any]:
        try:
            self._store.add(key, annotation, by=person, after=revision, version=annotation.format)
        except Outdated:
            newest = self._store.newest().get(key)
            deed = "unconfirmed" if newest and newest.content.withdrawn else "saved"
            news = f"{newest.by} {deed} this procedure" if newest else "This procedure's saves were deleted"
            raise Refused(409, f"{news} after you opened it.") from None
        return self.show(key, person)

    def _start(self, procedure: Procedure, save: Revision[Annotation] | None) -> tuple[Start, float | None]:
        """The saved tree or else a suggestion, and how sure a model is of that."""
        if save and not (drawn := save.content).withdrawn:
            draft = drawn.draft
            if not is_current(drawn, procedure):
                draft = carried_over(draft, drawn.listed, procedure)
            if draft != drawn.draft and {*draft.material_links, *draft.step_links} == {None}:
                return Start("nothing", draft), None  # no link of it holds for the new text
            return Start(drawn.started_from, draft, drawn.changed), None
        found = None if has_persons_tree(procedure) else self._suggest(procedure)
        if not found and (tree := procedure.tree):
            source = str(tree.extra.get("started_from"))  # `import` keeps that of an annotated tree
            found = Suggestion(tree, source if source.startswith("run ") else "corpus")
        found = found or Suggestion(None, "nothing")
        return Start(found.source, TreeDraft.of(procedure, found.tree)), found.confidence

    def _state(self, key: str, saves: Saves) -> str:
        if not (save := saves.get(key)) or save.content.withdrawn:
            return "done" if key in self._came_done else "new"
        if (key, save.at) not in self._verdicts:
            self._verdicts[key, save.at] = is_current(save.content, self._procedures[key])
        return "done" if self._verdicts[key, save.at] else "stale"


def annotate_app(queue: AnnotationQueue) -> FastAPI:
    app = new_app("annotate", digest(queue.corpus.uri), queue.photos)
    app.get("/api/next")(queue.next_key)
    app.get("/api/procedures")(queue.find)
    app.get("/api/procedures/{key}")(queue.show)
    app.post("/api/procedures/{key}")(queue.save)
    app.post("/api/procedures/{key}/withdrawal")(queue.withdraw)
    app.post("/api/procedures/{key}/carried")(queue.carry_over)
    app.post("/api/procedures/{key}/drawing")(queue.drawing)
    return app
