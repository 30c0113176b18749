import json

import pytest

from stepweave.errors import InputError
from tests.importers.sources import imported, photo

TEXTS = ["Sauté the leek.", "Cool to <60 °C & serve."]


def recipe(instructions, **fields):
    return {"@type": "Recipe", "name": "Soup", "recipeInstructions": instructions, **fields}


def step(text, **fields):
    return {"@type": "HowToStep", "text": text, **fields}


def page(*blocks, head=""):
    scripts = "".join(f'<script type="application/ld+json">{block}</script>' for block in blocks)
    return f"<html><head>{head}{scripts}</head><body><p>Hello</body></html>"


@pytest.mark.parametrize(
    "document",
    [
        recipe(TEXTS),
        [recipe([TEXTS], **{"@type": ["NewsArticle", "https://schema.org/Recipe"]})],
        {"@graph": [{"@type": "WebPage", "mainEntity": recipe([step(text, name="1") for text in TEXTS])}]},
        recipe("1. Sauté the\nleek.\n\n2. Cool to <60 °C & serve."),
        recipe("<p>Saut&amp;#233; the <b>leek</b>.</p><p>Cool to &lt;60 &deg;C &amp; serve.</p>"),
        recipe([step(TEXTS[1], position="10"), step(TEXTS[0], position="9")]),
        recipe([step(TEXTS[0]), {"@type": "HowToSection", "itemListElement": [step(TEXTS[1])]}]),
        recipe([step("", itemListElement={"@type": "HowToDirection", "text": text}) for text in TEXTS]),
        {"@type": "HowTo", "step": [step("", name=text) for text in TEXTS]},
        {"@graph": [recipe([{"@id": "#a"}, TEXTS[1]]), step(TEXTS[0], **{"@id": "#a"})]},
    ],
)
def test_every_way_to_write_the_steps_gives_the_same(tmp_path, document):
    assert imported(tmp_path, {"soup.json": document}).texts == [TEXTS]


def test_a_how_to_lists_supplies_and_tools_and_may_have_photos_beside_it(tmp_path):
    steps = [step("Cut.", image=[{"url": "a.png"}]), step("Glue.", image="/b.png"), step("Dry.", image="")]
    how_to = {
        "@type": "HowTo",
        "supply": [{"name": "wood"}],
        "tool": "saw",
        "step": steps,
        "inLanguage": "en-GB",
    }
    corpus = imported(tmp_path, {"box.json": how_to | {"url": "https://site.test/box"}, "a.png": photo()})
    [record] = corpus.records
    assert (record["materials"], record["language"]) == (["wood", "saw"], "en-GB")
    assert corpus.photos == [photo(), None, None]
    assert record["steps"][1]["image_url"] == "https://site.test/b.png"


def test_saved_pages_are_read_in_their_own_encoding_and_bad_ones_are_reported(tmp_path):
    japanese = json.dumps(recipe(["葱を切る。"]), ensure_ascii=False)
    files = {
        "1.html": page('{"@type": "Person",}', f"//<![CDATA[\n{json.dumps(recipe(TEXTS))}\n//]]>"),
        "2.HTM": page(japanese, head='<meta charset="EUC-JP">').encode("euc_jp"),
        "3.html": page('{"@type": "Recipe" "name"}'),
        "4.html": page(),
        "5.html": page(json.dumps(recipe(None))),
    }
    corpus = imported(tmp_path, files)
    assert corpus.texts == [TEXTS, ["葱を切る。"]]
    assert corpus.records[1]["language"] == "ja"
    assert [corpus.skipped("file", "cannot be read"), corpus.skipped("file", "no JSON-LD")] == [1, 1]
    assert corpus.skipped("procedure", "no steps") == 1


@pytest.mark.parametrize("depth", [40, 100_000])
def test_deep_nesting_is_refused(tmp_path, depth):
    text = '{"@type": "Recipe", "step": ' + "[" * depth + "]" * depth + "}"
    with pytest.raises(InputError, match="nested more than 32 deep"):
        imported(tmp_path, {"deep.json": text})
