"""Real servers on loopback, and a small corpus and two runs to serve."""

import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import urlsplit

import requests

from stepweave.evaluation.predictions import Prediction, write_predictions
from stepweave.runs.records import Run, TrialResult
from stepweave.storage.integrity import write_checked_json
from stepweave.tracking.tracker import Tracker
from stepweave.training.trial import TEST
from stepweave.training.trial_keys import result_key
from stepweave.web.server import Server
from tests.corpus.samples import jsonl, kinpira, noise, record, saved, write_corpus

MARKUP = '<script>document.title = "run"</script><img src=x>'
# Three materials, each taken by its own step, and the first two products by the third step.
WHOLE = {
    "materials": ["burdock", "carrot", "soy sauce"],
    "material_links": [0, 1, 2],
    "step_links": [2, 2, None],
}
_ANSWERED = """async () => {
    while (document.body.ariaBusy !== "false") await new Promise((resolve) => setTimeout(resolve, 5));
}"""


def press(page, keys):
    """Each waits for the server's answer, and `settle` only waits. Only `pause` moves the page's clock."""
    for key in keys.split():
        page.evaluate(_ANSWERED)
        if key == "pause":
            page.evaluate("clock += 2000")
        elif key != "settle":
            page.keyboard.press(key)


def small_corpus(folder):
    texts = ["Wash your hands.", "ごぼうを切る。", MARKUP]
    steps = [{"text": text, "image": "images/a.png"} for text in texts]
    records = [
        kinpira(
            tree=None, steps=[{"text": step["text"], "image": "images/a.png"} for step in kinpira()["steps"]]
        ),
        record(
            "../ごぼう",
            title=MARKUP,
            language="ja",
            split="val",
            materials=["ごぼう1本", MARKUP],
            steps=steps,
        ),
        record("tea", split="test"),
    ]
    return write_corpus(folder, jsonl(*records), {"images/a.png": saved(noise().resize((2048, 64)))})


class Client:
    def __init__(self, url):
        self.url, self.session = url, requests.Session()
        self.port = urlsplit(url).port
        self.session.trust_env = False  # a proxy has no part in this

    def request(self, method, path, **options):
        return self.session.request(method, f"{self.url.rpartition('/')[0]}{path}", timeout=20, **options)

    def get(self, path, person="tester", **query):
        answer = self.request("GET", path, params={"person": person, **query})
        assert answer.status_code == 200, answer.text
        return answer.json()

    def post(self, path, person="tester", **body):
        return self.request("POST", path, json={"person": person, **body})

    def next_procedure(self, person="tester", **query):
        return self.get(f"/api/procedures/{self.get('/api/next', person, **query)['key']}", person)

    def save(self, shown, draft, person="tester"):
        seen = {name: shown[name] for name in ("basis", "revision")}
        return self.post(f"/api/procedures/{shown['key']}", person, draft=draft, **seen)


@contextmanager
def in_thread(work, port=0):
    """`work` gets a server to run."""
    with Server("127.0.0.1", port) as server:
        thread = threading.Thread(target=work, args=[server], daemon=True)
        thread.start()
        try:
            (client := Client(server.url)).request("GET", "/")  # waits in the socket's queue until it runs
            yield client
        finally:
            server.stop()
            thread.join()


@contextmanager
def until_killed(*arguments):
    """The command in its own process, which gets no chance to tidy up."""
    command = [sys.executable, "-m", "stepweave", *map(str, arguments), "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Client(re.search(r"http://\S+", process.stdout.readline())[0])
        finally:
            process.kill()


def stored_run(project, text, **settings):
    """A run as training leaves it, but with a given text for each step, since training needs Ray."""
    trial = project.trial(**settings)
    tests = [entry.procedure for entry in trial.prepared.snapshot.entries(trial.prepared.workspace, "test")]
    predictions = [Prediction(each.id, text and (text,) * len(each.steps)) for each in tests]
    write_predictions(trial.predictions(TEST), predictions)
    write_checked_json(trial.record_file, {"version": 1, "history": []})
    key = result_key(trial)
    own = TrialResult({}, 0, "", "finished", key=trial.key, run_key=key)
    with Tracker(trial.prepared.workspace) as tracker:
        run = tracker.open(Run("stored", key=key, kind="trial", plan=trial.to_json(), trials=[own]))
        return tracker.close(replace(run, status="finished")).run_id
