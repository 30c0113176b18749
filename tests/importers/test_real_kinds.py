"""Files of the kinds that sites, manuals and data sets really have. All their text and photos are made up."""

import json
from base64 import b64encode
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stepweave.errors import InputError
from tests.importers.sources import imported, photo
from tests.importers.test_schema_org import page, recipe, step

INPUTS = Path(__file__).with_name("inputs")
SHELF = ["Sand the plank.", "Drill two holes.", "Hang the shelf."]
PORRIDGE = ["Warm the milk.", "Stir in the oats.", "Add the salt."]
OATS = ["50 g oats", "200 ml milk", "1 pinch salt"]
PHOTOS = {f"{name}.png": photo(seed) for seed, name in enumerate("abcd")}


def photos_in(folder):
    files = (folder / f"{name}.jpg" for name in ("sand", "drill", "hang"))
    return [file.read_bytes() for file in files if file.exists()]


def doubts(corpus):
    return " ".join(f"{kind['reason']} {kind['examples']}" for kind in corpus.result["doubtful"])


GUIDES = {
    "md-cover-photo/guide.md": SHELF,
    "md-cover-photo/section.md": [*SHELF, "Put books on it."],
    "md-cover-photo/unindented.md": [*SHELF, "Put books on it."],
    "md-step-heading-dropped/guide.md": [
        "Sand the plank. This takes a while.",
        "Drill two holes. Mind your fingers.",
        "Hang the shelf",
    ],
    "md-outline-wins/guide.md": [
        "Rub the plank with coarse paper, then with fine.",
        "Make a hole near each end.",
    ],
    "md-jekyll-include/figure.md": SHELF,
    "md-jekyll-include/relative-url.md": SHELF,
    "md-jekyll-include/multiline.md": SHELF[:2],
    "md-myst-figure/guide.md": SHELF,
    "md-docusaurus/guide.md": SHELF,
    "md-docusaurus/plain.mdx": SHELF,
    "md-gitbuilding/guide.md": ["Sand the plank.", "Make two holes with the drill."],
}


@pytest.mark.parametrize(("path", "texts"), GUIDES.items())
def test_each_step_of_a_guide_has_its_words_and_its_photo(tmp_path, path, texts):
    corpus = imported(tmp_path, INPUTS / path)
    assert (corpus.texts, doubts(corpus)) == ([texts], "")
    assert corpus.photos == [*photos_in((INPUTS / path).parent), None][: len(texts)]
    assert corpus.skipped("photo") == ("cover" in path)


@pytest.mark.parametrize(
    "written",
    [
        '{{< figure src="@" caption="A board" >}}',
        '{% include image.html\n  url="/@"\n  description="It" %}',
        "{% asset_img @ A board %}",
        "![]({{site.baseurl}}/@)",
        "![]({% link @ %}){: .center }",
        "<img src=\"{{ '/@' | relative_url }}\" width=200>",
        '![A board](@){ width="300" }',
        "![](@ =250x)",
        "```{image} @\n:alt: A board\n```",
        ":::{figure} @\n---\nwidth: 60%\n---\nA board\n:::",
        "````{grid} 2\n```{figure} @\n```\n````",
        ':::{figure-md} label\n<img src="@">\n:::',
        "```{eval-rst}\n.. figure:: @\n   :width: 50%\n```",
        ":::tip\n![](@)\n:::",
        "<Figure src={require('@site/@').default} onClick={() => zoom()} />",
        "<Tabs groupId=\"a\">\n\n<img src={useBaseUrl('/@')} style={{width: 1}} />\n\n</Tabs>",
    ],
)
def test_a_photo_is_found_however_a_site_generator_writes_it(tmp_path, written):
    steps = zip(["Sand the {term}`plank <wood>`.", "Drill [[Holes|two holes]]."], PHOTOS, strict=False)
    text = "".join(
        "(s)=\n## Step "
        f"1\n\n{words}\n\n{written.replace('@site', '$').replace('@', name).replace('$', '@site')}\n\n"
        for words, name in steps
    )
    corpus = imported(tmp_path, {"guide.md": text, **PHOTOS})
    assert (corpus.texts, corpus.photos, corpus.skipped("photo")) == ([SHELF[:2]], [photo(0), photo(1)], 0)


def test_a_photo_may_be_imported_by_name_or_lie_in_a_sites_static_folder(tmp_path):
    text = "import first from './a.png';\n\n1. Sand.\n\n<img src={first} />\n\n2. Drill.\n\n![](/img/b.png)\n"
    files = {"docs/guide.mdx": text, "docs/a.png": photo(0), "static/img/b.png": photo(1)}
    assert imported(tmp_path, files).photos == [photo(0), photo(1)]


@pytest.mark.parametrize(
    ("names", "paired", "is_doubted"),
    [
        ("cover x y", "x y -", False),
        ("p 1 2", "1 2 -", False),
        ("1 2 3", "1 2 3", False),
        ("x y z", "x y z", True),
    ],
)
def test_the_names_tell_a_cover_from_a_photo_above_its_step(tmp_path, names, paired, is_doubted):
    files = {f"{name}.png": photo(seed) for seed, name in enumerate(names.split())}
    text = "# Shelf\n" + "".join(
        f"\n![]({name})\n\n1. {words}\n" for name, words in zip(files, SHELF, strict=True)
    )
    corpus = imported(tmp_path, {"guide.md": text, **files})
    assert corpus.photos == [files.get(f"{name}.png") for name in paired.split()]
    assert ("may be a cover" in doubts(corpus)) == is_doubted


@pytest.mark.parametrize(
    "path", sorted(INPUTS.glob("ld-*/*.*")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_each_recipe_has_its_steps_and_one_material_a_line(tmp_path, path):
    corpus = imported(tmp_path, path)
    assert corpus.texts == [["加热牛奶", "放入燕麦", "加盐"] if "zh" in path.name else PORRIDGE]
    assert corpus.records[0]["materials"] == OATS[: 2 if path.stem in ("heading", "page") else 3]
    assert not doubts(corpus)


@pytest.mark.parametrize(
    "instructions",
    [
        "Step 1: Warm the milk. Step 2: Stir in the oats. Step 3: Add the salt.",
        "1) Warm the milk. 2) Stir in the oats.\n3) Add the salt.",
        "Warm the milk.,Stir in the oats.,Add the salt.",
        step("Warm the milk.<br>Stir in the oats.<br/>Add the salt."),
        ["For the pot:", "1. Warm the milk.", "", "2. Stir in the oats.", "-", "3. Add the salt."],
        ["Step 1", "Warm the milk.", "Step 2", "Stir in the oats.", "Step 3", "Add the salt."],
        [{"@type": "HowToSection", "schema:itemListElement": "\n".join(PORRIDGE[:2])}, {"Text": PORRIDGE[2]}],
    ],
)
def test_steps_are_unpacked_and_what_is_no_step_is_left_out(tmp_path, instructions):
    assert imported(tmp_path, {"a.json": recipe(instructions)}).texts == [PORRIDGE]


def test_amounts_and_references_are_no_numbers_of_steps(tmp_path):
    texts = ["Warm 2.5 cups to 82. Serves 2.", "Stir as in step 3. Wait 1/3.", "Add 1:4. Salt."]
    numbered = " ".join(f"{number}. {text}" for number, text in enumerate(texts, start=1))
    corpus = imported(tmp_path, {"a.json": recipe(numbered, recipeIngredient=["1 cup\n flour", "salt"])})
    assert (corpus.texts, corpus.records[0]["materials"]) == ([texts], ["1 cup flour", "salt"])


def test_a_procedure_that_a_page_describes_twice_counts_once_and_two_others_stay_two(tmp_path):
    corpus = imported(tmp_path, INPUTS / "ld-same-recipe-twice/pages")
    assert [record["materials"] for record in corpus.records] == [OATS] * 12
    two = page(
        json.dumps(recipe(PORRIDGE)), "/* a comment */" + json.dumps(recipe(SHELF))[:-1] + ",}", "{'@type"
    )
    assert imported(tmp_path, {"two.html": two}).texts == [PORRIDGE, SHELF]


def test_microdata_may_nest_its_steps_with_their_photos(tmp_path):
    steps = "".join(
        f'<li itemprop=step itemscope itemtype="http://schema.org/HowToStep"><img itemprop=image src={name}>'
        f"<p itemprop=text>{text}</p></li>"
        for text, name in zip(SHELF, PHOTOS, strict=False)
    )
    corpus = imported(
        tmp_path, {"a.html": f'<ol itemscope itemtype="http://schema.org/HowTo">{steps}</ol>', **PHOTOS}
    )
    assert (corpus.texts, corpus.photos) == ([SHELF], [photo(0), photo(1), photo(2)])


def test_properties_that_are_never_closed_are_refused(tmp_path):
    with pytest.raises(InputError, match="over 16 deep"):
        imported(tmp_path, {"a.html": MICRODATA("<div itemprop=name>Tea" * 17)})


@pytest.mark.parametrize("layout", ["csv", "jsonl", "train-00000-of-00001.parquet"])
def test_hugging_faces_layouts_keep_their_photos_and_splits(tmp_path, layout):
    corpus = imported(tmp_path, INPUTS / "hf-imagefolder" / layout)
    splits = {record["id"]: record["split"] for record in corpus.records}
    by_folder = {"shelf-test": "test", "shelf-train": "train", "shelf-validation": "val"}
    assert splits == ({"shelf": "train"} if "." in layout else by_folder)
    assert [[text.partition(" (")[0] for text in texts] for texts in corpus.texts] == [SHELF] * len(splits)
    source = INPUTS / "hf-imagefolder" / layout
    if source.is_dir():
        assert corpus.photos == [each for folder in sorted(source.iterdir()) for each in photos_in(folder)]
    else:
        assert corpus.photos == [image["bytes"] for image in pq.read_table(source)["image"].to_pylist()]


def test_a_procedure_may_span_shards_or_be_one_row_of_lists(tmp_path):
    def parquet(*rows):
        pq.write_table(pa.Table.from_pylist(list(rows)), sink := pa.BufferOutputStream())
        return sink.getvalue().to_pybytes()

    images = [{"bytes": photo(seed), "path": "../same.png" if seed else None} for seed in range(3)]
    rows = [{"id": 7, "caption": text, "image": image} for text, image in zip(SHELF, images, strict=True)]
    files = {
        "data/test-00000-of-00001.parquet": parquet(
            {"id": 8, "steps": SHELF, "images": images, "materials": OATS}
        ),
        "data/validation-00000-of-00002.parquet": parquet(*rows[:2]),
        "data/validation-00001-of-00002.parquet": parquet(rows[2]),
    }
    corpus = imported(tmp_path, files)
    assert (corpus.texts, corpus.photos) == ([SHELF] * 2, [photo(0), photo(1), photo(2)] * 2)
    assert [(each["split"], each.get("materials", [])) for each in corpus.records] == [
        ("test", OATS),
        ("val", []),
    ]
    with pytest.raises(InputError, match="damaged, or only a Git LFS pointer"):
        imported(tmp_path, {"train.parquet": "version https://git-lfs"})


def test_a_png_with_a_large_colour_profile_is_kept(tmp_path):
    corpus = imported(tmp_path, INPUTS / "photo-big-profile/steps.csv")
    assert corpus.photos == [(INPUTS / "photo-big-profile/sand.png").read_bytes()]


def test_what_may_be_misread_is_counted_and_listed(tmp_path):
    corpus = imported(tmp_path, INPUTS / "table-id-typo/steps.csv")
    assert (
        '"Porridge" and "porridge"'
        in corpus.result["warnings"][-2]["message"] + corpus.result["warnings"][-1]["message"]
    )
    texts = ["Cut [caption id=1] it.", "SautÃ© it.", "Wait. " * 60, "Serve."]
    corpus = imported(tmp_path, {"a.json": recipe(texts, image="dish.jpg")})
    lines = [json.loads(line) for line in (corpus.folder / "doubtful.jsonl").read_text().splitlines()]
    assert [(line["reason"].split()[-1], line["where"].split(":")[0]) for line in lines] == [
        ("text", "a.json, step 1"),
        ("garbled", "a.json, step 2"),
        ("others", "a.json, step 3"),
    ]
    assert corpus.skipped("photo", "no step got it") == 1


LEGACY = {
    "cp1250": ["Pokrój cebulę.", "Dodaj sól i żółtko.", "Smaż pięć minut."],
    "cp1251": ["Нарежьте лук.", "Добавьте соль.", "Жарьте пять минут."],
    "cp1252": ["Sauté the leek.", "Add ½ cup of crème fraîche.", "Don’t let it pass 80 °C."],
    "cp1254": ["Soğanı doğrayın.", "Şekeri ekleyin.", "Beş dakika pişirin."],
    "cp1257": [
        "Supjaustykite svogūną.",
        "Įdėkite cukraus ir druskos.",
        "Kepkite ir išmaišykite.",
    ],
    "cp932": ["ごぼうを切る。", "砂糖を混ぜる。", "五分煮る。"],
    "gbk": ["加热牛奶。", "放入燕麦。", "加盐。"],
    "big5": ["加熱牛奶。", "放入燕麥。", "加鹽。"],
    "cp949": ["양파를 썬다.", "소금을 넣는다.", "오 분 동안 볶는다."],
}


@pytest.mark.parametrize(("encoding", "texts"), LEGACY.items())
def test_an_older_encoding_is_recognised_and_named_and_the_flag_overrides_that(tmp_path, encoding, texts):
    table = {"a.csv": ("id,text\n" + "".join(f"a,{text}\n" for text in texts)).encode(encoding)}
    corpus = imported(tmp_path, table)
    assert (corpus.texts, "was read as " in corpus.result["warnings"][-1]["message"]) == ([texts], True)
    assert imported(tmp_path, table, encoding="cp437").texts != [texts]


def test_the_flag_leaves_the_unicode_files_of_a_mixed_folder_alone(tmp_path):
    files = {f"{name}.md": "1. Sauté.".encode(name) for name in ("cp850", "utf-8", "utf-16")}
    assert imported(tmp_path, files, encoding="cp850").texts == [["Sauté."]] * 3


@pytest.mark.parametrize(
    "body",
    [
        "## Build\n![Back cover](a.png)\n\nSand the plank.\n\n![](b.png)\n\nDrill two holes.",
        "## Plank\n1. Sand the plank. ![](a.png)\n2. Drill two holes. ![](b.png)\n## Tips\n### Plank\nWait.",
        "<Steps>\n  <Step>\n\n    Sand the plank.\n\n    ![](a.png)\n\n  </Step>\n</Steps>\n\nDrill two "
        "holes.![](b.png)",
        "Sand the plank.\n```{r}\nplot(x)\n```\n![](a.png)\n\n% a remark\n\nDrill two holes.![](b.png)",
        "+++\ntitle = 'Shelf'\n+++\n**Step 1:** Sand the plank.\n![](a.png)\n\n**Step 2**: Drill two "
        "holes.\n![](b.png)",
        "1.\xa0Sand the plank.![](a.png)\n2.\xa0Drill two holes.![](b.png)",
        "+-+-+ \n|Sand the|![](a.png)| \n|plank.|| \n+-+-+ \n|Drill two holes.|![](b.png)| \n+-+-+ \n",
        "---\nSand the plank.\n\n![](a.png)\n\n---\nDrill two holes.\n\n![](b.png)",
        "## Step one: Sand the plank.\n![](a.png)\n## Schritt 2 – Drill two holes.\n![](b.png)",
    ],
)
def test_what_only_resembles_a_cover_contents_or_markup_is_read_as_it_stands(tmp_path, body):
    corpus = imported(tmp_path, {"guide.md": body, **PHOTOS})
    assert (corpus.texts, corpus.photos) == ([SHELF[:2]], [photo(0), photo(1)])


def test_lines_count_before_the_numbers_within_them(tmp_path):
    texts = ["Heat the oven to mark 2. Wait", "For the sauce melt the butter.", "Serve"]
    lines = "\n".join(f"{number}. {text}" for number, text in zip((1, 2, 4), texts, strict=True))
    materials = ["for serving: lemon", "**fresh** basil"]
    corpus = imported(tmp_path, {"a.json": recipe(lines, recipeIngredient=materials)})
    assert (corpus.texts, corpus.records[0]["materials"]) == ([texts], materials)


def test_a_rows_one_photo_is_given_to_none_of_its_steps(tmp_path):
    row = {"title": "Shelf", "directions": json.dumps(SHELF), "image": "a.png"}
    corpus = imported(tmp_path, {"train/metadata.jsonl": json.dumps(row), "train/a.png": photo()})
    assert (corpus.texts, corpus.photos, corpus.skipped("photo")) == ([SHELF], [None] * 3, 1)


def test_rows_may_be_an_array_and_another_parquet_file_does_not_stop_a_table(tmp_path):
    rows = [{"id": "shelf", "text": text} for text in SHELF]
    assert imported(tmp_path, {"rows.jsonl": json.dumps(rows, indent=2)}).texts == [SHELF]
    pq.write_table(pa.table({"vector": [[1.0]]}), sink := pa.BufferOutputStream())
    files = {"a.csv": "id,text\n1,Sand.\n", "vectors.parquet": sink.getvalue().to_pybytes()}
    assert imported(tmp_path, files).texts == [["Sand."]]


def listed(corpus, what):
    lines = map(json.loads, (corpus.folder / "skipped.jsonl").read_text().splitlines())
    return [line["where"].partition(": ")[2].strip('"') for line in lines if line["what"] == what]


@pytest.mark.parametrize(
    "layout",
    [
        "## TEXT\n\n![](PHOTO)",
        "## WORDS {pagestep}\n\n![](PHOTO)",
        "### 1.2 TEXT\n\n![](PHOTO)",
        '<Step title="TEXT" image="PHOTO">\n</Step>',
        "Step 1: TEXT\n\n![](PHOTO)",
        "Step 1\n\nTEXT\n\n![](PHOTO)",
        "[]{#_Toc1 .anchor}**1.** TEXT\n\n![](PHOTO)\n\nFigure 1: A view",
        "> (1) TEXT\n>\n> ![](PHOTO)\n> *A view*",
        "1 - TEXT\n\n### ![](PHOTO)",
        "--- task ---\nTEXT\n![](PHOTO)\n--- /task ---\n\n--- collapse ---\n---\ntitle: Help\n---",
        '## Step 1\n\n=== "By hand"\n\n    TEXT\n\n![](PHOTO)',
        "1. TEXT {% comment %}Retake it{% endcomment %}\n\n![]({{ site.url }}{% link PHOTO %})",
        '1. TEXT\n\n{{< figure link="d.png" src="PHOTO" >}}',
        '1. TEXT\n\n<figure markdown="span">\n  ![A](PHOTO)\n  <figcaption>A view</figcaption>\n</figure>',
        "1. TEXT\n\n![](PHOTO)\n/// caption\nA view\n///",
        "1. TEXT\n\n:::{card}\n:img-top: PHOTO\n:::",
        "<figure><img src=PHOTO><figcaption>TEXT</figcaption></figure>",
    ],
)
@pytest.mark.parametrize(
    "opening", ["", "1. TOC\n{:toc}\n\n## Work", "You will:\n\n1. Make it smooth\n2. Make holes\n\n## Work"]
)
def test_a_step_is_found_however_it_is_laid_out(tmp_path, opening, layout):
    steps = (
        layout.replace("TEXT", text).replace("WORDS", text[:-1]).replace("PHOTO", name)
        for text, name in zip(SHELF, PHOTOS, strict=False)
    )
    corpus = imported(tmp_path, {"guide.md": "\n\n".join(["# Shelf", opening, *steps]), **PHOTOS})
    assert [text.rstrip(".") for text in corpus.texts[0]] == [text[:-1] for text in SHELF]
    assert (corpus.photos, doubts(corpus)) == ([photo(0), photo(1), photo(2)], "")


def test_text_that_no_step_or_material_got_is_listed(tmp_path):
    guide = (
        "## Parts\n- Wood\n  - Plank\n- Metal\n  - Screw\n\nBring glue too.\n\n## Method\nUnplug it.\n\n"
        "1. Press <Enter>.\n   ```\n   make shelf\n   ```\n   ![](a.png)\n\n"
        "## Drill two holes\nThis takes a while.\n\n![](b.png)\n\n```{exercise}\nWipe off dust.\n```\n"
    )
    corpus = imported(tmp_path, {"guide.md": guide, **PHOTOS})
    assert corpus.texts == [["Press <Enter>.", "Drill two holes. This takes a while."]]
    assert corpus.records[0]["materials"] == ["Plank", "Screw"]
    assert listed(corpus, "text") == ["Bring glue too.", "Unplug it.", "make shelf", "Wipe off dust."]
    steps = [step(PORRIDGE[0], name="Warm the milk"), step(PORRIDGE[1], name="Never let it boil")]
    corpus = imported(tmp_path, {"a.json": recipe(steps, secretIngredient="honey")})
    assert listed(corpus, "text") == ["Never let it boil", "honey"]


def test_a_table_of_steps_keeps_a_row_without_a_photo(tmp_path):
    cells = zip(SHELF, ["![](a.png)", "", "![](b.png)"], strict=True)
    table = "|No|Do|Photo|\n|-|-|-|\n" + "".join(f"|1|{text}|{image}|\n" for text, image in cells)
    corpus = imported(tmp_path, {"guide.md": table, **PHOTOS})
    assert (corpus.texts, corpus.photos) == ([SHELF], [photo(0), None, photo(1)])


ILLUSTRATED = list(zip(PORRIDGE, PHOTOS, strict=False))
MICRODATA = '<div itemscope itemtype="http://schema.org/Recipe">{}</div>'.format
HTML = "".join(f"<p>{text}</p><img src={name}>" for text, name in ILLUSTRATED)


@pytest.mark.parametrize(
    "source",
    [
        recipe(HTML),
        recipe("".join(f"<p><img src={name}></p><p>{text}</p>" for text, name in ILLUSTRATED)),
        recipe([{"@type": "HowToSection", "steps": [step(text, image=name)]} for text, name in ILLUSTRATED]),
        recipe([{"@type": "ListItem", "item": step(text, thumbnailUrl=name)} for text, name in ILLUSTRATED]),
        MICRODATA(f"<div itemprop=recipeInstructions><h3>Method</h3>{HTML}</div>"),
        MICRODATA(
            "".join(
                f"<li itemprop=recipeInstructions>{text}<img src=blank.gif data-src={name}></li>"
                for text, name in ILLUSTRATED
            )
        ),
        page(
            json.dumps(recipe(" ".join(PORRIDGE), name="Best | Blog", recipeIngredient=OATS)),
            json.dumps(recipe([step(text, image=name) for text, name in ILLUSTRATED], recipeIngredient=OATS)),
        ),
    ],
    ids=["below", "above", "sections", "items", "microdata", "lazy", "twice"],
)
def test_a_recipes_photos_reach_their_steps(tmp_path, source):
    corpus = imported(tmp_path, {"a.html" if isinstance(source, str) else "a.json": source, **PHOTOS})
    assert (corpus.texts, corpus.photos) == ([PORRIDGE], [photo(0), photo(1), photo(2)])


@pytest.mark.parametrize(
    "materials",
    [
        ", ".join(OATS),
        {"0": OATS[0], "2": OATS[1], "3": OATS[2]},
        [{"name": "Base", "ingredients": OATS[:2]}, {"ingredient": OATS[2]}],
    ],
)
def test_materials_are_unpacked(tmp_path, materials):
    corpus = imported(tmp_path, {"a.json": recipe(PORRIDGE, recipeIngredient=materials)})
    assert corpus.records[0]["materials"] == OATS


@pytest.mark.parametrize(
    "steps",
    [
        [{"text": text, "image": name} for text, name in ILLUSTRATED],
        {"text": PORRIDGE, "image": list(PHOTOS)[:3]},
    ],
)
def test_a_row_may_nest_its_steps_beside_a_cover(tmp_path, steps):
    row = {"id": "a", "description": "So good.", "image": "d.png", "steps": steps}
    pq.write_table(pa.Table.from_pylist([row]), sink := pa.BufferOutputStream())
    corpus = imported(tmp_path, {"oats_test.parquet": sink.getvalue().to_pybytes(), **PHOTOS})
    assert (corpus.texts, corpus.photos) == ([PORRIDGE], [photo(0), photo(1), photo(2)])
    assert (corpus.records[0]["split"], listed(corpus, "photo")) == ("test", ["d.png"])


@pytest.mark.parametrize(
    ("first", "second", "is_doubted"),
    [
        *((*pair.split("/"), True) for pair in ("shelf1/shelf 1", "r01/r1", "crème/creme", "bench/bnech")),
        *((*pair.split("/"), False) for pair in ("C/C++", "1-12/11-2", "shelf1/shelf2", "かき/かぎ")),
    ],
)
def test_ids_that_differ_by_a_slip_are_listed(tmp_path, first, second, is_doubted):
    corpus = imported(tmp_path, {"a.csv": f"id,text\n{first},Sand.\n{first},Drill.\n{second},Hang.\n"})
    assert (f'"{first}" and "{second}"' in doubts(corpus)) == is_doubted


@pytest.mark.parametrize(
    "path",
    [
        *(f"md-word-pandoc/{name}.md" for name in ("grid_table", "quoted_photo", "typed_numbers")),
        *("md-task-markers/guide.md", "md-embedded-photos/shelf.md", "notion-export/unpacked"),
    ],
)
def test_an_export_gives_the_steps_with_their_photos_and_no_markup(tmp_path, path):
    corpus = imported(tmp_path, INPUTS / path)
    drawn = [file.read_bytes() for file in sorted(INPUTS.glob("md-word-pandoc/media/*"))]
    assert (corpus.texts, doubts(corpus)) == ([SHELF], "")
    assert corpus.photos == (photos_in((INPUTS / path).parent) or drawn)


def test_an_archive_within_an_archive_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Export-1-Part-1\.zip"):
        imported(tmp_path, INPUTS / "notion-export/Export.zip")


def test_the_front_matter_places_a_guide(tmp_path):
    records = imported(tmp_path, INPUTS / "md-front-matter-group").records
    assert [" ".join(each[key] for key in ("group", "split", "domain")) for each in records] == [
        f"{place} crafts" for place in ("paper val", "brass test", "pine train", "pine train")
    ]


@pytest.mark.parametrize(
    "front",
    [
        "---\nGroup: pine\nSplit: Test\n---",
        "---\ntitle: Shelf: oak\nog.image: x\ngroup: [pine]\nsplit: test # held out\ndomain: null\n---",
        "<!-- generated -->\n---\n# where\ngroup:\n  - pine\nsplit: 'test'\n...",
        '+++\ngroup = "pine"\ntags = [\n  "a",\n]\nsplit = "test"\n+++',
        '{\n  "group": "pine",\n  "split": "test"\n}',
    ],
)
def test_front_matter_is_read_in_any_form_and_past_a_fault(tmp_path, front):
    corpus = imported(tmp_path, {"a.md": f"{front}\n1. Sand.\n2. Hang.\n"})
    assert [corpus.records[0].get(key) for key in ("group", "split", "domain")] == ["pine", "test", None]
    assert corpus.texts == [["Sand.", "Hang."]]


def test_pandocs_ruled_tables_give_materials_and_steps(tmp_path):
    guide = (INPUTS / "md-word-pandoc/ruled_tables.md").read_bytes()
    corpus = imported(tmp_path, {"a.md": guide, **PHOTOS})
    assert (corpus.texts, corpus.photos) == ([SHELF[:2]], [photo(0), photo(1)])
    assert corpus.records[0]["materials"] == ["木ねじ", "Plank"]


@pytest.mark.parametrize("kind", ["image/PNG", "image/png;charset=utf-8", "application/octet-stream"])
def test_an_embedded_photo_may_have_any_type(tmp_path, kind):
    corpus = imported(tmp_path, {"a.md": f"1. Sand. ![](data:{kind};base64,{b64encode(photo()).decode()})"})
    assert (corpus.texts, corpus.photos) == ([["Sand."]], [photo()])


@pytest.mark.parametrize(
    ("piece", "cause"), [("- a\n", "4,000 lines"), ("![", "10,000 marks"), ("@" * 8, "40,000 signs")]
)
def test_a_guide_of_little_but_marks_is_refused(tmp_path, piece, cause):
    with pytest.raises(InputError, match=f"a.md: it has over {cause}"):
        imported(tmp_path, {"a.md": "1. Sand.\n" + piece * 5001})


def test_a_wikis_markup_leaves_its_words(tmp_path):
    assert imported(tmp_path, INPUTS / "myfixit-wiki-markup/Shelves.json").texts == [
        [
            "Sand the plank along the grain.",
            "Drill two holes with a masonry bit.",
            "Hang the shelf and check it with a spirit level.",
        ]
    ]


@pytest.mark.parametrize(
    ("text", "is_markup"),
    [
        *(
            (text, True)
            for text in ("''Sand''", "[guide|4]", "--- hint", "__Sand__", "{.big}", "2. Sand", "a[/b]")
        ),
        *(
            (text, True)
            for text in ("~ hint", "[TOC] Sand", "Sand @boardname@", "Sand ^a1", "b) Sand", "=A1")
        ),
        *(
            (text, False)
            for text in ("Heat to <60 °C!!", "[male] sat...", "See https://a.b/c_d", "2.5 * 3 = 7.5")
        ),
    ],
)
def test_markup_of_any_site_is_listed_and_prose_is_not(tmp_path, text, is_markup):
    corpus = imported(tmp_path, {"a.csv": f"id,text\n1,{text}\n1,Hang.\n"})
    assert ("markup" in doubts(corpus)) == is_markup


@pytest.mark.parametrize("name", ["json_lists", "lines", "name_steps"])
def test_a_row_may_hold_a_whole_recipe(tmp_path, name):
    corpus = imported(tmp_path, INPUTS / f"table-whole-recipe/{name}.csv")
    assert (corpus.texts[0], list(map(len, corpus.texts))) == (PORRIDGE, [3, 2, 2])
    assert corpus.records[0]["materials"] == ["1 cup milk", "1/2 cup oats, rolled", "salt"]


def test_a_spreadsheets_error_is_listed_and_is_no_text_or_path(tmp_path):
    corpus = imported(tmp_path, INPUTS / "table-error-cell/steps.xlsx")
    assert (corpus.texts, listed(corpus, "text")) == ([SHELF[::2]], ["text is #NAME?"])
    corpus = imported(tmp_path, INPUTS / "table-error-cell/picture_in_cell.xlsx")
    assert (corpus.texts, corpus.skipped("photo", "Pictures in cells are not read")) == ([SHELF], 3)
