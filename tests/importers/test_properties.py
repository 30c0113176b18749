import csv
import io
import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stepweave.errors import InputError
from stepweave.importers.material_names import plain_name
from tests.corpus.samples import jsonl
from tests.importers.sources import imported

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=20, suppress_health_check=list(HealthCheck)
)
sentences = st.lists(st.text("abé砂,;'\"|1", min_size=1, max_size=5), max_size=3).map(
    lambda words: " ".join(["Do", *words]).replace("''", "'a")  # two are a wiki's emphasis
)
corpora = st.lists(st.lists(sentences, min_size=1, max_size=11), min_size=1, max_size=3)


def as_table(texts, delimiter=";"):
    rows = [[name, order, text] for name, steps in enumerate(texts) for order, text in enumerate(steps)]
    csv.writer(out := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(
        [["id", "step", "text"], *sorted(rows, key=lambda row: (row[0], -row[1]))]
    )
    return out.getvalue()


def as_vist(texts):
    entries = [
        [{"story_id": name, "worker_arranged_photo_order": order, "text": text}]
        for name, steps in enumerate(texts)
        for order, text in reversed(list(enumerate(steps)))
    ]
    return jsonl({"annotations": entries})


def each(texts, make):
    return [make(str(name), steps) for name, steps in enumerate(texts)]


WRITERS = {
    "table": lambda texts: {"a.csv": as_table(texts)},
    "vist": lambda texts: {"a.json": as_vist(texts)},
    "recipeqa": lambda texts: {
        "a.json": jsonl(
            {"data": each(texts, lambda n, s: {"recipe_id": n, "context": [{"body": t} for t in s]})}
        )
    },
    "myfixit": lambda texts: {
        "a.json": jsonl(*each(texts, lambda n, s: {"Guidid": n, "Steps": [{"Text_raw": t} for t in s]}))
    },
    "schema-org": lambda texts: {"a.json": jsonl(each(texts, lambda _, s: {"@type": "HowTo", "step": s}))},
    "corpus": lambda texts: {
        "a.jsonl": jsonl(*each(texts, lambda n, s: {"id": n, "steps": [{"text": t} for t in s]}))
    },
    "markdown": lambda texts: dict(each(texts, lambda n, s: (f"{n}.md", "".join(f"1. {t}\n" for t in s)))),
    "folders": lambda texts: {f"{n}/{at}.txt": t for n, s in enumerate(texts) for at, t in enumerate(s)},
}


@pytest.mark.parametrize("format", WRITERS)
@seeded
@given(corpora, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n"]))
def test_every_format_gives_back_the_steps_that_were_written(tmp_path, format, texts, encoding, newline):
    files = {
        name: text.replace("\n", newline).encode(encoding) for name, text in WRITERS[format](texts).items()
    }
    corpus = imported(tmp_path, files | {"other.bin": b""})
    assert (corpus.result["format"], corpus.texts) == (format, texts)


def assert_sound_or_refused(tmp_path, files, format):
    with suppress(InputError):
        result = imported(tmp_path, files | {"other.bin": b""}, format=format).result
        assert all("split is empty" in problem["message"] for problem in result["problems"])
    assert not list(tmp_path.glob("*/.*"))


@pytest.mark.parametrize("format", WRITERS)
@seeded
@given(st.integers(0, 200), st.integers(0, 9), st.binary(max_size=4))
def test_a_damaged_file_gives_a_sound_corpus_or_a_message(tmp_path, format, start, cut, noise):
    files = {name: text.encode() for name, text in WRITERS[format]([["Boil.", "Pour é."], ["Eat."]]).items()}
    damaged = {
        name: data[: start % len(data)] + noise + data[start % len(data) + cut :]
        for name, data in files.items()
    }
    assert_sound_or_refused(tmp_path, damaged, format)


KEYS = {
    "schema-org": "@id step recipeInstructions itemListElement item text image url name position supply",
    "myfixit": "Steps Order StepId Text_raw Lines Images Toolbox Name",
    "corpus": "id steps text image image_url features split tree materials",
}


@pytest.mark.parametrize("format", KEYS)
@settings(seeded, max_examples=60)
@given(st.data())
def test_values_of_any_type_in_any_place_give_a_sound_corpus_or_a_message(tmp_path, format, data):
    keys = st.sampled_from(KEYS[format].split())
    leaves = st.sampled_from([None, True, 1, 2.5, "", "a", "/", "//[", "\ud800", "a\0"])
    values = st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner), max_leaves=8
    )
    step = {"text": "Boil.", "Text_raw": "Boil.", **data.draw(st.dictionaries(keys, values, max_size=2))}
    document = {
        "@type": "HowTo",
        "Guidid": 1,
        "id": 1,
        "url": "http://site.test",
        "Steps": [step],
        "steps": [step],
    }
    document |= data.draw(st.dictionaries(keys, values, max_size=2))
    assert_sound_or_refused(tmp_path, {"a.json": json.dumps(document)}, format)


@settings(seeded, max_examples=50)
@given(st.lists(st.sets(st.sampled_from("123456789"), max_size=2), min_size=1, max_size=10))
def test_groups_are_what_merging_sets_one_by_one_gives(tmp_path, parts):
    guides, merged = [], []
    for name, own in enumerate(parts):
        steps = [{"Text_raw": f"Do {name}.", "StepId": part} for part in [None, *sorted(own)]]
        guides.append({"Guidid": name + 10, "Steps": steps})
        touching = [group for group in merged if group & own]
        merged = [*(group for group in merged if group not in touching), {name}.union(own, *touching)]
    records = imported(tmp_path, {"a.json": jsonl(*guides)}, format="myfixit").records
    for group in merged:
        own = [records[name] for name in sorted(name for name in group if isinstance(name, int))]
        assert {each.get("group", each["id"]) for each in own} == {own[0]["id"]}
        assert len({each["split"] for each in own}) == 1
    assert len({each["split"] for each in records}) == min(3, len(merged))


@settings(seeded, max_examples=300)
@given(
    st.lists(st.sampled_from(["2", "½", " ", "cup", "of ", "oil", "(", ")", ", ", "砂糖", "大さじ", "个"]))
)
def test_a_material_keeps_its_mark_and_never_vanishes(words):
    name = plain_name(material := "●" + "".join(words), None)
    assert name.startswith("●")
    assert name == material or any(map(str.isalpha, name))
