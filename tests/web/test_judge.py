"""Rounds of judging, from the command to the report. Scripts stand in for the judges."""

import csv
import shutil

import pytest
from playwright.sync_api import expect

from stepweave.cli.main import main
from stepweave.jobs.judging import Judging
from stepweave.web.rounds import Pair, Round
from stepweave.workspace import Workspace
from tests.commands import Project
from tests.web.rig import MARKUP, in_thread, stored_run, until_killed

GOOD, POOR = "ごぼうを切る。", MARKUP


@pytest.fixture(scope="module")
def trained(drawn_kitchen, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("trained"))
    shutil.copytree(drawn_kitchen, project.corpus)
    texts = {"glac": GOOD, "images2seq": POOR, "tree_only": None}
    return project, [stored_run(project, text, model=model) for model, text in texts.items()]


@pytest.fixture
def runs(trained):
    return trained[1][:2]


@pytest.fixture
def project(trained, tmp_path):
    return trained[0].copy(tmp_path / "copy")


def judging(project, runs, overall=False, pairs=120):
    job = Judging(runs, overall, pairs, str(project.workspace))
    return in_thread(lambda server: job.serve(server, print))


def choose(client, key, text, person="tester"):
    shown = client.get(f"/api/pairs/{key}", person)
    side = "a" if shown["steps"][0]["a"] == text else "b"
    return client.post(f"/api/pairs/{key}", person, revision=shown["revision"], choices={"overall": side})


def metrics(project):
    [run] = [run for run in project.mlflow()[1].values() if run.data.tags["stepweave.kind"] == "judging"]
    assert run.info.status == "FINISHED"
    return run.data.metrics


def test_a_round_is_finished_blind_by_mouse_and_keyboard_with_a_break(project, runs, visit):
    def good_side(page, number):
        expect(page.locator("h1")).to_have_text(f"Pair {number}")
        texts = [page.locator(f"#steps .{side}").first.text_content() for side in "ab"]
        assert sorted(texts) == [POOR, GOOD]
        return texts.index(GOOD)

    with judging(project, runs, pairs=3) as client:
        page = visit(client)
        side = good_side(page, 1)
        page.click(f"#fluency-{'ab'[side]}")
        page.click("#save")
        expect(page.locator("#message")).to_contain_text("Answer every question.")
        for button in (f"#ingredient_use-{'ba'[side]}", "#image_fitting-tie", "#save"):
            page.click(button)
        expect(page.locator("#count")).to_have_text("1 of 3 judged")

    with judging(project, runs[::-1], pairs=3) as client:
        page, seen = visit(client, "Tester"), []
        page.on("response", note := lambda answer: seen.append(answer.url))
        page.reload()
        for number in (2, 3):
            side = good_side(page, number)
            page.keyboard.type(f"{'13'[side]}{'31'[side]}2\n")
        expect(page.locator("#thanks")).to_be_visible()
        page.remove_listener("response", note)
        answers = [client.session.get(url) for url in set(seen) if "/photos/" not in url]
        sent = "".join(f"{each.url}{each.headers}{each.text}" for each in answers)
        assert GOOD in sent
        assert not [word for word in ("glac", "images2seq", *(run[:8] for run in runs)) if word in sent]

    figures = metrics(project)  # published as the judge finished
    names = ("all/fluency/first", "all/ingredient_use/second", "all/image_fitting/tie", "all/fluency/p")
    assert [figures[name] for name in names] == [100, 100, 100, 0.25]
    assert (figures["judges"], figures["longest/fluency/pairs"]) == (1, 1)


def test_judgments_outlive_sigkill_and_a_changed_one_replaces_its_figures(project, runs, capsys):
    command = ["judge", *runs, "--overall", f"--workspace={project.workspace}"]
    with until_killed(*command) as client:
        keys = [each["key"] for each in client.get("/api/pairs")["pairs"]]
        for person in ("tester", "=other"):
            assert all(choose(client, key, GOOD, person).ok for key in keys[:4])
    assert main([*command, "--report"]) == 0
    assert "100.0 (51.0–100.0)" in capsys.readouterr().out  # Wilson's interval for 4 of 4, and not 8 of 8
    assert metrics(project)["judgments"] == 8

    with judging(project, runs, overall=True) as client:
        second_tab = client.post(f"/api/pairs/{keys[0]}", revision=0, choices={"overall": "tie"})
        assert second_tab.status_code == 409
        assert choose(client, keys[0], POOR).ok
    assert main([*command, "--report"]) == 0
    names = ("judgments", "all/overall/first", "all/overall/won", "agreement/overall/observed")
    assert [metrics(project)[name] for name in names] == [8, 87.5, 3, 75]

    [report] = (project.workspace / "reports").iterdir()
    lines = list(csv.DictReader((report / "judgments.csv").read_text().splitlines()))
    assert sorted((line["judge"], line["choice"]) for line in lines) == [
        *[("'=other", "first")] * 4,
        *[("tester", "first")] * 3,
        ("tester", "second"),
    ]
    for name in ("report.html", "table-all.tex", "table-longest.tex", "table-agreement.tex"):
        assert "synthetic corpus" in (report / name).read_text()


def test_judgments_outlive_the_runs_that_wrote_their_texts(project, runs, capsys):
    with judging(project, runs, overall=True) as client:
        assert choose(client, client.get("/api/pairs")["pairs"][0]["key"], GOOD).ok
    elsewhere = project.copy(project.folder.with_name("refilled"))
    (elsewhere.workspace / "mlflow.db").unlink()
    for part in ("results", "ids"):
        shutil.rmtree(elsewhere.workspace / part)
    again = [stored_run(elsewhere, GOOD, model="glac"), stored_run(elsewhere, POOR, model="images2seq")]
    assert not set(again) & set(runs)
    assert main(["judge", *again, "--overall", "--report", f"--workspace={elsewhere.workspace}"]) == 0
    assert metrics(elsewhere)["all/overall/first"] == 100


def test_sides_and_order_differ_by_judge_and_by_secret_and_outlast_a_restart(tmp_path):
    pairs = [Pair(str(number), {}, []) for number in range(400)]

    def deal(folder, judge):
        round_ = Round(Workspace.locate(tmp_path).judgments(folder), ["x", "y"], ["overall"])
        return [round_.sides(pair, judge)["a"] for pair in pairs], [p.id for p in round_.order(pairs, judge)]

    sides, order = deal("one", "tester")
    assert (sides, order) == deal("one", "Tester")
    assert 140 < sides.count("x") < 260  # six standard deviations
    for other_sides, other_order in (deal("one", "other"), deal("two", "tester")):
        assert 140 < sum(map(str.__eq__, sides, other_sides)) < 260
        assert other_order != order
        assert set(other_order[:10]) == set(order[:10])


def test_runs_that_cannot_be_judged_are_refused(trained, project, capsys):
    good, poor, no_text = trained[1]
    project.edit(lambda record: record["steps"].reverse(), "test")
    other_photos = stored_run(project, GOOD, model="xe")
    for arguments, message in [
        ([good, good[:8]], "the same run"),
        ([good, no_text], "writes no text"),
        ([good, other_photos], "share no test procedure with the same photos"),
        ([good, poor, "--pairs=0"], "Give 1 or more"),
        ([good, poor, "--report"], "Nobody has judged"),
    ]:
        assert main(["judge", *arguments, f"--workspace={project.workspace}"]) == 2
        assert message in capsys.readouterr().err
