import shutil
from contextlib import ExitStack
from threading import Thread

import pytest
from playwright.sync_api import expect, sync_playwright

from stepweave.jobs.annotating import annotate
from tests.web.rig import in_thread, press, small_corpus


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

        def start(suggest=None, port=0, corpus=corpus):
            def serve(server):
                annotate(str(corpus), server, print, suggest=suggest, workspace=None)

            return servers.enter_context(in_thread(serve, port))

        start.stop_all = servers.close
        yield start
        Thread(target=servers.pop_all().close).start()  # uvicorn sleeps for 0.2 s as it stops


@pytest.fixture(scope="session")
def tab():
    """All tests share it, since opening a window takes longer than most of them."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    expect.set_options(timeout=15_000)  # for a busy machine
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[offline, "--disable-gpu"])
        tab = browser.new_context().new_page()
        tab.add_init_script("window.clock = 0; performance.now = () => clock")
        tab.on("dialog", lambda asking: asking.accept())  # whether to leave unsaved work
        yield tab


@pytest.fixture
def page(tab):
    tab.set_viewport_size({"width": 1366, "height": 768})
    yield tab
    tab.unroute_all(behavior="ignoreErrors")
    tab.emulate_media(media="null")


@pytest.fixture
def visit(page):
    """Opens a page under a name. A script's error, or anything that its policy blocks, fails the test."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda line: "Content Security Policy" in line.text and faults.append(line.text),
        "request": lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url),
    }

    def forget():
        page.evaluate("location.protocol === 'http:' && (sessionStorage.clear(), localStorage.clear())")

    def open_page(client, person="tester"):
        forget()
        page.goto(client.url)
        page.get_by_label("Your name").fill(person)
        page.keyboard.press("Enter")
        press(page, "pause")
        return page

    for event, listener in listeners.items():
        page.on(event, listener)
    yield open_page
    forget()  # a later server may get the same port
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert faults == []
