"""A merging tree as in Nishimura's Figure 4: a row for each material, a column for each step."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from markupsafe import Markup
from rich.cells import cell_len

from stepweave.reports.escaping import printable
from stepweave.reports.labels import cut_to
from stepweave.reports.templating import html_templates

Links = Sequence[int | None]  # the step that takes each material or product; None where none does yet

_ROW, _MARGIN, _BEND = 26, 18, 9  # pixels
_COLUMN, _NARROW_COLUMN, _MOST_WIDE_COLUMNS = 58, 30, 8
_LABEL_CELLS, _CELL = 28, 7.4  # text cannot be measured here, so a cell is as wide as in a wide font
_COLOURS = ("#0067a3", "#b3560a", "#0b7a5a", "#8a4a9c", "#a3364f", "#6b6414")
_LOOSE = "#7d858f"


@dataclass
class TreeNode:
    step: int | None = None
    material: str | None = None
    inputs: list["TreeNode"] = field(default_factory=list)
    row: int = 0
    colour: str = _LOOSE


def draw_tree(
    materials: Sequence[str], material_links: Links, step_links: Links, removed: Collection[int] = ()
) -> Markup:
    """SVG with no style sheet of its own. Materials past the last link are left out."""
    nodes = lay_out(materials, material_links, step_links, removed)
    labels = {name: cut_to(printable(name), _LABEL_CELLS) for name in materials[: len(material_links)]}
    left = round(_CELL * max(map(cell_len, labels.values()), default=0)) + _MARGIN
    column = _COLUMN if len(step_links) <= _MOST_WIDE_COLUMNS else _NARROW_COLUMN

    def x(node: TreeNode) -> int:
        return left if node.step is None else left + _MARGIN + column * node.step + column // 2

    def y(node: TreeNode) -> int:
        return _ROW * (node.row + 1) + _ROW // 2

    def path(source: TreeNode, taker: TreeNode) -> str:
        bend = f"H{x(taker) - _BEND}q{_BEND} 0 {_BEND} -{_BEND}V{y(taker)}"
        return f"M{x(source)} {y(source)}{f'H{x(taker)}' if source.row == taker.row else bend}"

    svg = html_templates().get_template("tree.svg.j2")
    return Markup(
        svg.render(
            width=left + _MARGIN + column * len(step_links),
            height=max(map(y, nodes), default=0) + _MARGIN,
            prefix="Step " if column == _COLUMN else "",
            # Backwards, so that a branch is drawn over those that join it from further down.
            edges=[(path(each, node), each.colour) for node in nodes for each in reversed(node.inputs)],
            steps=[(node, x(node), y(node)) for node in nodes if node.step is not None],
            materials=[(n, labels[n.material], x(n), y(n)) for n in nodes if n.material is not None],
        )
    )


def lay_out(
    materials: Sequence[str], material_links: Links, step_links: Links, removed: Collection[int] = ()
) -> list[TreeNode]:
    """Each subtree gets a band of rows to itself, with its root in the first, so no two lines cross."""
    steps = {index: TreeNode(step=index) for index in range(len(step_links)) if index not in removed}
    leaves = [TreeNode(material=name) for name in materials[: len(material_links)]]
    roots: list[TreeNode] = []
    links = [*(step_links[index] for index in steps), *material_links]
    for node, link in zip([*steps.values(), *leaves], links, strict=False):
        (steps[link].inputs if link in steps and link is not None else roots).append(node)

    rows, colours = count(), count()
    for root in roots:
        if root.inputs:
            _place(root, rows, colours)
    if lone := [root for root in roots if root.step is not None and not root.inputs]:
        shared = next(rows)
        for root in lone:
            root.row = shared
    for root in roots:
        if root.step is None:
            root.row = next(rows)
    return [*steps.values(), *leaves]


def _place(root: TreeNode, rows: Iterator[int], colours: Iterator[int]) -> None:
    """Without recursion, as a procedure may have hundreds of steps."""
    waiting = [(root, "")]
    while waiting:
        node, colour = waiting.pop()
        # A line runs from its first material to the step where it joins another, in one row and one colour.
        row = next(rows)
        colour = colour if node.step is None else _COLOURS[next(colours) % len(_COLOURS)]
        while True:
            node.row, node.colour = row, colour
            if not node.inputs:
                break
            node, *others = node.inputs
            waiting += [(other, colour) for other in reversed(others)]
