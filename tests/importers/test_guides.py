"""Markdown guides, and folders of numbered files."""

import pytest

from stepweave.errors import InputError
from tests.importers.sources import imported, photo

PHOTOS = {f"guide/{name}.png": photo(seed) for seed, name in enumerate(["cover", "a", "b b"])}
OPENING = """---
title: Leek soup
---
# Soup
![](cover.png)

A warming dish.

## Ingredients
- 2 leeks
- **200 g** stock

## Tools needed
| Count | Name |
|---|---|
| 1 | pot |

"""
CLOSING = "\n## Links\n1. Read [more](https://site.test)\n\n[knife]: https://site.test\n"


@pytest.mark.parametrize(
    "body",
    [
        "## Cook\nSlice the\n[leek][knife].\n\n![](a.png)\n![](cover.png)\n\n**Boil** it.\n![](b%20b.png)",
        '## Cook\n![](./a.png)\n\nSlice the leek.\n\n<a href="x"><img src="b b.png"></a>\n\nBoil it.',
        "## Cook\nDo as follows.\n\n1. Slice the leek.\n\n   ![](a.png)\n1. Boil it.\n\n![](<b b.png>)",
        "## Cook\n![](a.png)\n1. Slice the leek.\n\n![](b%20b.png)\n\n2. Boil it.",
        "## Method\n- Slice the leek.[^1] ![](/guide/a.png)\n- Boil it. ![](b%20b.png?raw=true)",
        "## Step 1\n![](a.png)\n\nSlice the leek.\n## Step 2\n!!! tip\n\n    Boil it.\n\n![](b%20b.png)",
        "## Cook\nSlice the leek.<!--x-->![](x.svg)![](A.PNG)\n## Wash the parts\nBoil it.![](b%20b.png)",
        "## Cook\n![](a.png)\n1. Slice the leek.\n\n![](b b.png)\n2. Boil it.",
        "## Cook\n1. [ ] Slice the leek.\n![[a.png|300]]\n2. [x] Boil it.\n![[b b.png]]",
        "## Cook\n①Slice the leek.\n![](a.png)\n２．Boil it.\n![](b%20b.png)",
        "## Cook\nNo|Photo|Do\n-|-|-\n1|![](a.png)|Slice the leek.\n2|![](b%20b.png)|Boil it.",
        "## Chop ingredients\n1. Slice the leek. ![](a.png)\n## Mix wet ingredients\nBoil it.![](b%20b.png)",
    ],
    ids=[
        "photos below",
        "photos above",
        "numbers",
        "numbers below photos",
        "bullets",
        "headings",
        "sections",
        "no blank lines",
        "Obsidian",
        "Japanese numbers",
        "a table",
        "commands",
    ],
)
def test_every_layout_gives_the_same_steps(tmp_path, body):
    corpus = imported(tmp_path, {"guide/soup.md": OPENING + body + CLOSING, **PHOTOS})
    [record] = corpus.records
    assert corpus.texts == [["Slice the leek.", "Boil it."]]
    assert corpus.photos == [photo(1), photo(2)]
    assert (record["id"], record["title"]) == ("guide/soup", "Leek soup")
    assert record["materials"] == ["2 leeks", "200 g stock", "pot"]
    assert corpus.skipped("section") == 2


def test_steps_above_a_late_list_of_parts_are_kept(tmp_path):
    text = "# Box\n1. Cut.\n2. Sand.\n## Parts\n- glue\n## Gluing\n1. Glue.\n"
    assert imported(tmp_path, {"box.md": text}).texts == [["Cut.", "Sand.", "Glue."]]
    text = "# Box\n## Saw\nCut.![](a.png)\n## Finish\nSand.![](b.png)\n## Tools used\n- saw\n"
    assert imported(tmp_path, {"box.md": text}).texts == [["Cut.", "Sand."]]


@pytest.mark.parametrize(
    "lists",
    [
        "**Ingredients**\n\n- water\n- tea\n\n**Method**\n\n1. Boil.\n2. Pour.",
        "Ingredients:\n- water\n- tea\n\n1. Boil.\n2. Pour.\n## Tips\n1. Drink it hot.",
        "材料\n・water\n・tea\n\n作り方\n・Boil.\n・Pour.",
    ],
)
def test_a_label_stands_for_a_heading(tmp_path, lists):
    index = "1. [Tea](tea.md)\n2. [Pie](pie.md)"
    corpus = imported(tmp_path, {"tea.md": f"# Tea\nLovely.\n![](a.png)\n\n{lists}", "README.md": index})
    assert (corpus.texts, corpus.records[0]["materials"]) == ([["Boil.", "Pour."]], ["water", "tea"])


def test_two_guides_in_one_file_get_a_warning(tmp_path):
    corpus = imported(tmp_path, {"two.md": "# Tea\n## Method\n1. Boil.\n# Pie\n## Method\n1. Bake."})
    assert "several titles" in corpus.result["warnings"][-1]["message"]


def test_a_heading_that_names_parts_may_head_steps(tmp_path):
    text = "## Solder components\nTin a pad.\n![](a.png)\n\nPlace it.\n![](b.png)\n"
    assert imported(tmp_path, {"board.md": text}).texts == [["Tin a pad.", "Place it."]]


def test_a_heading_that_is_left_out_is_listed_as_a_heading(tmp_path):
    text = "# Pedal\n## Take it out\nTurn the axle.\n![](a.png)\n## Clean it\nSoap helps.\n![](b.png)\n"
    corpus = imported(tmp_path, {"pedal.md": text})
    assert corpus.texts == [["Turn the axle.", "Clean it. Soap helps."]]
    assert corpus.skipped("text") == corpus.skipped("text", "heading") == 1


def test_paragraphs_are_steps_only_where_nothing_else_is(tmp_path):
    text = "# 茶\n## 作り方\n湯を\n沸かす。\n\n注ぐ。\n"
    assert imported(tmp_path, {"tea.md": text}).texts == [["湯を沸かす。", "注ぐ。"]]
    assert imported(tmp_path, {"tea.md": text + "### 手順1\n蒸らす。\n"}).texts == [["蒸らす。"]]


def test_real_guides_keep_the_steps_that_their_authors_marked(tmp_path, shared):
    corpus = imported(tmp_path, shared / "corpora/raw")
    steps = {record["id"].split("/")[0].split("--")[1]: len(record["steps"]) for record in corpus.records}
    assert steps == {
        "HowToCook": 11,
        "openflexure_microscope": 7,
        "jetbot": 16,
        "SofleKeyboard": 21,
        "clamp-build-instructions": 34,
        "pxt-microbit": 34,
        "TOTEM": 29,
        "keyball": 73,
    }
    [problem] = corpus.result["problems"]  # only two of the guides come with their photos
    assert (corpus.result["photos"], "no step in test has a photo" in problem["message"]) == (17, True)


def test_numbered_files_pair_by_number(tmp_path):
    files = {
        "dev/tea/10.txt": "Pour.\r\n",
        "dev/tea/9.txt": "\ufeffBoil\nwater.",
        "dev/tea/11.txt": "Drink.",
        "dev/tea/010.JPG": photo(1),
        "dev/tea/9_2.jpg": photo(3),
        "dev/tea/9.jpg": photo(2),
        "dev/tea/Ingredients.txt": "Ingredients:\n- tea\n\n- water\n",
        "dev/tea/12.jpg": photo(),
        "dev/tea/._9.txt": b"\0",
        "pie/steps.txt": "Apple pie\n\n1. Roll it\nout.\n2. Bake.\n",
        "pie/Photos/IMG_0042.jpg": photo(4),
        "pie/Photos/IMG_0107.jpg": photo(5),
        "README.md": "1. Unpack.",
    }
    corpus = imported(tmp_path, files)
    assert corpus.texts == [["Boil water.", "Pour.", "Drink."], ["Roll it out.", "Bake."]]
    assert corpus.photos == [photo(2), photo(1), None, photo(4), photo(5)]
    assert (corpus.records[0]["split"], corpus.records[0]["materials"]) == ("val", ["tea", "water"])
    assert corpus.skipped("photo", "no text has its number") == 1


def test_numbered_whole_recipes_are_not_taken_for_steps(tmp_path):
    with pytest.raises(InputError, match="no file in a known format"):
        imported(tmp_path, {"1_pie.txt": "Roll. Bake.", "2_tea.txt": "Boil. Pour."})
