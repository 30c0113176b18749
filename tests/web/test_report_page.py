"""A report, in Chromium."""

from playwright.sync_api import expect

from stepweave.reports.comparison import Comparison
from stepweave.reports.folder import write_report
from stepweave.storage import DiskLocation
from tests.reports.studies import Studies

# As MLflow shows an artifact.
VIEWER = """html => {
    const frame = document.createElement("iframe");
    Object.assign(frame, {sandbox: "allow-scripts", width: 1340, height: 740});
    frame.src = URL.createObjectURL(new Blob([html], {type: "text/html"}));
    document.body.append(frame);
}"""


def test_the_first_screen_has_the_answer_and_the_links_work_in_mlflows_viewer(browser, tmp_path):
    record = Studies(DiskLocation(tmp_path / "kitchen"), procedures=8).temperature()
    report, *_ = write_report(Comparison.of(record), DiskLocation(tmp_path / "report"))
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        (page := context.new_page()).evaluate(VIEWER, report.read_bytes().decode())
        frame = page.frame_locator("iframe")
        for part in (".lead", "#table-answer table", "#figure-sweep svg"):
            expect(frame.locator(part)).to_be_in_viewport(ratio=0.99)
        frame.get_by_role("link", name="Sample outputs").click()
        expect(frame.get_by_role("heading", name="Sample outputs")).to_be_in_viewport()
