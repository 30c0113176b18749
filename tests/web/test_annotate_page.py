"""The annotate page, in Chromium."""

from playwright.sync_api import expect

from stepweave.corpus.annotations import annotations_of
from stepweave.corpus.check import check
from stepweave.corpus.reader import read_procedures
from tests.web.rig import MARKUP, WHOLE


def press(page, keys):
    for key in keys.split():
        page.wait_for_selector("body[aria-busy=false]")
        page.keyboard.press(key)


def test_a_tree_drawn_by_mouse_is_refused_until_whole_and_then_counted(annotating, corpus, visit):
    page = visit(annotating())

    def join(step, *names):
        page.locator("#steps .text").nth(step - 1).click()
        for name in names:
            page.locator(".palette").get_by_title(name, exact=True).click()

    join(1, "burdock")
    join(2, "carrot")
    join(3, "Step 1")
    expect(page.locator("#tree .link")).to_have_count(3)
    page.click("#save")
    expect(page.locator("#message p")).to_have_text(
        ["Not saved.", 'No step takes "soy sauce".', "No later step takes the product of step 2."]
    )
    assert check(str(corpus))["trees"] == 0

    join(3, "Step 2", "soy sauce")
    page.click("#save")
    expect(page.locator("#count")).to_have_text("1 of 3 done")
    assert check(str(corpus))["trees_by"] == {"person": 1}
    tree = next(read_procedures(corpus)).tree
    assert (tree.materials, tree.steps, tree.extra["annotator"]) == ((0, 1, 2), (2, 2, None), "tester")


def test_the_keyboard_alone_skips_renames_removes_undoes_and_saves(annotating, corpus, visit):
    before = (corpus / "procedures.jsonl").read_bytes()
    page = visit(annotating())
    press(page, "a ]")
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#steps .text")).to_have_text(["Wash your hands.", "ごぼうを切る。", MARKUP])
    expect(page.locator("#tree .material title")).to_have_text(["ごぼう1本", MARKUP])
    expect(page.locator("#steps")).to_have_attribute("lang", "ja")
    expect(page.locator("#steps img").first).to_have_js_property("naturalWidth", 1024)
    assert (page.title(), page.locator("body script").count()) == ("Annotate · Stepweave", 0)

    press(page, "Delete ArrowDown a Shift+A")
    page.keyboard.type("ごぼう\n")
    expect(page.locator("#steps .taken")).to_have_text(["ごぼう"])
    press(page, "ArrowDown b 2 - Control+z Enter")
    expect(page.locator("h1")).to_have_text("tea")
    procedure = list(read_procedures(corpus))[1]
    assert procedure.materials == ("ごぼう", MARKUP)
    assert [step.text for step in procedure.steps] == ["ごぼうを切る。", MARKUP]
    assert (procedure.tree.materials, procedure.tree.steps) == ((0, 1), (1, None))
    assert (corpus / "procedures.jsonl").read_bytes() == before

    press(page, "/")
    page.keyboard.type("kinp\n")
    expect(page.locator("#steps .taken")).to_have_text(["burdock"])  # the skip lost nothing


def test_a_suggestion_counts_once_confirmed_and_a_second_tab_must_choose(annotating, corpus, visit):
    client = annotating("rules")
    page = visit(client)
    expect(page.locator("#origin")).to_contain_text("Suggested by rules")
    assert check(str(corpus))["trees"] == 0

    shown = client.next_procedure()
    assert client.save(shown, WHOLE | {"material_links": [2, 2, 2]}, "other tester").ok
    press(page, "Enter")
    expect(page.locator("dialog")).to_contain_text("other tester saved this procedure after you opened it.")
    assert next(read_procedures(corpus)).tree.materials == (2, 2, 2)

    page.get_by_role("button", name="Save mine").click()
    expect(page.locator("#message")).to_contain_text("Saved")
    [save] = annotations_of(corpus).newest().values()
    assert (save.number, save.by, save.content.started_from) == (2, "tester", "rules")
    assert list(save.content.draft.material_links) == shown["draft"]["material_links"]
