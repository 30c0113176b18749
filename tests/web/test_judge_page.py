"""The judge page, in Chromium. test_judge.py has a round from the command to the report."""

from playwright.sync_api import expect

from stepweave.storage import DiskLocation
from stepweave.web.judge import judge_app
from stepweave.web.rounds import Pair, Round
from tests.web.rig import in_thread, press

CRITERIA = ["fluency", "ingredient_use", "image_fitting"]


def judging(folder, pairs=3, port=0):
    round_ = Round(DiskLocation(folder), ["x", "y"], CRITERIA)
    shown = [Pair(str(n), {"x": ["Cut."], "y": ["Boil."]}, [None], [f"leek {n}"]) for n in range(pairs)]
    return in_thread(lambda server: server.run(judge_app(round_, shown, lambda: None)), port)


def chosen(page):
    press(page, "settle")
    return page.locator("[aria-pressed=true]").all_text_contents()


def go(page, keys, title):
    press(page, f"{keys} settle")
    assert page.locator("h1").text_content() == title


def test_unsaved_answers_outlast_back_and_a_reload_and_next_leads_forward_again(tmp_path, visit):
    with judging(tmp_path) as client:
        page = visit(client)
        go(page, "1 1 1 Enter", "Pair 2")
        go(page, "3 [ 2", "Pair 1")
        page.reload()
        assert chosen(page) == ["2Tie", "1A", "1A"]
        expect(page.locator("#origin")).to_have_text("These answers are not saved yet.")
        go(page, "]", "Pair 2")
        assert chosen(page) == ["3B"]
        expect(page.locator("#next")).to_be_disabled()
        for title in ("Pair 3", "Finished"):
            go(page, "3 3 3 Enter", title)
        expect(page.locator("#thanks")).to_contain_text("your changes to pair 1 are not saved")
        page.get_by_role("button", name="1 unsaved").click()
        go(page, "pause", "Pair 1")
        go(page, "Enter", "Finished")
        expect(page.locator("#thanks")).to_contain_text("your answers are saved")


def test_a_new_tab_asks_who_is_there(tmp_path, visit):
    with judging(tmp_path) as client, visit(client, "first judge").context.new_page() as tab:
        tab.goto(client.url)
        expect(tab.get_by_label("Your name")).to_have_value("first judge")


def test_only_stored_answers_are_called_saved_after_a_save_in_another_tab(tmp_path, visit):
    with judging(tmp_path) as client:
        page = visit(client)
        go(page, "1 1 1 Enter [ 2", "Pair 1")
        key = client.get("/api/pairs")["pairs"][0]["key"]
        assert client.post(f"/api/pairs/{key}", revision=1, choices=dict.fromkeys(CRITERIA, "b")).ok
        page.reload()
        press(page, "1")  # as this tab once saved them
        assert page.locator("#origin").text_content() == "These answers are not saved yet."
        press(page, "Enter")
        assert chosen(page) == ["3B"] * 3
        expect(page.locator("#message")).to_contain_text("in another tab")
        expect(page.locator("#origin")).to_have_text("These answers are saved.")


def test_in_a_low_window_the_error_leaves_its_question_in_sight(tmp_path, visit):
    uncovered = """part => {
        const {left, right, top, bottom} = part.getBoundingClientRect();
        const shown = y => document.elementFromPoint((left + right) / 2, y);
        return [top + 1, bottom - 1].every(y => part.contains(shown(y)));
    }"""
    with judging(tmp_path) as client:
        page = visit(client)
        for height in (560, 400):
            page.set_viewport_size({"width": 1280, "height": height})
            press(page, "Backspace Backspace 1 1 Enter")
            expect(page.locator("#message")).to_contain_text("Answer every question.")
            for part in ("#questions section >> nth=2", "#message", "#save"):
                assert page.locator(part).evaluate(uncovered), (height, part)


def test_with_more_pairs_back_still_leads_through_the_earlier_answers(tmp_path, visit):
    def material():
        press(page, "settle")
        return page.locator(".material").text_content()

    with judging(tmp_path, pairs=4) as client:
        page, judged = visit(client), []
        for _ in range(4):
            judged.append(material())
            press(page, "1 1 1 Enter")
        go(page, "[ [ [ 2 Enter", "Finished")  # a changed answer keeps its place
    with judging(tmp_path, pairs=10, port=client.port):
        page.reload()
        go(page, "", "Pair 5")
        for earlier in reversed(judged):
            press(page, "[")
            assert (material(), len(chosen(page))) == (earlier, 3)


def test_unsaved_answers_wait_while_something_else_has_the_port(tmp_path, visit, annotating):
    with judging(tmp_path / "one") as client:
        press(page := visit(client), "1 2 3")
    annotating(port=client.port)
    press(page, "Enter pause")
    expect(page.locator("#message")).to_contain_text("now serves another corpus or round")
    annotating.stop_all()
    with judging(tmp_path / "two", port=client.port):
        press(page, "Enter settle")
        expect(page.locator("#message")).to_contain_text("now serves another corpus or round")
        page.reload()
        expect(page.locator("main")).to_contain_text("keeps unsaved work")
    with judging(tmp_path / "one", port=client.port):
        page.reload()
        assert chosen(page) == ["1A", "2Tie", "3B"]
