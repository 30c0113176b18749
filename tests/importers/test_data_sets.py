import numpy as np
import pytest

from stepweave.errors import InputError
from tests.corpus.samples import jsonl, npy
from tests.importers.sources import imported, photo, write


def sentence(story, order, album="9"):
    text = f"story {story} part {order} ."
    fields = {"story_id": story, "album_id": album, "photo_flickr_id": f"{album}{order}", "text": text}
    return [fields | {"worker_arranged_photo_order": order}]


def vist(*annotations):
    return {"info": {"year": [2016]}, "images": [], "albums": [], "annotations": annotations, "type": "sis"}


def guide(number, *step_ids):
    steps = [{"Order": at, "StepId": step, "Text_raw": f"Do {step}."} for at, step in enumerate(step_ids)]
    return {"Guidid": number, "Toolbox": [{"Name": ["spudger"]}, {"Name": "NA"}], "Steps": steps[::-1]}


def test_vist_takes_splits_from_file_names_groups_from_albums_and_vectors_by_photo_id(tmp_path):
    files = {
        "sis/train.story-in-sequence.json": vist(sentence("1", 1), sentence("2", 0), sentence("1", 0)),
        "sis/val.story-in-sequence.json": vist(sentence("3", 0, album="7")),
        "sis/test.story-in-sequence.json": vist(sentence("4", 0, album="8")),
    }
    vectors = {name: npy(np.full(4, int(name))) for name in ("90", "91", "80")}
    features = write(tmp_path / "fc", {f"any/{name}.npy": data for name, data in vectors.items()})
    corpus = imported(tmp_path, files, features=features)
    assert [(each["id"], each["split"], each["group"]) for each in corpus.records] == [
        ("4", "test", "8"),
        ("1", "train", "9"),
        ("2", "train", "9"),
        ("3", "val", "7"),
    ]
    assert corpus.texts[1] == ["story 1 part 0 .", "story 1 part 1 ."]
    assert corpus.photos == [vectors["80"], vectors["90"], vectors["91"], vectors["90"], None]
    assert corpus.skipped("photo", "--features") == 1


def test_a_story_with_two_sentences_in_one_place_is_skipped(tmp_path):
    corpus = imported(tmp_path, {"a.json": vist(sentence("1", 0), sentence("1", 0), sentence("2", 0))})
    assert [each["id"] for each in corpus.records] == ["2"]
    assert corpus.skipped("procedure", "repeated") == 1


@pytest.mark.parametrize(
    ("rest", "cause"), [("[[{", "cut short"), ("[" * 10**6, "nested more than")], ids=["cut", "deep"]
)
def test_a_broken_data_set_stops_the_import(tmp_path, rest, cause):
    with pytest.raises(InputError, match=f"a.json: .*{cause}"):
        imported(tmp_path, {"a.json": '{"annotations": ' + rest}, format="vist")


def test_recipeqa_merges_questions_and_takes_no_photo_of_another_recipe(tmp_path):
    context = [
        {"id": 1, "title": "Boil", "body": "\n\tBoil  water."},
        {"id": 2, "title": "Enjoy!", "body": ""},
    ]
    question = {"recipe_id": "tea", "split": "val", "context": context, "choice_list": ["pie_2_0.jpg"]}
    files = {
        "val.json": {"data": [question, question]},
        "qa/tea_1_1.jpg": photo(1),
        "qa/pie_2_0.jpg": photo(2),
    }
    corpus = imported(tmp_path, files)
    assert corpus.texts == [["Boil water.", "Enjoy!"]]
    assert corpus.photos == [photo(1), None]


def test_guides_that_are_linked_by_steps_get_one_group_even_across_files(tmp_path):
    files = {"a.json": jsonl(guide(5, 1, 2), guide(6, 3, 4), guide(7, 8)), "b.json": jsonl(guide(4, 2, 3))}
    corpus = imported(tmp_path, files)
    assert {each["id"]: each.get("group") for each in corpus.records} == {
        "5": "4",
        "6": "4",
        "7": None,
        "4": "4",
    }
    assert len({each["split"] for each in corpus.records if "group" in each}) == 1
    assert corpus.texts[0] == ["Do 1.", "Do 2."]
    assert corpus.records[0]["materials"] == ["spudger"]


# procedures, steps, steps with a photo's URL, materials
@pytest.mark.parametrize(
    ("sample", "counts"),
    {
        "vist/rebuilt.story-in-sequence.json": (49, 245, 0, 0),
        "vist/records.story-in-sequence.json": (2, 2, 1, 0),
        "recipeqa/val.excerpt.json": (1, 6, 0, 0),
        "myfixit/Skills.json": (53, 444, 440, 206),
        "myfixit/Media_Player.excerpt.json": (27, 319, 316, 72),
        "schema-org/chefsavvy_1.json": (1, 4, 4, 10),
        "schema-org/bakingmischief_2.json": (1, 6, 0, 15),
        "schema-org/simplyrecipes_1.json": (1, 4, 2, 11),
        "schema-org/hogarmania_3.json": (1, 5, 5, 13),
        "schema-org/godt.json": (1, 2, 1, 7),
        "schema-org/recipeland_1.json": (1, 8, 0, 8),
        "schema-org/thehappyfoodie_1.json": (1, 5, 0, 1),
        "schema-org/williamssonoma_1.json": (1, 6, 0, 4),
        "schema-org/pickuplimes_2.json": (1, 11, 0, 20),
        "schema-org/panelinha_1.json": (1, 4, 0, 5),
        "schema-org/pastificiosorrentino.json": (1, 3, 0, 11),
        "schema-org/rewe.json": (1, 6, 0, 17),
        "curd/trees.jsonl": (234, 1942, 0, 2117),
    }.items(),
)
def test_real_samples_give_their_published_counts(tmp_path, shared, sample, counts):
    corpus = imported(tmp_path, shared / "formats/samples" / sample)
    procedures, steps, materials = (corpus.result[key] for key in ("procedures", "steps", "materials"))
    assert (procedures, steps, corpus.skipped("photo", "without --download"), materials) == counts
