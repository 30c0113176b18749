import unicodedata
from random import Random

import pytest
from PIL import Image, ImageDraw

from stepweave.corpus.check import check
from tests.corpus.samples import jsonl, noise, record, saved, write_corpus


def words(seed, count=120):
    return [f"wörd{number}" for number in Random(seed).choices(range(5000), k=count)]


def leaks(folder, *lines, files=None):
    """Each line is a split with its steps: a text, or a whole step."""
    records = [
        record(str(index), split=split, steps=[{"text": s} if isinstance(s, str) else s for s in steps])
        for index, (split, *steps) in enumerate(lines)
    ]
    return [
        tuple(leak.values()) for leak in check(str(write_corpus(folder, jsonl(*records), files)))["leaks"]
    ]


TEXT, OTHER, THIRD = (" ".join(words(seed)) for seed in range(3))
EDITED = " ".join("new" if place % 20 == 0 else word for place, word in enumerate(words(0)))
SHORT = " ".join(words(0)[:32])
JAPANESE = (
    "玉ねぎを薄く切り、フライパンで色が変わるまで炒めます。豚肉を加えて、しょうゆと砂糖で味を付けます。"
)


@pytest.mark.parametrize(
    ("first", "second", "found"),
    [
        ([TEXT], [unicodedata.normalize("NFD", TEXT.upper())], ("text", 2, None, "train", 1, None)),
        ([TEXT], [EDITED], ("similar_text", 2, None, "train", 1, None)),
        (
            [SHORT],
            [SHORT.replace(words(0)[10], "a").replace(words(0)[20], "b")],
            ("similar_text", 2, None, "train", 1, None),
        ),
        ([JAPANESE], [JAPANESE.replace("豚", "牛")], ("similar_text", 2, None, "train", 1, None)),
        ([TEXT, OTHER], [THIRD, THIRD[::-1], TEXT], ("step", 2, 2, "train", 1, 0)),
        ([TEXT, "Serve warm."], [OTHER, "Serve warm."], None),
        ([TEXT], [" ".join(reversed(words(0)))], None),
    ],
    ids=["copy", "edited", "short and edited", "japanese", "long step", "short step", "same words"],
)
def test_text_on_two_sides(tmp_path, first, second, found):
    assert leaks(tmp_path, ("train", *first), ("test", *second)) == ([found] if found else [])


def test_a_copy_within_a_split_is_no_leak_and_one_from_val_to_test_is(tmp_path):
    lines = [("test", OTHER), ("train", TEXT), ("train", TEXT), ("val", OTHER)]
    assert leaks(tmp_path, *lines) == [("text", 1, None, "val", 4, None)]


def scene(seed):
    return noise(seed).resize((320, 240), Image.Resampling.BICUBIC)


def with_a_screw(photo):
    ImageDraw.Draw(photo).ellipse((100, 100, 112, 112), "black")
    return photo


@pytest.mark.parametrize(
    ("copy", "kind"),
    [
        (saved(scene(0)), "photo"),
        (saved(scene(0), "JPEG", quality=60), "similar_photo"),
        (saved(scene(0).resize((160, 120)), "WEBP"), "similar_photo"),
        (saved(with_a_screw(scene(0))), None),
        (saved(scene(1)), None),
    ],
    ids=["same file", "re-encoded", "resized", "one step on", "another"],
)
def test_a_photo_on_two_sides(tmp_path, copy, kind):
    lines = [("train", {"text": "One.", "image": "a"}), ("val", "Two.", {"text": "Three.", "image": "b"})]
    found = leaks(tmp_path, *lines, files={"a": saved(scene(0)), "b": copy})
    assert found == ([(kind, 2, 1, "train", 1, 0)] if kind else [])


def test_what_is_in_most_procedures_is_boilerplate_and_hides_no_copy(tmp_path):
    notice = {"text": THIRD, "image": "logo"}
    lines = [("test" if n % 2 else "train", " ".join(words(n)), notice) for n in (0, *range(10, 20))]
    found = leaks(tmp_path, *lines, ("test", EDITED, notice), files={"logo": saved(scene(0))})
    assert found == [("similar_text", 12, None, "train", 1, None)]
    assert any("boilerplate" in each["message"] for each in check(tmp_path)["warnings"])
