"""The routes of the judge page (Chandu's Figure 2). They speak of sides A and B, and never of runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fastapi import BackgroundTasks, FastAPI

from stepweave.reports.judgments import CRITERIA
from stepweave.web.rounds import Pair, Round, Side
from stepweave.web.server import Person, Refused, new_app


@dataclass(frozen=True)
class Answer:
    person: Person
    revision: int
    choices: dict[str, Side]


def judge_app(round_: Round, pairs: Sequence[Pair], on_finish: Callable[[], object]) -> FastAPI:
    """`on_finish` is called after a save that leaves its judge with no pair to do."""
    app = new_app("judge", round_.key, lambda key: pair_of(key).photos)
    by_key = {round_.pair_key(pair): pair for pair in pairs}

    def pair_of(key: str) -> Pair:
        if key not in by_key:
            raise Refused(404, "This round has no such pair. Reload the page.")
        return by_key[key]

    @app.get("/api/pairs")
    def progress(person: Person) -> dict[str, Any]:
        order = round_.order(pairs, person)
        saves = round_.judged(order, person)
        return {
            "criteria": [{"key": each, **CRITERIA[each]._asdict()} for each in round_.criteria],
            "pairs": [
                {"key": round_.pair_key(pair), "done": save is not None}
                for pair, save in zip(order, saves, strict=True)
            ],
        }

    @app.get("/api/pairs/{key}")
    def show(key: str, person: Person) -> dict[str, Any]:
        pair = pair_of(key)
        sides, [save] = round_.sides(pair, person), round_.judged([pair], person)
        side_of = {run: side for side, run in sides.items()}
        steps = zip(pair.photos, pair.texts[sides["a"]], pair.texts[sides["b"]], strict=True)
        return {
            "key": key,
            "language": pair.language,
            "materials": pair.materials,
            "steps": [{"photo": bool(photo), "a": a, "b": b} for photo, a, b in steps],
            "revision": save.number if save else 0,
            "choices": {name: side_of[run] for name, run in save.content.choices.items()} if save else {},
        }

    @app.post("/api/pairs/{key}")
    def save(key: str, body: Answer, afterwards: BackgroundTasks) -> dict[str, Any]:
        round_.save(pair_of(key), body.person, body.choices, body.revision)
        if all(round_.judged(pairs, body.person)):
            afterwards.add_task(on_finish)
        return show(key, body.person)

    return app
