"""`score` on files with ids. Each hypothesis is its own reference, in another order."""

import json

import pytest

from stepweave import InputError, score
from tests.embedding_models import write_sentence_encoder

TEXTS = {
    "9001": "We sailed, to the island.",
    "9002": 'The dog ran after "it".',
    "9003": "She cut the café's cake.",
}
TURNED = dict(reversed(TEXTS.items()))


def lines(records):
    return "".join(f"{json.dumps(each, ensure_ascii=False)}\n" for each in records)


def cell(text):
    return '"{}"'.format(text.replace('"', '""'))


FORMATS = {
    "tabs": lambda texts: "".join(f"{name}\t{text}\n" for name, text in texts.items()),
    "spreadsheet": lambda texts: (
        "ID\ttext\n" + "".join(f"{n}\t{cell(text)}\t\n" for n, text in texts.items())
    ),
    "object": lambda texts: json.dumps(texts),
    "arel": lambda texts: json.dumps({name: [f" {text}"] for name, text in texts.items()}, indent=1),
    "coco": lambda texts: json.dumps(
        [{"image_id": int(n), "caption": t} for n, t in texts.items()], indent=2
    ),
    "coco references": lambda texts: json.dumps(
        {
            "images": [],
            "annotations": [
                {"image_id": int(n), "id": at, "caption": t} for at, (n, t) in enumerate(texts.items())
            ],
        }
    ),
    "jsonl": lambda texts: lines({"id": name, "text": text} for name, text in texts.items()) + "\n",
    "predictions": lambda texts: lines({"id": n, "steps": t.split(" ", 1)} for n, t in texts.items()),
    "corpus": lambda texts: lines({"id": name, "steps": [{"text": text}]} for name, text in texts.items()),
}


@pytest.fixture
def scored(tmp_path):
    def run(*contents, encoding="utf-8", **options):
        files = [tmp_path / f"{name}.txt" for name in ("hyp", "ref", "ref2")[: len(contents)]]
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content.encode(encoding))
        return score(files[0], files[1:], **{"metrics": "rouge_l,length"} | options)

    return run


@pytest.mark.parametrize("kind", FORMATS)
def test_texts_are_matched_by_id_on_either_side(scored, kind):
    plain = "\n".join(TEXTS.values())
    expected = scored(plain, plain)
    assert expected["rouge_l"] == pytest.approx(100)
    assert scored(FORMATS[kind](TURNED), FORMATS["jsonl"](TEXTS)) == expected
    assert (
        scored(FORMATS["tabs"](TURNED), FORMATS[kind](TEXTS).replace("\n", "\r\n"), encoding="utf-16")
        == expected
    )


def test_unrelated_texts_in_indented_json_score_nothing(scored):
    others = dict(zip(TEXTS, ("rain fell all night", "nobody came home", "bread was sold out"), strict=True))
    assert scored(FORMATS["arel"](others), FORMATS["arel"](TEXTS))["rouge_l"] == 0


def test_an_id_has_as_many_references_as_the_files_give_it(scored):
    found = scored("a\tx y\nb\tz\n", '{"a": ["q", "x y"], "b": "q"}', "b\tz\n")
    assert (found["rouge_l"], "refs:2@" in found["signature"]["rouge_l"]) == (pytest.approx(100), True)


@pytest.mark.parametrize("beside", [{"text": "a b"}, {"references": ["a b", "c"]}])
def test_a_prediction_is_told_from_the_reference_beside_it(scored, beside):
    both = lines([{"id": 0, "prediction": "x y z"} | beside])
    assert [scored(both, both)[metric] for metric in ("rouge_l", "length")] == [0, 3]


def test_ids_of_any_script_count_where_both_sides_have_them(scored):
    assert scored("本 1\ta\n本 2\tb\n", "本 2\tb\n本 1\ta\n")["rouge_l"] == pytest.approx(100)


def test_plain_text_may_open_with_a_word_or_a_number_and_a_comma(scored):
    text = "1,000 came .\n2,500 left .\n"
    assert scored(text, text)["rouge_l"] == pytest.approx(100)
    assert scored("First,stir\nThen,fry\n", "First,stir\nThen,fry\n")["rouge_l"] == pytest.approx(100)


def test_plain_text_may_open_with_a_bracket_or_hold_a_tab(scored):
    text = "[male] went to the park .\tHe sat .\n[female] came too .\tShe left .\n"
    assert scored(text, text.replace("\t", " "))["rouge_l"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("hypotheses", "references", "message"),
    [
        ("1\ta\n2\tb\n", "a\nb\n", "hyp.txt has ids and .*ref.txt has none"),
        ("a\nb\n", '{"1": "a", "2": "b"}', "ref.txt has ids and"),
        (
            "1\ta\n1\tb\n3\tc\n",
            "1\ta\n2\tb\n",
            r"missing \(1\): .2.\n  not in ref.txt \(1\): .3.\n  repeated \(1\): .1.",
        ),
        ('{"1": "a", "1": "b"}', "1\ta\n", "appears twice"),
        ('{"id": "1", "text": "a"}\n{"id": "2", "te', "1\ta\n", "hyp.txt, line 2: .*cut short"),
        ("[{'id': 1, 'text': 'a'}]", "1\ta\n", "invalid JSON"),
        ('{"id": "1", "text": "a"}\n{"text": "b"}\n', "1\ta\n", "line 2: there is no id"),
        ('{"id": "1", "steps": [1]}', "1\ta\n", "there is no text"),
        ('{"id": 1.5, "text": "a"}', "1\ta\n", "neither a text nor a whole number"),
        ('{"a": ' + "[" * 100_000, "1\ta\n", "nested more than"),
        ("1\ta\n2\tb\nthe rest of b\n", "1\ta\n2\tb\n", "line 3: other lines have an id"),
        ("1\tsoups\ta\n2\tsoups\tb\n", "1\ta\n2\tb\n", "more than two columns"),
        ("text\tid\na\t1\n", "1\ta\n", "the ids are in the last column"),
        ("procedure\tgenerated\n1\ta\n", "procedure\tgold\n1\ta\n", "line 1: this may be a header"),
        ("91,a dog\n92,a cake\n", "92,a cake\n91,a dog\n", "is CSV"),
        ('{"id": "1", "text": "a", "output": "b"}', "1\ta\n", 'either of "text", "output" may be the text'),
        ("utt1 a b\nutt2 c\n", "a b\nc\n", "Put a tab after each id"),
        ("id,text\n1,a\n", "id,text\n1,a\n", "is CSV"),
        ("1\ta\n", '{"1": " "}', "has no text in any reference"),
    ],
    ids=range(19),
)
def test_what_cannot_be_matched_is_refused_with_the_cause(scored, hypotheses, references, message):
    with pytest.raises(InputError, match=message):
        scored(hypotheses, references)


def test_meaning_comes_when_it_is_named(scored, tmp_path):
    options = {"metrics": "meaning", "meaning_model": write_sentence_encoder(tmp_path / "model")}
    references = FORMATS["tabs"](TEXTS)
    assert scored(FORMATS["predictions"](TURNED), references, **options)["meaning"] == 100
    assert scored("9001\ta\n9002\ta\n9003\ta\n", references, **options)["meaning"] == 50
    with pytest.raises(InputError, match="grounding needs a corpus"):
        scored(references, references, metrics="grounding")
