"""What the floor `without_photos` writes, and what it may know."""

from dataclasses import replace

import pytest

from stepweave.corpus.records import Procedure, Step
from stepweave.corpus.tokenizers import tokenizer_for
from stepweave.evaluation.blind.writer import BlindWriter

BOTH = ("title", "materials")
DISHES = {"soup": "simmer the leeks in a pot", "toast": "grill the bread until it is brown"}


def procedure(name, title, materials, *texts):
    return Procedure(name, tuple(map(Step, texts)), "train", title=title, materials=tuple(materials))


def recipe(number, dish):
    return procedure(
        f"{dish}{number}", dish, ["salt"], "wash your hands well", DISHES[dish], "serve it on a plate"
    )


TRAINING = [recipe(number, dish) for number in range(6) for dish in DISHES]
NEW = procedure("new", "soup", ["saffron", "smoked paprika"], "one", "two", "three")


def written(procedure, reads=BOTH, max_steps=None, training=TRAINING, language="en"):
    return BlindWriter(training, tokenizer_for("auto", language), reads, max_steps).write(procedure)


def test_it_never_reads_the_procedures_own_text():
    assert written(NEW) == written(replace(NEW, steps=(Step("something else entirely"),) * 3))


@pytest.mark.parametrize("reads", [(), ("title",), ("materials",), BOTH])
def test_it_reads_what_it_may_and_nothing_else(reads):
    others = {"title": replace(NEW, title="toast"), "materials": replace(NEW, materials=("butter",))}
    assert {name for name, other in others.items() if written(other, reads) != written(NEW, reads)} == set(
        reads
    )


def test_it_knows_what_is_said_at_a_position_and_under_a_title():
    first, _, last = (text.lower().split() for text in written(NEW, ())["meaning"])
    assert ("wash" in first, "wash" in last, "serve" in last) == (True, False, True)
    texts = written(NEW)
    assert all(word in texts["meaning"][1].lower() for word in ("soup", "leeks", "saffron", "smoked paprika"))
    for aim in ("bleu", "cider"):
        whole = " ".join(texts[aim]).lower()
        assert ("the leeks in a pot" in whole, "bread" in whole) == (True, False)
        assert len(whole.split()) == pytest.approx(15.5, abs=1)


def test_it_writes_no_more_steps_than_a_model_may():
    assert [len(steps) for steps in written(NEW, max_steps=2).values()] == [2, 2, 2]


def test_it_cuts_and_joins_words_as_the_language_does():
    training = [
        procedure(str(n), "カレー", ["玉ねぎ"], "玉ねぎを切ります。", "鍋で煮ます。") for n in range(4)
    ]
    texts = written(procedure("new", "カレー", ["人参"], "", ""), training=training, language="ja")
    assert "を切ります" in "".join(texts["bleu"])
    assert "人参" in texts["meaning"][0]


@pytest.mark.parametrize("text", ["go", "...", "\u200b"])
def test_one_training_step_of_hardly_any_text_is_enough(text):
    texts = written(NEW, training=[procedure("only", None, [], text)])
    assert [len(steps) for steps in texts.values()] == [3, 3, 3]
