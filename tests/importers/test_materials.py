import pytest

from stepweave.importers.material_names import plain_name

NAMES = {
    "2 tbsp of oil": "oil",
    "2tbsp of oil": "oil",
    "2tablespoon of oil": "oil",
    "1½ cups milk": "milk",
    "1 (14 ounce) can beans, drained": "beans",
    "2 x 400g cans tomatoes": "tomatoes",
    "3 cloves": "cloves",
    "Pinch of salt": "salt",
    "flour 200 g": "flour",
    "salt to taste": "salt",
    "3x M3 nut": "M3 nut",
    "2 large boneless, skinless thighs, diced": "boneless, skinless thighs",
    "● 2 eggs": "● eggs",
    "砂糖 大さじ2": "砂糖",
    "●醤油大さじ1と1/2": "●醤油",
    "玉ねぎ（中）1/2個": "玉ねぎ",
    "★塩　少々": "★塩",
    "(A) みりん 小さじ１": "(A) みりん",
    "A 酒 大1": "A 酒",
    "三つ葉 1束": "三つ葉",
    "豚肉…200g": "豚肉",
    "五花肉 300g": "五花肉",
    "2个鸡蛋": "鸡蛋",
    "盐适量": "盐",
    "八角 2 个": "八角",
    "15g 姜丝": "姜丝",
}
WHOLE = ["half and half", "five spice powder", "5mm nuts", "9 V battery", "8 x 90mm sheet", "7-Up", "200 g"]


@pytest.mark.parametrize(("written", "name"), NAMES.items())
def test_amounts_go_and_marks_stay(written, name):
    assert plain_name(written, None) == name


@pytest.mark.parametrize("name", [*WHOLE, "一味唐辛子", "十三香", "4連ピン", "ネジ M2 7mm", "大根"])
def test_numbers_in_names_stay(name):
    assert plain_name(name, None) == name


def test_other_languages_are_left_alone():
    assert plain_name("240 gramos de harina", "es") == "240 gramos de harina"
