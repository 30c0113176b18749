"""MyFixit's repair guides, one a line. Guides repeat each other's steps, under the same StepId."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stepweave.corpus.importers.draft import Draft
from stepweave.corpus.importers.json_files import listed, objects, values
from stepweave.corpus.importers.source import Source
from stepweave.corpus.importers.texts import position, tidy

SUFFIXES: tuple[str, ...] = (".json", ".jsonl")
IS_DATA_SET = True


def claims(source: Source, file: Path) -> bool:
    return '"Guidid"' in source.head(file)


def read(source: Source, file: Path) -> Iterator[Draft]:
    for place, guide in values(source, file):
        if not isinstance(guide, dict) or "Guidid" not in guide:
            source.report.skip("procedure", 'it is no object with a "Guidid"', place)
            continue
        steps = sorted(objects(guide.get("Steps")), key=lambda step: position(step.get("Order")) or 0)
        tools = (
            tidy(name) for tool in objects(guide.get("Toolbox")) for name in listed(tool.get("Name"))[:1]
        )
        record = {
            "id": guide["Guidid"],
            "title": tidy(guide.get("Title")),
            "language": "en",
            "domain": "repairs",
            "materials": [tool for tool in tools if tool not in ("", "NA")],
            "steps": [_step(step) for step in steps],
            **({"url": url} if (url := tidy(guide.get("Url"))) else {}),
        }
        source.report.unused_photos(
            (each for step in steps for each in listed(step.get("Images"))[1:]), place
        )
        yield Draft(record, file, place, parts=[part for step in steps if (part := tidy(step.get("StepId")))])


def _step(step: dict[str, Any]) -> dict[str, Any]:
    lines = " ".join(tidy(line.get("Text")) for line in objects(step.get("Lines")))
    photos = map(tidy, listed(step.get("Images")))
    return {"text": tidy(step.get("Text_raw")) or tidy(lines), "image": next(filter(None, photos), None)}
