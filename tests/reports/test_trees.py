"""The drawing of a tree, and the page of a procedure."""

from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepweave.errors import InputError
from stepweave.inference.inputs import read_steps
from stepweave.inference.model_files import Description
from stepweave.inference.page import write_page
from stepweave.reports.tree_drawing import draw_tree, lay_out
from stepweave.settings.schema import Settings
from tests.corpus.samples import noise
from tests.reports.studies import AWKWARD
from tests.reports.test_formats import Page


@st.composite
def unfinished_trees(draw):
    steps = range(draw(st.integers(1, 8)))
    material_links = draw(st.lists(st.sampled_from([*steps, None]), max_size=8))
    return material_links, [draw(st.sampled_from([*steps[step + 1 :], None])) for step in steps]


@settings(derandomize=True, deadline=None)
@given(unfinished_trees())
def test_every_link_is_drawn_and_no_line_meets_another_before_its_step(links):
    material_links, step_links = links
    nodes = lay_out([str(n) for n in range(len(material_links))], *links)
    takers = {(each.step, each.material): node.step for node in nodes for each in node.inputs}
    assert [takers.get((None, str(n))) for n in range(len(material_links))] == material_links
    assert [takers.get((step, None)) for step in range(len(step_links))] == step_links

    owners = {(node.row, -1 if node.step is None else node.step): node for node in nodes}
    assert len(owners) == len(nodes)
    for node in nodes:
        for each in node.inputs:
            along = [(each.row, x) for x in range(0 if each.step is None else each.step + 1, node.step)]
            up = [(row, node.step) for row in range(node.row, each.row + 1)]
            assert all(owners.setdefault(cell, node) is node for cell in along + up)


def test_the_longest_procedure_and_any_name_give_well_formed_svg():
    svg = ElementTree.fromstring(draw_tree([AWKWARD, "a\0b"], [0, None], [*range(1, 500), None]))
    assert [title.text for title in svg.iterfind(".//{*}title")] == [AWKWARD, r"a\x00b"]
    assert len(svg.findall(".//{*}path[@class='link']")) == 500


def test_the_page_stands_alone_and_keeps_text_as_text(tmp_path):
    parts = Description("0" * 32, Settings(), (), False, None, None), read_steps([noise(), None]), [AWKWARD]
    tree = {"materials": [0], "steps": [1, None]}
    write_page(file := tmp_path / "a.html", *parts, {"steps": [AWKWARD, ""], "tree": tree})
    page = Page(file.read_text(encoding="utf-8"))
    assert [page.tags.count(tag) for tag in ("img", "svg", "script")] == [1, 1, 0]
    assert all(value.startswith("data:") for name, value in page.attributes if name in ("src", "href"))
    assert {AWKWARD, "no photo", "nothing written", "step 1"} <= set(page.texts)

    write_page(file, *parts, {"steps": []})
    assert not {"nothing written", "Merging tree"} & set(Page(file.read_text(encoding="utf-8")).texts)
    with pytest.raises(InputError, match="cannot write the page"):
        write_page(tmp_path, *parts, {"steps": []})
