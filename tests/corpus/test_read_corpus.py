import json

import pytest

import stepweave
from stepweave.corpus.records import hashed_split

BARE = {"id": "tea", "steps": [{"text": "Boil water."}], "source": "a book"}


def write(folder, *records):
    (folder / "procedures.jsonl").write_text("\n".join(map(json.dumps, records)))


def test_it_gives_every_field_of_the_file(project):
    found = stepweave.read_corpus(project.corpus)
    assert len(found) == 50
    assert all(record.items() <= each.items() for record, each in zip(project.records(), found, strict=True))


def test_absent_fields_are_there_and_the_result_is_a_corpus(tmp_path):
    write(tmp_path, BARE)
    [found] = stepweave.read_corpus(tmp_path)
    assert found == BARE | dict.fromkeys(("title", "language", "domain", "group", "tree")) | {
        "materials": [],
        "references": [],
        "split": hashed_split("tea"),
        "steps": [{"text": "Boil water.", "image": None}],
    }
    write(tmp_path, found)
    assert stepweave.read_corpus(tmp_path) == [found]


def test_a_synthetic_corpus_is_drawn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [each["synthetic"] for each in stepweave.read_corpus("synthetic:10")] == [True] * 10


def test_a_faulty_corpus_is_refused(tmp_path):
    with pytest.raises(stepweave.InputError, match="has no file procedures"):
        stepweave.read_corpus(tmp_path)
    write(tmp_path, BARE, BARE)
    with pytest.raises(stepweave.InputError, match="duplicate id"):
        stepweave.read_corpus(tmp_path)
