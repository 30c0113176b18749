"""The annotate server, through its requests."""

import io
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from PIL import Image

from stepweave.cli.main import main
from stepweave.corpus.annotations import annotations_of
from stepweave.corpus.reader import read_procedures
from stepweave.corpus.records import Tree
from tests.corpus.samples import jsonl, kinpira
from tests.web.rig import WHOLE, until_killed

ONE_STEP = {"materials": [], "material_links": [], "step_links": [None]}


def test_only_a_true_tree_that_uses_every_material_is_saved(annotating, corpus):
    client = annotating()
    shown = client.next_procedure()
    for change, reason in [
        ({"material_links": [0, 1, None]}, 'No step takes "soy sauce"'),
        ({"material_links": [0, 1, -1]}, "one link for each"),
        ({"material_links": [0, 1]}, "one link for each"),
        ({"step_links": [2, None, None]}, "product of step 2"),
        ({"step_links": [1, 0, None]}, "only to a later step"),
        ({"step_links": [0, 2, None]}, "only to a later step"),
        ({"removed": [1]}, 'No step takes "carrot"'),
        ({"removed": [0, 1, 2]}, "at least one step"),
        ({"materials": ["burdock", " \u200b", "soy"]}, "Material 2 needs a name"),
        ({"materials": ["burdock", "\ud800", "soy"]}, "lone surrogate"),
        ({"step_links": "2, 2"}, "draft.step_links"),
    ]:
        answer = client.save(shown, WHOLE | change)
        assert answer.status_code == 422
        assert reason in answer.json()["reasons"][0]
    assert "give your name" in client.save(shown, WHOLE, person=" ").text
    assert annotations_of(corpus).newest() == {}


def test_no_route_fails_on_half_a_character(annotating):
    client = annotating()
    shown, half = client.next_procedure(), WHOLE | {"materials": ["burdock", "\ud800", "soy"]}
    path, seen = f"/api/procedures/{shown['key']}", {name: shown[name] for name in ("basis", "revision")}
    answers = [
        client.post(f"{path}/drawing", **half),
        client.post(f"{path}/carried", draft=half, listed=[]),
        client.post(path, draft=WHOLE, start={"source": "rules", "draft": half}, **seen),
    ]
    assert [answer.status_code for answer in answers] == [422] * 3


def test_of_many_who_save_at_once_on_two_servers_one_succeeds(annotating, corpus):
    clients = [annotating(), annotating()]
    shown = clients[0].next_procedure()
    with ThreadPoolExecutor(8) as pool:
        saves = pool.map(lambda n: clients[n % 2].save(shown, WHOLE, f"tester {n}"), range(8))
    answers = [each.status_code for each in saves]
    assert sorted(answers) == [200] + [409] * 7
    assert next(read_procedures(corpus)).tree.extra["annotator"] == f"tester {answers.index(200)}"


def test_two_people_are_offered_different_procedures(annotating):
    client = annotating()
    assert [client.next_procedure(who)["id"] for who in ("one", "two", "one")] == [
        "kinpira",
        "../ごぼう",
        "kinpira",
    ]


def test_a_models_least_sure_tree_comes_first_and_its_source_is_recorded(annotating, corpus, monkeypatch):
    file = corpus / "procedures.jsonl"
    file.write_bytes(re.sub(b'"split": "(val|test)"', b'"split": "train"', file.read_bytes()))
    trees = [Tree((0, 1, 2), (2, 2, None)), Tree((1, 2), (1, 2, None)), Tree((), (None,))]
    model = SimpleNamespace(suggest_trees=lambda *_: list(zip(trees, [0.5, 0.9, 0.1], strict=True)))
    monkeypatch.setitem(sys.modules, "stepweave.jobs.suggesting", model)
    client = annotating("abc123")
    for name, draft, changed in [
        ("tea", ONE_STEP, False),
        ("kinpira", WHOLE | {"step_links": [1, 2, None]}, True),
    ]:
        shown = client.next_procedure()
        assert shown["id"] == name
        assert client.save(shown, draft).ok
        content = annotations_of(corpus).newest()[shown["key"]].content
        assert (content.started_from, content.changed) == ("run abc123", changed)
    assert client.next_procedure()["confidence"] == 0.9
    assert [each.tree and each.tree.by for each in read_procedures(corpus)] == ["person", None, "person"]


def test_a_model_suggests_nothing_for_validation_and_test(annotating, monkeypatch):
    model = SimpleNamespace(suggest_trees=lambda *_: [(Tree((0, 1, 2), (2, 2, None)), 0.5)])
    monkeypatch.setitem(sys.modules, "stepweave.jobs.suggesting", model)
    client = annotating("abc123")
    shown = [client.next_procedure(who) for who in ("one", "two", "three")]
    sources = {each["split"]: each["start"]["source"] for each in shown}
    assert sources == {"train": "run abc123", "val": "nothing", "test": "nothing"}


def test_an_imported_tree_that_began_as_a_runs_stays_so_when_it_is_edited(annotating, corpus):
    tree = {"materials": [2, 2, 2], "steps": [2, 2, None], "by": "person", "started_from": "run abc"}
    steps = [{"text": step["text"], "image": "images/a.png"} for step in kinpira()["steps"]]
    (corpus / "procedures.jsonl").write_bytes(jsonl(kinpira(tree=tree, steps=steps)).encode())
    client = annotating()
    assert client.save(client.get(f"/api/procedures/{client.get('/api/procedures')[0]['key']}"), WHOLE).ok
    tree = next(read_procedures(corpus)).tree
    assert (tree.materials, tree.extra["started_from"]) == ((0, 1, 2), "run abc")


def test_a_tree_whose_text_changed_comes_first_and_an_old_page_cannot_save(annotating, corpus):
    client, file = annotating(), corpus / "procedures.jsonl"
    old = client.get(f"/api/procedures/{client.get('/api/procedures', words='TEA')[0]['key']}")
    assert client.save(old, ONE_STEP).ok
    file.write_bytes(file.read_bytes().replace(b"Brew", b"Steep"))

    client = annotating()
    assert client.save(old | {"revision": 1}, ONE_STEP).status_code == 412
    shown = client.next_procedure()
    assert (shown["id"], shown["state"], shown["done"]) == ("tea", "stale", 0)
    assert client.save(shown, shown["draft"]).ok
    assert list(read_procedures(corpus))[-1].tree.by == "person"


def test_photos_are_served_small_by_step_and_no_other_file_is(annotating, corpus):
    client = annotating()
    key = client.next_procedure()["key"]
    photo = Image.open(io.BytesIO(client.request("GET", f"/photos/{key}/0").content))
    assert (photo.format, photo.size) == ("JPEG", (1024, 32))
    others = [
        f"/photos/{key}/3",
        f"/photos/{key}/-1",
        "/photos/images/0",
        "/images/a.png",
        "/procedures.jsonl",
    ]
    for path in [*others, "/static/..%2Fserver.py", "/docs"]:
        assert client.request("GET", path).status_code == 404
    (corpus / "images/a.png").write_bytes(b"private notes")
    answer = client.request("GET", f"/photos/{key}/0")
    assert (answer.status_code, "private" in answer.text) == (404, False)


def test_every_acknowledged_save_outlives_sigkill(corpus):
    with until_killed("annotate", corpus) as client:
        shown = client.next_procedure()
        for revision in range(5):
            draft = WHOLE | {"materials": ["burdock", "carrot", f"sauce {revision}"]}
            assert client.save(shown | {"revision": revision}, draft).ok
    assert next(read_procedures(corpus)).materials[2] == "sauce 4"
    assert len((corpus / "annotations").children()) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--port=70000"], "Give another --port"), (["--port=0"], "that you can write in")],
)
def test_a_bad_start_is_refused(corpus, options, message, capsys):
    (corpus / "annotations").write_bytes(b"a file of the user's")
    assert main(["annotate", str(corpus), *options]) == 2
    assert message in capsys.readouterr().err
