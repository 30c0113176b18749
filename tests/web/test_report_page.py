"""A report, in Chromium."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from stepweave.reports.comparison import Comparison
from stepweave.reports.folder import write_report
from stepweave.storage import DiskLocation
from tests.reports.studies import Studies

# As MLflow shows an artifact.
VIEWER = """([html, width, height]) => {
    const frame = document.createElement("iframe");
    Object.assign(frame, {sandbox: "allow-scripts", width, height});
    frame.src = URL.createObjectURL(new Blob([html], {type: "text/html"}));
    document.body.append(frame);
}"""


SMALLEST_LABEL = """texts => Math.min(...texts.map(text => {
    const {a, b} = text.getScreenCTM();
    return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
}))"""
BROKEN_WORDS = """cells => cells.flatMap(cell => [...cell.firstChild.data.matchAll(/\\w+/g)].filter(word => {
    const range = new Range();
    range.setStart(cell.firstChild, word.index);
    range.setEnd(cell.firstChild, word.index + word[0].length);
    return range.getClientRects().length > 1;
}).map(word => word[0]))"""
RIGHTMOST = "tables => Math.max(...tables.map(table => table.getBoundingClientRect().right))"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """With as many columns as a real study has, and four texts for each step."""
    folder = DiskLocation(tmp_path_factory.mktemp("report"))
    studies = Studies(folder / "kitchen", procedures=8)
    trials = [studies.trial({"tau": tau}, 0, skill, tree=True) for tau, skill in ((0.5, 0.7), (5.0, 0.5))]
    record = studies.record("temperature", {"tau": [0.5, 5.0]}, trials, [0])
    for scores in (trial.scores["test"] for trial in trials):
        for name in ("meteor_nltk", "meaning", "grounding", "a_plugins_score", "another_score"):
            scores.values[name], scores.statistics[name] = scores.values["cider"], scores.statistics["cider"]
            scores.signatures[name] = name
    samples = [replace(each, beside=dict.fromkeys("abc", each.reference)) for each in record.samples]
    return write_report(Comparison.of(replace(record, samples=samples)), folder / "report")[0]


def in_viewer(page, report, width, height):
    page.goto("about:blank")
    page.evaluate(VIEWER, [report.read_bytes().decode(), width, height])
    expect((frame := page.frame_locator("iframe")).locator("#provenance")).to_be_attached()
    return frame


def test_the_first_screen_has_the_answer(page, report):
    frame = in_viewer(page, report, 1340, 740)
    for part in (".lead", ".floors >> nth=0", "#table-answer table", "#figure-sweep svg:visible"):
        expect(frame.locator(part)).to_be_in_viewport(ratio=0.99)


def test_it_is_legible_in_mlflows_viewer_on_a_first_visit(page, report):
    frame = in_viewer(page, report, 500, 480)
    for part in (".lead", ".floors >> nth=0", "#table-answer .best th"):
        expect(frame.locator(part)).to_be_in_viewport(ratio=0.99)
    assert frame.locator("html").evaluate("html => html.scrollWidth") == 500
    assert 10 < frame.locator(".plot svg:visible text").evaluate_all(SMALLEST_LABEL) < 16
    cells = frame.locator("article td[dir]")
    assert cells.count() > 20
    assert cells.evaluate_all(BROKEN_WORDS) == []
    best = frame.locator("#table-text .scroll .best")
    best.locator("td").last.scroll_into_view_if_needed()
    expect(best.locator("td").first).not_to_be_in_viewport()
    expect(best.locator("th")).to_be_in_viewport(ratio=0.99)


@pytest.mark.parametrize(("media", "width"), [("screen", 1920), ("print", 703)])  # A4 within its margins
def test_no_table_is_cut_off(page, report, media, width):
    page.set_viewport_size({"width": width, "height": 1000})
    page.emulate_media(media=media)
    page.goto(report.uri)
    assert page.locator("table:visible").evaluate_all(RIGHTMOST) <= width
    assert page.locator(".scroll").evaluate_all("all => all.every(e => e.scrollWidth <= e.clientWidth)")
    cells = page.locator("#table-text td:visible").all_text_contents()
    assert sorted(cells) == sorted(page.locator("#table-text .scroll td").all_text_contents())


@pytest.mark.parametrize("by_keyboard", [False, True])
@pytest.mark.parametrize("is_in_viewer", [False, True])
def test_a_link_leads_to_its_section(page, report, is_in_viewer, by_keyboard):
    frame = in_viewer(page, report, 500, 480) if is_in_viewer else page.goto(report.uri) and page
    page.evaluate("addEventListener('scrollend', () => { document.body.dataset.scrolled = scrollY > 500 })")
    if by_keyboard:
        frame.get_by_role("button", name="Sample outputs").press("Enter")
    else:
        frame.locator("nav").get_by_text("Sample outputs").click()
    expect(frame.get_by_role("heading", name="Sample outputs")).to_be_in_viewport()
    if not is_in_viewer:
        expect(page.locator("body")).to_have_attribute("data-scrolled", "true")  # Back does not stop a scroll
        page.go_back()
        expect(page.locator("h1")).to_be_in_viewport()
