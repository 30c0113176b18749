import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from stepweave.jobs.annotating import annotate
from tests.web.rig import in_thread, small_corpus


@pytest.fixture(autouse=True)
def _no_token(monkeypatch):
    monkeypatch.delenv("STEPWEAVE_TOKEN", raising=False)


@pytest.fixture
def corpus(tmp_path):
    return small_corpus(tmp_path / "corpus")


@pytest.fixture
def annotating(corpus):
    """Starts a server on the corpus, and gives a client of it."""
    with ExitStack() as servers:

        def start(suggest=None, port=0):
            def serve(server):
                annotate(str(corpus), server, print, suggest=suggest, workspace=None)

            return servers.enter_context(in_thread(serve, port))

        start.stop_all = servers.close
        yield start


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[offline])


@pytest.fixture
def visit(browser):
    """Opens a page under a name. A script's error, or anything that its policy blocks, fails the test."""
    faults = []

    def open_page(client, person="tester"):
        page = contexts.enter_context(browser.new_context(viewport={"width": 1366, "height": 768})).new_page()
        page.on("dialog", lambda asking: asking.accept())  # whether to leave unsaved work
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
        page.goto(client.url)
        page.get_by_label("Your name").fill(person)
        page.keyboard.press("Enter")
        page.wait_for_selector("body[aria-busy=false]")
        page.wait_for_timeout(300)  # before that, an Enter counts as a double press
        return page

    with ExitStack() as contexts:
        yield open_page
    assert faults == []
