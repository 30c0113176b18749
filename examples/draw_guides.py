"""Writes synthetic recipes as Markdown guides, for the tutorial: python examples/draw_guides.py FOLDER"""

import shutil
import sys
import tempfile
from pathlib import Path

from stepweave.corpus.reader import read_procedures
from stepweave.corpus.synthetic import draw_kitchen
from stepweave.storage import DiskLocation


def draw_guides(folder: Path, count: int = 200) -> None:
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        draw_kitchen(kitchen := DiskLocation(Path(scratch)), count)
        for recipe in read_procedures(kitchen):
            lines = ["---\nsynthetic: true\n---", f"# {recipe.title}", "## Ingredients"]
            lines.append("\n".join(f"- {name}" for name in recipe.materials))
            for number, step in enumerate(recipe.steps, start=1):
                photo = f"photos/{recipe.id}-{number}.png"
                shutil.copy(kitchen.path / str(step.image), folder / photo)
                lines += [f"## Step {number}", step.text, f"![]({photo})"]
            (folder / f"{recipe.id}.md").write_text("\n\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    draw_guides(Path(sys.argv[1]))
