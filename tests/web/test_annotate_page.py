"""The annotate page, in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect

from stepweave.corpus.annotations import annotations_of
from stepweave.corpus.check import check
from stepweave.corpus.reader import read_procedures
from stepweave.storage import DiskLocation
from tests.corpus.samples import jsonl, record
from tests.web.rig import MARKUP, WHOLE, press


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

    press(page, "pause")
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
    page.click("#save")
    press(page, "Enter [")
    expect(page.locator("#origin")).to_contain_text("Saved by tester")
    assert check(str(corpus))["trees"] == 1

    page.get_by_role("button", name="Unconfirm").click()
    expect(page.locator("#origin")).to_contain_text("Suggested by rules")
    expect(page.locator("#count")).to_have_text("0 of 3 done")
    assert check(str(corpus))["trees"] == 0
    press(page, "pause Enter")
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
        press(page, "pause")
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
    press(page, "pause Enter")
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
    page.click("#person")
    press(page, "Enter")
    expect(page.locator("dialog")).to_have_count(0)
    press(page, "Enter ]")
    expect(page.locator("h1")).to_have_text(MARKUP)
    assert check(str(corpus))["trees"] == 0


def saves(corpus):
    return [file.read_json() for file in (corpus / "annotations").children()]


def twice(page, name, how):
    """The second press comes once the page has changed."""
    button = page.get_by_role("button", name=name)
    if how == "mouse":
        box = button.bounding_box()
        for count in (1, 2):
            page.mouse.move(box["x"] + box["width"] - 9, box["y"] + 9)
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
            press(page, "settle")
    else:
        button.focus()
        press(page, f"{how} {how}")
    press(page, "pause")


DRAWN = [["burdock"], ["carrot"], ["Step 1", "Step 2", "soy sauce"]]
OTHER = WHOLE | {"material_links": [2, 2, 2]}


@pytest.mark.parametrize("how", ["mouse", "Enter"])
def test_a_double_press_discards_once_and_undo_brings_the_changes_back(annotating, corpus, visit, how):
    page = visit(annotating())
    press(page, f"{KINPIRA} Enter [ b")
    twice(page, "Discard them", how)
    assert (len(saves(corpus)), taken(page)) == (1, DRAWN)
    expect(page.locator("#origin")).to_contain_text("Saved by tester")
    press(page, "Control+z")
    assert taken(page)[0] == ["burdock", "carrot"]


@pytest.mark.parametrize("how", ["mouse", "Enter"])
def test_a_double_press_unconfirms_once_and_leaves_the_drawing(annotating, corpus, visit, how):
    page = visit(annotating())
    press(page, f"{KINPIRA} Enter [")
    twice(page, "Unconfirm", how)
    assert ([each["withdrawn"] for each in saves(corpus)], taken(page)) == ([False, True], DRAWN)


def test_dropping_ones_tree_puts_no_name_on_the_other_persons(annotating, corpus, visit):
    page = visit(client := annotating("rules"))
    assert client.save(client.next_procedure(), OTHER, "other").ok
    press(page, "Enter pause")
    twice(page, "Drop mine", "Enter")
    expect(page.locator("#origin")).to_contain_text("Saved by other")
    press(page, "Enter")  # nor does saving it unchanged
    expect(page.locator("h1")).to_have_text(MARKUP)
    assert [each["by"] for each in saves(corpus)] == ["other"]


def test_a_second_enter_in_the_rename_dialog_confirms_nothing(annotating, corpus, visit):
    page = visit(annotating("rules"))
    press(page, "Shift+A g Enter Enter pause")
    assert saves(corpus) == []
    expect(page.locator("#message")).to_contain_text("A repeated Enter was ignored")
    press(page, "Enter pause")
    assert [each["draft"]["materials"][0] for each in saves(corpus)] == ["g"]


def test_held_keys_and_hammering_do_one_thing(annotating, corpus, visit):
    page = visit(annotating("rules"))
    for key in ("Shift", "A", "A", "A"):  # a key that is down already comes as a repeat
        page.keyboard.down(key)
    expect(page.locator("dialog input")).to_have_value("burdock")
    for key in ("A", "Shift"):
        page.keyboard.up(key)
    for _ in range(3):
        page.keyboard.down("Enter")
        press(page, "pause")
    page.keyboard.up("Enter")
    assert saves(corpus) == []
    for _ in range(4):
        press(page, "Enter settle")
        page.evaluate("clock += 600")
    assert len(saves(corpus)) == 1


def test_a_double_click_links_once_and_leaves_a_dialog_ready_for_typing(annotating, visit):
    page = visit(annotating())
    page.locator(".palette").get_by_title("carrot", exact=True).dblclick()
    page.get_by_title("Rename carrot").dblclick()
    page.keyboard.type("root\n")
    expect(page.locator("#steps .taken")).to_have_text(["root"])


def test_only_what_is_stored_is_called_saved_after_a_save_in_another_tab(annotating, corpus, visit):
    page = visit(client := annotating())
    shown = client.next_procedure()
    press(page, f"{KINPIRA} Enter [ b")
    assert client.save(shown | {"revision": 1}, OTHER).ok
    page.reload()
    press(page, "ArrowDown b")  # as this tab once saved it
    assert taken(page) == DRAWN
    expect(page.locator("#origin")).to_contain_text("You have unsaved changes.")
    press(page, "Enter")
    expect(page.locator("dialog")).to_contain_text("tester saved this procedure after you opened it.")


@pytest.mark.parametrize("has_same_ids", [False, True])
def test_unsaved_work_waits_while_another_corpus_has_the_port(annotating, corpus, visit, has_same_ids):
    other = DiskLocation(shutil.copytree(corpus.path, corpus.path.with_name("other")))
    if not has_same_ids:
        edit(other, b'"kinpira"', b'"stew"')
    page = visit(client := annotating())
    press(page, KINPIRA)
    annotating.stop_all()
    annotating(port=client.port, corpus=other)
    press(page, "Enter pause")
    assert saves(other) == []
    page.reload()
    press(page, "pause")
    assert taken(page) == [[], [], []]
    expect(page.locator("main")).to_contain_text("keeps unsaved work on another corpus")

    annotating.stop_all()
    annotating(port=client.port)
    page.reload()
    press(page, "pause")
    assert taken(page) == DRAWN


def test_unsaved_work_on_a_procedure_that_has_left_the_corpus_is_kept(annotating, corpus, visit):
    page = visit(client := annotating())
    press(page, "a")
    annotating.stop_all()
    edit(corpus, b'"kinpira"', b'"stew"')
    annotating(port=client.port)
    page.reload()
    page.get_by_role("button", name="1 unsaved").click()
    expect(page.locator("#message")).to_contain_text("The corpus has no such procedure.")


def test_a_suggestion_stays_one_through_unconfirm_until_it_is_discarded(annotating, corpus, visit):
    client = annotating()
    shown = client.next_procedure()
    seen = {"basis": shown["basis"], "revision": 0, "start": {"source": "run abc", "draft": OTHER}}
    assert client.post(f"/api/procedures/{shown['key']}", draft=WHOLE, **seen).ok
    page = visit(client)
    page.evaluate(f"location.hash = '{shown['key']}'")
    page.reload()
    for keys, source in (("", "run abc"), ("Control+z", "run abc"), (KINPIRA, "nothing")):
        page.get_by_role("button", name="Unconfirm").click()
        press(page, "pause")
        if keys:
            page.get_by_role("button", name="Discard them").click()
        press(page, f"pause {keys} Enter [ pause")
        assert [saves(corpus)[-1][name] for name in ("withdrawn", "started_from", "changed")] == [
            False,
            source,
            True,
        ]


def test_saving_over_another_persons_tree_records_ones_own_origin(annotating, corpus, visit):
    page = visit(annotating("rules"))
    other = annotating()
    assert other.save(other.next_procedure(), OTHER, "other").ok
    press(page, "Enter pause")
    page.get_by_role("button", name="Save mine").click()
    press(page, "pause")
    assert [each["started_from"] for each in saves(corpus)] == ["nothing", "rules"]


def test_the_conflict_dialog_shows_in_full_how_long_names_differ(annotating, visit):
    mine, theirs = (f"burdock, scrubbed and cut into matchsticks of {size} cm" for size in (4, 5))
    page = visit(client := annotating())
    press(page, f"{KINPIRA} Shift+A")
    page.locator("dialog input").fill(mine)
    assert client.save(client.next_procedure(), WHOLE | {"materials": [theirs, "carrot", "soy sauce"]}).ok
    press(page, "Enter pause Enter pause")
    seen = page.locator("dialog figure").all_inner_texts()
    assert [(theirs in each, mine in each) for each in seen] == [(True, False), (False, True)]
    expect(page.locator("dialog li")).to_have_count(2)


def test_a_slow_save_says_so_and_takes_no_presses(annotating, corpus, visit):
    page, held = visit(annotating("rules")), []
    page.route("**/api/procedures/*", lambda route: held.append(route), times=1)
    press(page, "Enter")
    expect(page.get_by_text("Saving…")).to_be_visible()
    page.evaluate("clock += 5000")
    page.keyboard.type("-\n")
    held[0].continue_()
    press(page, "Enter pause")
    expect(page.get_by_text("Saving…")).to_be_hidden()
    assert [each["changed"] for each in saves(corpus)] == [False]
