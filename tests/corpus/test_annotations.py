"""Saved trees, as every reader of a corpus sees them."""

import itertools
import json
from dataclasses import replace

import boto3
import pytest
from moto import mock_aws

from stepweave import import_corpus
from stepweave.corpus.annotations import (
    Annotation,
    TreeDraft,
    annotated,
    annotations_of,
    carried_over,
    faults,
    key_of,
    text_digest,
)
from stepweave.corpus.reader import read_procedures
from stepweave.corpus.schema import from_record, to_record
from stepweave.errors import InputError
from stepweave.storage import DiskLocation, location_of, s3
from stepweave.storage.revisions import Outdated, Revision
from tests.corpus.samples import jsonl, kinpira, record

# The second step goes, and the third takes its carrot.
DRAFT = TreeDraft(("burdock", "ninjin", "soy sauce"), (0, 2, 2), (2, None, None), removed=(1,))


@pytest.fixture
def bucket():
    s3._client.cache_clear()
    with mock_aws():
        boto3.client("s3", region_name="us-east-1").create_bucket(Bucket="corpora")
        yield location_of("s3://corpora/recipes")
    s3._client.cache_clear()


@pytest.fixture
def corpus(request, tmp_path):
    return write(request.getfixturevalue("bucket") if hasattr(request, "param") else DiskLocation(tmp_path))


def write(corpus, **fields):
    (corpus / "procedures.jsonl").write_bytes(jsonl(kinpira(**fields), record()).encode())
    return corpus


def save(corpus, draft=DRAFT, after=0, store=None):
    procedure = next(read_procedures(corpus, original=True))
    annotation = Annotation(procedure.id, text_digest(procedure), draft, "nothing", changed=True)
    (store or annotations_of(corpus)).add(key_of(procedure), annotation, by="tester", after=after)


@pytest.mark.parametrize("corpus", ["s3"], indirect=True)
def test_on_s3_too_the_newest_save_is_read_and_none_is_overwritten(corpus):
    test_the_newest_save_is_read_and_none_is_overwritten(corpus)


def test_the_newest_save_is_read_and_none_is_overwritten(corpus):
    original = list(read_procedures(corpus))
    save(corpus, replace(DRAFT, materials=("a", "b", "c")))
    save(corpus, after=1)
    for after in (0, 1, 3):
        with pytest.raises(Outdated):
            save(corpus, replace(DRAFT, materials=("x", "y", "z")), after)
    with pytest.raises(FileExistsError):
        (corpus / "annotations").children()[-1].create(b"from one who checked a moment too early")

    changed, untouched = read_procedures(corpus)
    assert (changed.materials, changed.steps) == (DRAFT.materials, original[0].steps[::2])
    assert (changed.tree.materials, changed.tree.steps, changed.tree.by) == ((0, 1, 1), (1, None), "person")
    assert untouched == original[1]
    assert list(read_procedures(corpus, original=True)) == original


def test_a_save_for_other_text_stops_the_reader_but_other_photos_or_spacing_do_not(corpus):
    save(corpus)
    write(corpus, split="test", steps=[{"text": f" {step['text']}\n"} for step in kinpira()["steps"]])
    assert next(read_procedures(corpus)).materials == DRAFT.materials
    for change in ({"steps": kinpira()["steps"][::-1]}, {"materials": ["carrot", "burdock", "soy sauce"]}):
        with pytest.raises(
            InputError, match=r'jsonl:1: .* changed since "tester" drew .* annotations/\w+-\*'
        ):
            list(read_procedures(write(corpus, **change)))


def test_a_save_whose_procedure_is_gone_is_noted(corpus, caplog):
    save(corpus)
    assert [p.materials[1:2] for p in read_procedures(write(corpus, id="renamed"))] == [("carrot",), ()]
    assert 'not used (1, such as "kinpira")' in caplog.text


def test_a_damaged_or_newer_save_is_refused_and_other_files_are_ignored(corpus):
    save(corpus)
    [file] = (corpus / "annotations").children()
    (corpus / "annotations/notes.json").write_bytes(b"not ours")
    stored = file.read_json()
    assert next(read_procedures(corpus)).materials == DRAFT.materials
    for text, message in [
        (json.dumps(stored)[:50], "is damaged"),
        (json.dumps(stored | {"draft": []}), "is damaged"),
        (json.dumps(stored | {"version": 3}), "newer Stepweave"),
    ]:
        file.write_bytes(text.encode())
        with pytest.raises(InputError, match=f"{file.name} .*{message}"):
            list(read_procedures(corpus))


def test_a_running_server_sees_a_save_that_follows_a_deleted_one(corpus):
    store = annotations_of(corpus)
    for name in ("first", "second"):
        save(corpus, replace(DRAFT, materials=(name,) * 3), store=store)
        assert [each.content.draft.materials[0] for each in store.newest().values()] == [name]
        store.folder.children()[0].remove()


def test_exactly_the_true_trees_are_accepted_and_each_gives_a_sound_procedure():
    procedure, accepted = from_record(kinpira(materials=["salt"], tree=None), 1), 0
    removals = [each for size in range(4) for each in itertools.combinations(range(3), size)]
    for removed, (material, *steps) in itertools.product(
        removals, itertools.product([None, 0, 1, 2], repeat=4)
    ):
        draft = TreeDraft(("salt",), (material,), tuple(steps), removed)
        if not any(faults(draft, procedure)):
            accepted += 1
            result = annotated(procedure, Revision(1, "tester", "", Annotation("", "", draft, "rules", True)))
            assert from_record(to_record(result), 1) == result
    # n kept steps make (n − 1)! trees, and any of the n may take the salt.
    assert accepted == 1 * (2 * 3) + 3 * (1 * 2) + 3 * (1 * 1)


def test_import_takes_the_drawn_trees_along_and_never_rewrites_their_corpus(tmp_path):
    corpus = write(DiskLocation(tmp_path / "drawn"))
    save(corpus)
    before = (corpus / "procedures.jsonl").read_bytes()

    assert import_corpus(corpus.path, tmp_path / "copy")["trees_by"] == {"person": 1}
    copy = next(read_procedures(DiskLocation(tmp_path / "copy")))
    assert (copy.materials, len(copy.steps), copy.tree.steps) == (DRAFT.materials, 2, (1, None))

    with pytest.raises(InputError, match="original text would be lost"):
        import_corpus(corpus.path, corpus.path, overwrite=True)
    assert (corpus / "procedures.jsonl").read_bytes() == before


@pytest.mark.parametrize(
    ("listed", "now", "names", "links"),
    [
        ("a b c", "a b c", "A B C added", (0, 1, 2, 2)),
        ("a b c", "c a b", "C A B added", (2, 0, 1, 2)),
        ("a b c", "a x c", "A x C added", (0, 1, 2, 2)),
        ("a b c", "x a c added", "x A C added", (None, 0, 2, None)),
        ("a a c", "a a", "A B added", (0, 1, 2)),
        (None, "a b c d", "A B C added", (0, 1, 2, 2)),
    ],
)
def test_names_and_links_follow_their_materials_through_an_edit_of_the_corpus(listed, now, names, links):
    draft = TreeDraft(("A", "B", "C", "added"), (0, 1, 2, 2), (2, 2, None))
    procedure = from_record(kinpira(materials=now.split(), tree=None), 1)
    expected = TreeDraft(tuple(names.split()), links, draft.step_links)
    assert carried_over(draft, listed and listed.split(), procedure) == expected
    shorter = replace(procedure, steps=procedure.steps[:2])
    unlinked = TreeDraft(expected.materials, (None,) * len(links), (None, None))
    assert carried_over(draft, listed and listed.split(), shorter) == unlinked
