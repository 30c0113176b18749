import numpy as np
import pandas as pd
import pytest

from stepweave import InputError, score

METRICS = ["bleu2", "rouge_l", "cider", "length"]
TEXTS = ["Chop the onion.", "", "Fry it in the café's pan."]
REFERENCES = ["Chop an onion.", "Stir.", "Fry it well."]
SECOND = ["Chop the leek.", "", "Fry it in a pan."]


def files(folder, *columns):
    for at, lines in enumerate(columns):
        (file := folder / f"{at}.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
        yield file


@pytest.mark.parametrize("form", [list, iter, np.array, lambda items: pd.Series(items, index=[7, 3, 5])])
def test_lists_score_as_files_do(form, tmp_path):
    assert score(form(TEXTS), form(REFERENCES), metrics=METRICS) == score(
        *files(tmp_path, TEXTS, REFERENCES), metrics=METRICS
    )


def test_a_text_may_have_several_references(tmp_path):
    texts, *references = files(tmp_path, TEXTS, REFERENCES, SECOND)
    found = score(TEXTS, zip(REFERENCES, SECOND, strict=True), metrics=METRICS)
    assert found == score(texts, references, metrics=METRICS) != score(TEXTS, REFERENCES, metrics=METRICS)


def test_an_item_is_never_read_as_a_file_or_an_id(tmp_path):
    texts = [str(next(files(tmp_path, TEXTS))), '{"id": 1}', "a1\tstir \ud800"]
    assert score(texts, texts, metrics="rouge_l")["rouge_l"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("texts", "references", "message"),
    [
        (TEXTS, REFERENCES[:2], "texts has 3 items and references 2"),
        (TEXTS, [REFERENCES, SECOND], "texts has 3 items and references 2"),
        ([], [], "at least one text"),
        (pd.Series(["a", None, "b"]), REFERENCES, r"texts\[1\] is (None|nan), and not a text"),
        ([["Chop.", "Fry."]], ["Chop."], r"texts\[0\] is \['Chop.', 'Fry.'\].* a step on each line"),
        (["a"], [[["a"]]], r"references\[0\] is \['a'\]"),
        (["a"], [{"text": "a"}], r"references\[0\] is of type dict"),
        (["a", "b"], ["a", [" "]], r"references\[1\] is blank"),
        (["a" * 100_001], ["a"], "more than 100,000 characters"),
        ({"1": "a"}, ["a"], "texts is of type dict"),
        (pd.DataFrame({"text": ["a"]}), ["a"], "texts is of type DataFrame"),
        (None, ["a"], "texts is of type NoneType"),
        (["a"], "ref.txt", "references is of type str.* both as lists"),
        ("Chop the onion. " * 40, "Chop it.", "There is no file .* as lists"),
        (__file__, [["a"]], "There is no file"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_bad_lists_are_refused(texts, references, message):
    with pytest.raises(InputError, match=message):
        score(texts, references, metrics=METRICS)
