import pytest

from tests.corpus.samples import noise

pytestmark = pytest.mark.slow


def test_each_photo_is_encoded_once_and_then_only_what_changes(project, after_prepare):
    first = project.json("run", "prepare", *project.keys, "model=ssil", "photo_features=joint")
    assert first["encoded"] == first["images"]
    assert first["joint"] == pytest.approx(after_prepare[1]["joint"], abs=5)

    changed, broken = (project.corpus / record["steps"][0]["image"] for record in project.records()[:2])
    noise().save(changed)
    assert project.json("run", "prepare", *project.keys)["encoded"] == 1

    # Its header is whole, so only its encoding can find the fault.
    broken.write_bytes(broken.read_bytes()[:200])
    err = project.command("run", "prepare", *project.keys, status=2)[1]
    assert f'procedures.jsonl:2: "images/{broken.name}"' in err
