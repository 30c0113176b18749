"""The groups and splits that an import makes."""

from collections import defaultdict

import pytest

from stepweave import InputError, check
from stepweave.corpus.records import SPLITS, hashed_split
from tests.corpus.samples import jsonl, record
from tests.importers.sources import imported, photo

PRODUCTS, GUIDES = range(6), range(3)


def site(layout, photos=lambda number: number):
    """`layout` is a guide's path. `photos` gives the seed of a guide's photo, or None."""
    files = {}
    for number, (product, guide) in enumerate((p, g) for p in PRODUCTS for g in GUIDES):
        path, seed = layout.format(product=f"p{product}", guide=f"g{number}", part=guide), photos(number)
        folder, name = path.rpartition("/")[0], "1" if path.endswith(".txt") else f"photo{number}"
        text = f"Fit part {number}."
        files[path] = text if path.endswith(".txt") else f"1. {text}\n\n   ![]({name}.png)\n2. Test it.\n"
        if seed is not None:
            files[f"{folder}/{name}.png"] = photo(seed)
    return files


def splits_by_group(corpus):
    found = defaultdict(set)
    for each in corpus.records:
        found[each.get("group")].add(each["split"])
    return found


@pytest.mark.parametrize(
    "layout",
    [
        "{product}/{guide}.md",
        "{product}/docs/{guide}.md",
        "docs/{product}/{guide}.md",
        "acme-site/docs/en/{product}/{guide}/index.md",
        "{product}/{guide}/1.txt",
    ],
)
def test_a_products_folder_is_a_group(tmp_path, layout):
    corpus = imported(tmp_path, site(layout))
    found = splits_by_group(corpus)
    assert {group: len(splits) for group, splits in found.items()} == {f"p{n}": 1 for n in PRODUCTS}
    assert any("grouped by folder" in each["message"] for each in corpus.result["warnings"])
    assert corpus.result["splits"]["train"] >= 9
    assert check(corpus.folder)["problems"] == corpus.result["problems"] == []


def test_a_product_whose_name_starts_like_a_language_is_a_group(tmp_path):
    files = {name.replace("p", "PT-10", 1): each for name, each in site("{product}/{guide}.md").items()}
    assert splits_by_group(imported(tmp_path, files)).keys() == {f"PT-10{n}" for n in PRODUCTS}


@pytest.mark.parametrize(
    "layout", ["docs/{guide}.md", "handbook/{guide}.md", "docs/{guide}/index.md", "{guide}/1.txt"]
)
def test_a_sites_folder_and_a_guides_own_are_no_groups(tmp_path, layout):
    readme = {"README.md": "1. Clone it.\n2. Build it.\n"} if layout.endswith(".md") else {}
    result = imported(tmp_path, site(layout) | readme).result
    assert (result["groups"], result["problems"]) == (0, [])


@pytest.mark.parametrize(
    ("group_by", "groups"), [("none", 0), ("1", 3), (2, 18), ("folder", 18), ("file", 18)]
)
def test_group_by(tmp_path, group_by, groups):
    assert (
        imported(tmp_path, site("{part}/{product}/{guide}.md"), group_by=group_by).result["groups"] == groups
    )


def test_a_group_of_the_source_stands_and_a_column_can_name_the_others(tmp_path):
    table = {"a.csv": "id,text,title,group\na,Boil.,Tea,\nb,Brew.,TEA.,\nc,Pour.,Tea,mine\nd,Fry.,Egg,\n"}
    records = imported(tmp_path, table, group_by="title").records
    assert [each["group"] for each in records] == ["tea", "tea", "mine", "egg"]
    for group_by in ("domain", "colour"):
        with pytest.raises(InputError, match="--group-by is"):
            imported(tmp_path, table, group_by=group_by)


def test_guides_that_share_a_photo_get_one_split(tmp_path):
    corpus = imported(tmp_path, site("docs/{guide}.md", photos=lambda number: number // 3))
    splits = {(data, each["split"]) for data, each in zip(corpus.photos[::2], corpus.records, strict=True)}
    assert len(splits) == len(PRODUCTS)
    assert corpus.result["leaks"] == corpus.result["problems"] == []


@pytest.mark.parametrize(("illustrated", "problems"), [(3, 0), (2, 1)])
def test_every_split_gets_photos_or_that_is_a_problem(tmp_path, illustrated, problems):
    result = imported(tmp_path, site("docs/{guide}.md", lambda n: n if n < illustrated else None)).result
    assert (
        sum(not each["photos"] for each in result["by_split"].values()) == len(result["problems"]) == problems
    )


def test_val_and_test_get_a_twentieth_of_the_corpus_where_the_hash_gives_them_less(tmp_path):
    names = {split: [name for name in map(str, range(99)) if hashed_split(name) == split] for split in SPLITS}
    groups = [*names["train"][:20] * 5, names["val"][0], names["test"][0]]
    source = {"a.jsonl": jsonl(*(record(f"p{at}", group=group) for at, group in enumerate(groups)))}
    assert imported(tmp_path, source).result["splits"] == {"train": 90, "val": 6, "test": 6}
