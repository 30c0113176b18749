import io

import pytest
from openpyxl import Workbook

from stepweave.errors import InputError
from tests.importers.sources import imported, photo

CLEAN = """id,step,text,image,materials,split
7,9,"Sauté the leek, gently.",img/9.jpg,leek | oil,val
7,10,Heat to 180°C.,img/10.jpg,leek | oil,val
8,1,Brew.,,tea,train
"""
PHOTOS = {"img/9.jpg": photo(9), "img/10.jpg": photo(10)}


def workbook():
    book = Workbook()
    book.active.append(["Notes on the data"])
    sheet = book.create_sheet("Steps")
    sheet.append(["Our recipes"])
    sheet.append(["ID", "Step", "Text", "Image", "Materials", "Split"])
    sheet.append([7.0, 9, "Sauté the leek, gently.", "img/9.jpg", "leek\noil", "val"])
    sheet.append([None, 10, "Heat to 180°C.", "img/10.jpg"])
    sheet.append([8, 1, "Brew.", None, "tea", "train", None, "a remark beside the table"])
    book.save(file := io.BytesIO())
    return file.getvalue()


SAVED = {
    "clean.csv": CLEAN,
    "windows.csv": ("\ufeff" + CLEAN.replace("\n", "\r\n").replace("img/", "IMG\\").replace(".jpg", ".JPG")),
    "utf16.tsv": CLEAN.replace(",", "\t").replace("\t gently", ", gently").encode("utf-16"),
    "western.csv": CLEAN.encode("cp1252"),
    "semicolons.csv": CLEAN.replace(",", ";").replace("; gently", ", gently"),
    "titled.csv": "Recipes, spring\n,,,\n\n" + CLEAN.replace("\n8", "\n,,,\n8").replace("val", "Dev"),
    "headers.csv": CLEAN.replace("id,step,text,image", "Recipe ID,Step No., INSTRUCTION ,photo_path"),
    "unsorted.csv": "".join(CLEAN.splitlines(keepends=True)[line] for line in (0, 2, 3, 1)),
    "pandas.csv": CLEAN.replace("7,", "7.0,")
    .replace("leek | oil", "\"['leek', 'oil']\"")
    .replace(",,", ",NaN,"),
    "exponents.csv": CLEAN.replace("7,10,", "7.00E+00,1.00E+01,").replace("val", "ｖａｌ"),
    "excel.xlsx": workbook(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_people_save_it_gives_the_same_corpus(tmp_path, name):
    corpus = imported(tmp_path, {name: SAVED[name], **PHOTOS})
    assert corpus.texts == [["Sauté the leek, gently.", "Heat to 180°C."], ["Brew."]]
    assert corpus.photos == [photo(9), photo(10), None]
    assert [(each["id"], each["materials"], each["split"]) for each in corpus.records] == [
        ("7", ["leek", "oil"], "val"),
        ("8", ["tea"], "train"),
    ]


def test_procedures_are_not_run_together(tmp_path):
    titled = imported(tmp_path, {"a.csv": "title,text\nTea,\n,Boil.\n,Pour.\nPie,\n,Bake.\n"})
    assert (titled.texts, titled.result["skipped"]) == ([["Boil.", "Pour."], ["Bake."]], [])

    book = Workbook()
    for sheet, rows in ((book.active, [[1, "Boil."], [2, "Stir."]]), (book.create_sheet(), [[2, "Bake."]])):
        for row in (["id", "text"], *rows):
            sheet.append(row)
    book.save(file := io.BytesIO())
    sheets = imported(tmp_path, {"a.xlsx": file.getvalue()})
    assert sheets.texts == [["Boil."]]
    assert "its id comes again at a.xlsx[Sheet1]:2" in sheets.result["skipped"][0]["examples"][0]


@pytest.mark.parametrize(
    "cell",
    [
        "1. Boil.\n2. Pour.",
        "Boil.\n\nPour.",
        'c(""Boil."", ""Pour."")',
        "[{'text': 'Boil.'}, {'text': 'Pour.'}]",
        "['Boil.' 'Pour.']",
        " ('Boil.', 'Pour.')",
        '{""Boil."",""Pour.""}',
        "- Boil.\n- Pour.",
        "Boil. | Pour.",
    ],
)
def test_one_cell_may_hold_all_steps_unless_rows_are_steps(tmp_path, cell):
    rows = f'name,description,directions,image\nTea,So good,"{cell}",img/9.jpg\n'
    corpus = imported(tmp_path, {"a.csv": rows, **PHOTOS})
    assert (corpus.texts, corpus.photos, corpus.skipped("photo")) == ([["Boil.", "Pour."]], [None] * 2, 1)


@pytest.mark.parametrize("header", ["Method", "cooking_directions", "TranslatedInstructions"])
def test_a_blurb_yields_to_the_steps_under_another_name(tmp_path, header):
    corpus = imported(tmp_path, {"a.csv": f'title,description,{header}\nTea,So good,"Boil.\nPour."\n'})
    assert corpus.texts == [["Boil.", "Pour."]]


def test_beside_numbered_steps_a_method_is_no_text(tmp_path):
    assert imported(tmp_path, {"a.csv": "id,step,description,method\n1,1,Boil.,hob\n"}).texts == [["Boil."]]


@pytest.mark.parametrize("error", ["#N/A", "#¿NOMBRE?", "#ИМЯ?", "########"])
def test_an_error_in_any_language_is_listed_and_joins_no_procedures(tmp_path, error):
    corpus = imported(tmp_path, {"a.csv": f"id,text\n1,Sand.\n1,{error}\n{error},Boil.\n,Pour.\n"})
    assert (corpus.texts, corpus.skipped("text", "an error"), corpus.skipped("step")) == ([["Sand."]], 2, 1)


@pytest.mark.parametrize(
    ("table", "cases"),
    [
        ("title,description,howto\nShelf,An oak shelf,Sand. Drill.\n", 1),
        ("title,description,step,action\nShelf,An oak shelf,1,Sand.\nShelf,An oak shelf,2,Drill.\n", 1),
        ("id,title,text\n1,Shelf,Sand.\n2,Shelf,Drill.\n", 2),
    ],
)
def test_steps_that_a_header_hides_are_doubted(tmp_path, table, cases):
    warnings = str(imported(tmp_path, {"a.csv": table}).result["warnings"])
    assert f"a blurb, or several steps. doubtful.jsonl lists each case ({cases})" in warnings


@pytest.mark.parametrize("text", ["Step 1: Sand.", "1\ufe0f\u20e3 Sand.", "Sand.¶", "\uf0c1 Sand."])
def test_a_typed_number_or_a_permalink_is_doubted(tmp_path, text):
    assert "markup is left" in str(
        imported(tmp_path, {"a.csv": f"id,text\n1,{text}\n1,Fit."}).result["warnings"]
    )


@pytest.mark.parametrize(
    ("texts", "doubted"),
    [
        ("Sand it.|Advertisement|Fit it.", True),
        ("Sand it.|Fit it.|Print Recipe", True),
        ("Sand it.|FOR THE LEGS|Fit it.", True),
        ("Sand it|Fit it|Paint", False),
        ("Sand it.|Fit the two legs|Paint", False),
    ],
)
def test_a_label_among_sentences_is_doubted(tmp_path, texts, doubted):
    table = "id,text\n" + "".join(f"1,{text}\n" for text in texts.split("|"))
    assert ("may be a heading" in str(imported(tmp_path, {"a.csv": table}).result["warnings"])) == doubted


@pytest.mark.parametrize("header", ["seq", "Sequence", "sort_order"])
def test_a_sequence_orders_the_steps(tmp_path, header):
    assert imported(tmp_path, {"a.csv": f"id,{header},text\n1,2,Fry.\n1,1,Cut."}).texts == [["Cut.", "Fry."]]


def test_a_table_of_steps_keeps_its_cells_whole(tmp_path):
    corpus = imported(tmp_path, {"a.csv": 'id,text\n1,"Boil.\nWait."\n2,Cut.\n2,Fry.\n'})
    assert corpus.texts == [["Boil. Wait."], ["Cut.", "Fry."]]
    assert "or several steps. doubtful.jsonl lists each case (1)" in str(corpus.result["warnings"])
    assert imported(tmp_path, {"a.csv": "id,steps,description\n1,2,Fry.\n1,1,Cut.\n"}).texts == [
        ["Cut.", "Fry."]
    ]


@pytest.mark.parametrize("cell", ["Boil.\nPour.", "['Boil.', 'Pour.']"])
def test_two_recipes_of_one_name_are_not_joined(tmp_path, cell):
    rows = "".join(f'{name},"{cell}"\n' for name in ("Tea", "Tea", "Pie", "Jam"))
    corpus = imported(tmp_path, {"a.csv": f"title,steps\n{rows}"})
    assert (corpus.texts, corpus.skipped("procedure", "has its id")) == ([["Boil.", "Pour."]] * 3, 1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,words\ntea,Brew.\n", 'no row has the headers "id"'),
        ("name,description,step 1,step 2\nTea,So good,Boil.,Pour.\n", 'no row has the headers "id"'),
        pytest.param("id,text\n" + "1,a\n" * 1001, "more than 1,000 rows", id="rows"),
        ("id,text,Text\n1,a,b\n", "two columns have the header"),
        ("id,text\n1,Chop, then fry.\n", "line 2 has more cells"),
        ('id,text\n1,"Chop.\n1,Fry.\n', "line 2 has a quote that is not closed"),
        ("id,text\n7.21576E+16,Chop.\n", "has rounded the id"),
        ("id,step,text\n1,1,Chop.\n1,1,Fry.\n", 'step is "1" at a.csv:3'),
        ("id,step,description\n1,Chop it.,A dish\n", 'texts "text"'),
        ("id,text,split\n1,Chop.,train\n1,Fry.,test\n", 'split is "train" in one and "test" in another'),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, {"a.csv": content})


@pytest.mark.parametrize(
    ("cell", "materials"),
    [
        ("salt, pepper (black, ground)", ["salt", "pepper (black, ground)"]),
        ("1 onion, chopped, 2 eggs", ["1 onion, chopped", "2 eggs"]),
        ("onion, chopped; eggs", ["onion, chopped", "eggs"]),
        ("2 eggs, flour, linseed, chopped dill", ["2 eggs", "flour", "linseed", "chopped dill"]),
        ("salt, to taste, 1 onion, finely cut", ["salt, to taste", "1 onion, finely cut"]),
        ("1,5 l milk,100g butter", ["1,5 l milk", "100g butter"]),
        ("['oak' 'glue']", ["oak", "glue"]),
        ("砂糖、塩", ["砂糖", "塩"]),
    ],
)
def test_a_cell_lists_materials(tmp_path, cell, materials):
    corpus = imported(tmp_path, {"a.csv": f'id,text,materials\n1,Mix.,"{cell}"\n'})
    assert corpus.records[0]["materials"] == materials


def test_mixed_encodings_are_not_misread_in_silence(tmp_path):
    corpus = imported(tmp_path, {"a.csv": b"id,text\n1,Saut\xc3\xa9 the leek.\n1,Pur\xe9e it.\n"})
    assert all(words in str(corpus.result["warnings"]) for words in ("looks garbled", "give --encoding"))
