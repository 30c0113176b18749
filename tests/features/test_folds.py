from collections import Counter
from random import Random

import pytest

from stepweave import InputError
from stepweave.features.folds import split_into_folds
from stepweave.features.snapshot import take_snapshot
from stepweave.storage import DiskLocation
from stepweave.workspace import Workspace
from tests.corpus.samples import noise, saved
from tests.golden.inputs import write_corpus


def records(seed, size=120):
    """Groups of very unequal size in three domains, and some procedures without a group."""
    draw, made = Random(seed), []
    for number in range(size):
        group = int(20 * draw.random() ** 1.5)
        record = {"id": f"p{number}", "domain": f"d{group % 3}", "steps": [{"text": f"step {number}"}]}
        made.append(record | ({"group": f"g{group}"} if group < 18 else {}))
    return made


@pytest.fixture
def folds_of(tmp_path_factory):
    """For each fold, each split's procedures."""

    def split(made, folds, files=()):
        folder = tmp_path_factory.mktemp("folds")
        workspace, corpus = (
            Workspace(DiskLocation(folder / "workspace")),
            write_corpus(folder / "corpus", made, files),
        )
        whole = take_snapshot(DiskLocation(corpus), workspace, needs_splits=False)
        return {
            each.fold: {
                name: [entry.procedure for entry in each.entries(workspace, name)] for name in each.splits
            }
            for each in split_into_folds(whole, folds, workspace)
        }

    return split


def ids(folds):
    return {
        fold: {name: {each.id for each in own} for name, own in splits.items()}
        for fold, splits in folds.items()
    }


@pytest.mark.parametrize(("seed", "count"), [(0, 2), (1, 5), (2, 10), (3, "domain")])
def test_each_procedure_is_tested_once_and_no_group_is_on_two_sides(folds_of, seed, count):
    made = records(seed)
    folds = folds_of(made, count)
    assert Counter(each.id for splits in folds.values() for each in splits["test"]) == Counter(
        r["id"] for r in made
    )
    for splits in folds.values():
        groups = [{each.group or each.id for each in own} for own in splits.values()]
        assert all(groups)
        assert sum(map(len, groups)) == len(set().union(*groups))
        assert sum(map(len, splits.values())) == len(made)
        assert len(splits["val"]) <= (len(made) - len(splits["test"])) / 8


def test_folds_are_balanced_whatever_the_order_and_the_corpuss_own_splits(folds_of):
    made = records(0)
    folds = ids(folds_of(made, 5))
    assert {len(splits["test"]) for splits in folds.values()} <= {23, 24, 25}
    assert ids(folds_of([record | {"split": "train"} for record in reversed(made)], 5)) == folds


def test_a_group_in_two_domains_is_not_trained_on_while_it_is_tested(folds_of):
    made = records(0)
    stray = next(record for record in made if record.get("group") == "g0")
    stray["domain"] = "d1"
    folds = folds_of(made, "domain")
    assert {fold: {each.domain for each in splits["test"]} for fold, splits in folds.items()} == {
        name: {name} for name in ("d0", "d1", "d2")
    }
    assert [
        any(each.group == "g0" for each in splits["train"] + splits["val"]) for splits in folds.values()
    ] == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("change", "count", "message"),
    [
        ({"group": "one"}, 2, "has 1 groups"),
        ({"domain": "one"}, "domain", "needs 2 to 100 domains"),
        ({"domain": None}, "domain", 'jsonl:1: "p0" has no "domain"'),
    ],
)
def test_a_corpus_that_cannot_be_cut_is_refused(folds_of, change, count, message):
    with pytest.raises(InputError, match=message):
        folds_of([record | change for record in records(0, 12)], count)


def text(seed, count=60):
    return [f"w{number}" for number in Random(seed).choices(range(5000), k=count)]


def written(size=40):
    return [
        {"id": f"p{n}", "group": f"g{n // 2}", "steps": [{"text": " ".join(text(n))}]} for n in range(size)
    ]


def places(folds, *names):
    """For each fold, the splits that hold these procedures."""
    return [{split for split, own in splits.items() if own & set(names)} for splits in ids(folds).values()]


def test_groups_with_a_passage_in_common_stay_together_and_are_one_unit_for_the_paired_test(folds_of):
    made = written()
    apart = folds_of(made, 4)
    one, other = (apart[fold]["test"][0] for fold in (0, 1))
    made[other.line - 1]["steps"] = [{"text": " ".join([*text(one.line - 1)[:40], *text(99)])}]
    folds = folds_of(made, 4)
    siblings = [each["id"] for each in made if each["group"] in (one.group, other.group)]
    assert all(len(splits) == 1 for splits in places(folds, *siblings))
    tested = [each for splits in folds.values() for each in splits["test"]]
    assert sorted(Counter(each.joined for each in tested).values()) == [4, 36]


def test_a_notice_and_a_logo_in_every_procedure_join_nothing(folds_of):
    made, logo = written(), {"logo.png": saved(noise())}
    before = ids(folds_of(made, 4))
    for record in made:
        record["steps"].append({"text": " ".join(text(99, 200)), "image": "logo.png"})
    assert ids(folds_of(made, 4, logo)) == before


def test_a_chain_through_the_whole_corpus_is_cut_and_what_crosses_the_cut_is_left_out(folds_of):
    made = [
        {"id": f"p{n:02}", "steps": [{"text": " ".join(text(n + at))} for at in (0, 1)]} for n in range(40)
    ]
    made += [{"id": f"q{n}", "steps": [{"text": " ".join(text(100 + n))}]} for n in range(20)]
    folds = folds_of(made, 3)
    assert sum(len(splits["test"]) for splits in folds.values()) == 60
    for splits in folds.values():
        steps = [{step.text for each in own for step in each.steps} for own in splits.values()]
        assert all(steps)
        assert sum(map(len, steps)) == len(set().union(*steps))


def test_validation_and_training_have_photos_in_every_fold(folds_of):
    made, files = written(), {f"{n}.png": saved(noise(n)) for n in range(0, 40, 8)}
    for name in files:
        made[int(name[:-4])]["steps"][0]["image"] = name
    for splits in folds_of(made, 5, files).values():
        assert all(any(each.steps[0].image for each in splits[name]) for name in ("train", "val"))
    for record in made[16:]:
        record["steps"][0].pop("image", None)
    with pytest.raises(InputError, match="fewer than two groups with photos"):
        folds_of(made, 5, files)


@pytest.mark.parametrize("folds", [3, 5])
def test_the_sibling_projects_of_the_real_guides_stay_together(shared, tmp_path, folds):
    workspace = Workspace(DiskLocation(tmp_path))
    whole = take_snapshot(DiskLocation(shared / "corpora/guides-en"), workspace)
    joined = {}
    for fold in split_into_folds(whole, folds, workspace):
        assert abs(fold.splits["test"].size - whole.size / folds) < 3
        for each in (entry.procedure for entry in fold.entries(workspace, "test") if entry.procedure.joined):
            joined.setdefault((fold.fold, each.joined), set()).add(each.group.partition("/")[2])
    assert sorted(map(sorted, joined.values())) == [["ErgoDonk-Zero", "Sofle-Pico"], ["KLOR", "KLOTZ"]]
    assert "The splits leak" in split_into_folds(whole, folds, workspace, allow_leaks=True)[0].shared
