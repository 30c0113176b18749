import gzip
import json
import re
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepweave.corpus import limits
from stepweave.corpus.check import check
from stepweave.corpus.reader import read_procedures, scan
from stepweave.corpus.schema import to_record
from stepweave.errors import InputError
from stepweave.storage import DiskLocation
from tests.corpus.samples import jsonl, kinpira, record, write_corpus

RECORDS = [kinpira(), record("お茶\u2028とお菓子")]
CLEAN = jsonl(*RECORDS)


def read(folder, content):
    return list(read_procedures(write_corpus(folder, content)))


def problems(folder, content):
    return [problem for _, found in scan(write_corpus(folder, content)) for problem in found]


SAVED_FORMS = {
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN[:-1],
    "blank lines and indents": "\n" + CLEAN.replace("\n", " \n\n\t"),
    "escaped": jsonl(*map(json.dumps, RECORDS)),
    "two files joined": b"".join(jsonl(line).encode("utf-8-sig") for line in RECORDS),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_any_way_of_saving_gives_the_same_procedures(tmp_path, form):
    expected = list(map(to_record, read(tmp_path, CLEAN)))
    assert [line["id"] for line in expected] == [line["id"] for line in RECORDS]
    assert list(map(to_record, read(tmp_path, SAVED_FORMS[form]))) == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": "a", "steps": [{"text": "Sti', "cut short"),
        ('{"id": "a",}', "trailing comma"),
        ('{"id": "a"},', "no comma"),
        ("{'id': 'a'}", "straight double quotes"),
        ("{“id”: “a”}", "straight double quotes"),
        ('{"id": None}', "Python's None"),
        ('{"id": NaN}', "Write null"),
        ('{"id": 1e999}', "not a finite number"),
        ("// exported today", "no comments"),
        ("```jsonl", "code fence"),
        (r'{"image": "images\a.jpg"}', "/ between folders"),
        ('{"id": "a", "id": "b"}', '"id" appears twice'),
        (r'{"id": "\ud83d"}', "half of a character"),
        ('"a text"', "write an object"),
        pytest.param('{"id": ' + "9" * 5000 + "}", "thousands of digits", id="long number"),
        pytest.param("[" * 100_000, "nested more than", id="past the interpreter's depth"),
    ],
)
def test_a_broken_line_is_named_and_reading_goes_on(tmp_path, line, cause):
    lines = list(scan(write_corpus(tmp_path, jsonl(record("a"), "", line, record("b")))))
    assert [procedure and procedure.line for procedure, _ in lines] == [1, None, 4]
    [problem] = [problem for _, found in lines for problem in found]
    assert problem.line == 3
    assert cause in problem.message


WHOLE_FILE_MISTAKES = {
    "JSON array": json.dumps(RECORDS, indent=2),
    "pretty-printed": json.dumps(kinpira(), indent=2),
    "compressed": gzip.compress(CLEAN.encode()),
    "Git LFS": "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
    "Shift-JIS": jsonl(record("お茶")).encode("shift_jis"),
    "Windows-1252": jsonl(kinpira()).encode("cp1252"),
    "empty": "\n \n",
}


@pytest.mark.parametrize("cause", WHOLE_FILE_MISTAKES)
def test_a_mistake_in_the_whole_file_is_one_problem(tmp_path, cause):
    [problem] = problems(tmp_path, WHOLE_FILE_MISTAKES[cause])
    assert cause in problem.message


def test_nesting_is_read_up_to_its_limit(tmp_path):
    def nested(depth):  # The line's own object is the first level.
        return jsonl(record(notes=json.loads("[" * (depth - 1) + "]" * (depth - 1))))

    assert not problems(tmp_path, nested(limits.NESTING))
    assert "nested more than" in problems(tmp_path, nested(limits.NESTING + 1))[0].message


def test_a_line_is_read_up_to_its_limit_and_later_lines_keep_their_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LINE_CHARACTERS", len(json.dumps(record("a"))))
    found = problems(tmp_path, jsonl(record("a"), record("b" * 500), record("c"), record("a")))
    assert [problem.line for problem in found] == [2, 4]
    assert "characters" in found[0].message


@pytest.mark.parametrize(("first", "second"), [("a", "a"), (7, "7"), ("é", "e\u0301"), ("a", " a\u200b")])
def test_ids_that_look_alike_are_duplicates(tmp_path, first, second):
    [problem] = problems(tmp_path, jsonl(record(first), record("other"), record(second)))
    assert problem.line == 3
    assert "line 1 has it too" in problem.message


def test_a_refusal_shows_five_problems_and_the_command_for_the_rest(tmp_path):
    folder = tmp_path / "my corpus"
    with pytest.raises(InputError) as refusal:
        read(folder, jsonl(record(), *["oops"] * 8))
    assert re.findall(r"procedures\.jsonl:(\d+)", str(refusal.value)) == list("23456")
    assert "3 more" in str(refusal.value)
    assert str(refusal.value).endswith(f"stepweave check '{folder}'")


@pytest.mark.parametrize(
    ("file", "given", "way_out"),
    [
        ("a/procedures.jsonl", "b", "no such folder"),
        ("a/procedures.jsonl", "a/procedures.jsonl", "path of its folder"),
        ("a/inner/procedures.jsonl", "a", 'Its folder "inner" has one'),
        ("a/procedures.jsonl.txt", "a", "rename it"),
        ("a/photo.jpg", "a", "A corpus is a folder that holds"),
    ],
)
def test_a_wrong_path_is_told_the_right_one(tmp_path, file, given, way_out):
    DiskLocation(tmp_path / file).write_bytes(CLEAN.encode())
    with pytest.raises(InputError, match=way_out):
        list(read_procedures(DiskLocation(tmp_path / given)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_damaged_bytes_give_printable_problems_and_no_other_failure(tmp_path, encoding):
    random = Random(0)
    found = []
    for _ in range(300):
        data = bytearray(CLEAN.encode(encoding))
        start = random.randrange(len(data))
        data[start : start + random.randrange(4)] = random.randbytes(random.randrange(4))
        found += problems(tmp_path, bytes(data))
    assert len(found) > 150
    assert all(problem.message.isprintable() for problem in found)


TEXTS = st.text(st.characters(codec="utf-8"), max_size=8).map("a{}z".format)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    texts=st.lists(TEXTS, min_size=1, max_size=3),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    escaped=st.booleans(),
)
def test_any_text_comes_back_as_written(tmp_path_factory, texts, encoding, ending, escaped):
    lines = [record(str(index), steps=[{"text": text}], materials=texts) for index, text in enumerate(texts)]
    content = ending.join(json.dumps(line, ensure_ascii=escaped) for line in lines).encode(encoding)
    procedures = read(tmp_path_factory.getbasetemp() / "written", content)
    assert [(each.steps[0].text, list(each.materials)) for each in procedures] == [(t, texts) for t in texts]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 4) | st.floats(-2, 4) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["text", "image"]), inner),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.sampled_from([*kinpira(), "domain", "group", "tree.steps", "tree.materials", "tree.by"]), VALUES)
def test_any_value_in_any_place_is_counted_or_is_a_problem(tmp_path_factory, key, value):
    line = kinpira()
    (line["tree"] if "." in key else line)[key.removeprefix("tree.")] = value
    result = check(str(write_corpus(tmp_path_factory.getbasetemp() / "changed", jsonl(line))))
    assert json.loads(json.dumps(result, allow_nan=False))["procedures"] == 1
    assert all(problem["message"].isprintable() for problem in result["problems"])
