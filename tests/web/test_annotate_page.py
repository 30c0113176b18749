"""The annotate page, in Chromium."""

from playwright.sync_api import expect

from stepweave.corpus.annotations import annotations_of
from stepweave.corpus.check import check
from stepweave.corpus.reader import read_procedures
from tests.corpus.samples import jsonl, record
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
    theirs, mine = page.locator("dialog figure").all()
    expect(theirs).to_contain_text("Theirs, by other tester")
    drawn = client.post(f"/api/procedures/{shown['key']}/drawing", **WHOLE | {"material_links": [2, 2, 2]})
    paths = [[path.get_attribute("d") for path in each.locator(".link").all()] for each in (theirs, mine)]
    assert paths[0] != paths[1]
    assert all(path in drawn.json()["svg"] for path in paths[0])

    page.get_by_role("button", name="Save mine").click()
    expect(page.locator("#message")).to_contain_text("Saved")
    [save] = annotations_of(corpus).newest().values()
    assert (save.number, save.by, save.content.started_from) == (2, "tester", "rules")
    assert list(save.content.draft.material_links) == shown["draft"]["material_links"]


KINPIRA = "a ArrowDown b ArrowDown c 1 2"  # the keys that draw WHOLE


def taken(page):
    return [card.locator(".taken").all_text_contents() for card in page.locator("#steps li").all()]


def edit(corpus, old, new):
    file = corpus / "procedures.jsonl"
    assert old in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(old, new))


def test_a_second_press_confirms_nothing_unseen_and_a_confirmation_can_be_taken_back(
    annotating, corpus, visit
):
    page = visit(annotating("rules"))
    page.click("#save")
    expect(page.locator("h1")).to_have_text(MARKUP)
    page.wait_for_selector("body[aria-busy=false]")
    page.evaluate("save.click()")
    press(page, "Enter [")
    expect(page.locator("#origin")).to_contain_text("Saved by tester")
    assert check(str(corpus))["trees"] == 1

    page.get_by_role("button", name="Unconfirm").click()
    expect(page.locator("#origin")).to_contain_text("Suggested by rules")
    expect(page.locator("#count")).to_have_text("0 of 3 done")
    assert check(str(corpus))["trees"] == 0
    press(page, "Enter")
    expect(page.locator("#count")).to_have_text("1 of 3 done")
    assert [file.read_json()["version"] for file in (corpus / "annotations").children()] == [2, 2, 2]


def test_restore_undoes_remove_in_any_order(annotating, visit):
    page = visit(annotating())
    press(page, "a ArrowDown b 1 ArrowDown c 2 ArrowUp Delete")
    whole = [["burdock"], ["Step 1", "carrot"], ["Step 2", "soy sauce"]]
    assert taken(page) == [["burdock"], [], ["Step 1", "carrot", "soy sauce"]]
    press(page, "ArrowDown Delete ArrowUp Delete ArrowDown Delete")
    assert taken(page) == whole


def test_renamed_and_added_materials_outlast_a_corrected_typo(annotating, corpus, visit):
    page = visit(client := annotating())
    press(page, f"{KINPIRA} Shift+A")
    page.keyboard.type("gobo\n")
    for name in ("sesame", "sugar"):
        page.get_by_role("button", name="Add a material").click()
        page.keyboard.type(f"{name}\n")
    page.get_by_title("Delete sesame").click()
    press(page, "Enter")
    expect(page.locator("#count")).to_have_text("1 of 3 done")

    annotating.stop_all()
    edit(corpus, b'"text": "', b'"text": "Now: ')
    page = visit(annotating(port=client.port))
    expect(page.locator("#origin")).to_contain_text("The text has changed")
    press(page, "Enter")
    expect(page.locator("#count")).to_have_text("1 of 3 done")
    procedure = next(read_procedures(corpus))
    assert procedure.materials == ("gobo", "carrot", "soy sauce", "sugar")
    assert procedure.tree.materials == (0, 1, 2, 2)


def test_changes_to_a_saved_tree_are_shown_as_unsaved_and_outlast_a_reload(annotating, visit):
    page = visit(annotating())
    press(page, f"{KINPIRA} Enter [ b")
    expect(page.locator("#origin")).to_contain_text("You have unsaved changes.")
    press(page, "]")
    expect(page.locator("h1")).to_have_text(MARKUP)
    page.reload()
    expect(page.locator("h1")).to_have_text(MARKUP)
    press(page, "/")
    expect(page.locator(".matches .badge")).to_have_text(["unsaved"])
    page.keyboard.press("Escape")
    page.get_by_role("button", name="1 unsaved").click()
    expect(page.locator("#origin")).to_contain_text("You have unsaved changes.")
    assert taken(page)[0] == ["burdock", "carrot"]
    page.get_by_role("button", name="Discard them").click()
    expect(page.locator("#origin")).to_contain_text("Saved by tester")
    assert taken(page)[0] == ["burdock"]


def test_an_open_tree_outlasts_an_outage_and_a_restart_with_another_suggestion(annotating, corpus, visit):
    page = visit(client := annotating())
    press(page, "a")
    expect(page.locator("#tree .link")).to_have_count(1)
    annotating.stop_all()
    press(page, f"{KINPIRA[2:]} /")
    expect(page.locator("dialog")).to_contain_text("The server does not answer")
    page.keyboard.press("Escape")
    expect(page.locator("#tree")).to_contain_text("The tree cannot be drawn")

    edit(corpus, b'"text": "', b'"text": "Now: ')
    annotating("rules", port=client.port)
    expect(page.locator("#tree .link")).to_have_count(5)
    press(page, "Enter")
    expect(page.locator("#message")).to_contain_text("The text has changed since you began")
    expect(page.locator("#steps")).to_contain_text("Now: ")
    press(page, "Enter")
    expect(page.locator("#count")).to_have_text("1 of 3 done")
    [save] = annotations_of(corpus).newest().values()
    assert (save.content.started_from, save.content.draft.material_links) == ("nothing", (0, 1, 2))


def test_a_save_whose_answer_was_lost_does_not_conflict_with_itself(annotating, corpus, visit):
    page = visit(annotating())
    press(page, KINPIRA)
    page.route("**/api/procedures/*", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Enter")
    expect(page.locator("#message")).to_contain_text("The server does not answer")
    press(page, "b Enter")
    expect(page.locator("#message")).to_contain_text("Saved")
    assert next(read_procedures(corpus)).tree.materials == (0, 2, 2)


def test_a_low_window_shows_errors_and_find_says_where_it_stops(annotating, corpus, visit):
    many = [record(f"tea {number}", materials=[f"leaf {each}" for each in range(40)]) for number in range(60)]
    (corpus / "procedures.jsonl").write_bytes(jsonl(*many).encode())
    page = visit(annotating())
    page.set_viewport_size({"width": 1280, "height": 560})
    press(page, "Enter")
    expect(page.locator("#message")).to_contain_text("Not saved.")
    for part in ("#message", "#save"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    press(page, "/")
    expect(page.locator("dialog")).to_contain_text("These are the first 50 matches")
    page.keyboard.type("tea 59")
    expect(page.locator("dialog")).not_to_contain_text("first 50")


def test_a_second_enter_after_ones_name_confirms_nothing(annotating, corpus, visit):
    page = visit(annotating("rules"))
    page.evaluate("person.addEventListener('click', () => (performance.now = () => 1e9))")  # no time passes
    page.click("#person")
    press(page, "Enter")
    expect(page.locator("dialog")).to_have_count(0)
    press(page, "Enter ]")
    expect(page.locator("h1")).to_have_text(MARKUP)
    assert check(str(corpus))["trees"] == 0
