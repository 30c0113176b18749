"""The labelled recipes here are synthetic, except in the tests that read RISeC."""

import itertools
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from stepweave.corpus.languages import by_script
from stepweave.corpus.tokenizers import tokenizer_for
from stepweave.errors import InputError
from stepweave.evaluation.entities.crf import Entity, Sentence, load_tagger
from stepweave.evaluation.entities.dataset import labelled_sentences, read_splits
from stepweave.evaluation.entities.labelled_files import read_brat, read_conll
from stepweave.evaluation.entities.mentions import find_phrases, mentions, phrases_for
from stepweave.evaluation.entities.train_tagger import accuracy, train_tagger
from stepweave.evaluation.entities.verbs import english_verb_places, verbs_in
from stepweave.evaluation.predictions import Prediction
from stepweave.evaluation.scoring import ScoreOptions, fingerprint, score_predictions
from stepweave.storage import DiskLocation, parse_location
from tests.evaluation.samples import WITHOUT_METEOR, procedure

ENGLISH = tokenizer_for("en", "en")
TEXT = "1) Chop the onion.\n2) Add crème.\n"
LABELS = "T2\tFOOD 8 17\tthe onion\nT1\tAC 3 7\tChop\nR1\tArg Arg1:T1 Arg2:T2\t\nT3\tFOOD 26 31\tcrème\n"
READ = [("action", "chop"), ("ingredient", "the onion"), ("ingredient", "crème")]


def entities_in(document, tokenizer=ENGLISH):
    return [
        (kind, " ".join(tokens[start:end]))
        for tokens, entities in labelled_sentences(document, tokenizer)
        for kind, start, end in sorted(entities, key=lambda entity: entity.start)
    ]


def saved(file, content):
    DiskLocation(file).write_bytes(content if isinstance(content, bytes) else content.encode())
    return DiskLocation(file)


def recipes(foods=("onion", "leek", "carrot", "egg", "fish", "bean")):
    pairs = itertools.product(("Chop", "Fry", "Wash", "Boil", "Add"), foods)
    return "".join(f"{verb}\tB-Ac\nthe\tB-F\n{food}\tI-F\nwell\tO\n.\tO\n\n" for verb, food in pairs)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagger")
    return train_tagger(saved(folder / "recipes.conll", recipes()), DiskLocation(folder / "tagger"))


def entity_scores(written, truth, tagger=None):
    options = ScoreOptions(tagger=tagger, metrics=WITHOUT_METEOR)
    return score_predictions([Prediction(truth.id, (written,), None)], [truth], options)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (TEXT, LABELS),
        (TEXT.replace("\n", "\r\n").encode("utf-8-sig"), LABELS.replace("\n", "\r\n").encode("utf-16")),
        (TEXT.replace("\n", "\r\n"), LABELS.replace("26 31", "27 32")),
        (TEXT, LABELS.replace("26 31", "27 32")),
        (TEXT.replace("\n", "  \n"), LABELS.replace(" ", "\xa0")),
        (TEXT, LABELS + "T4\tFOOD 12 17\tonion\n#1\tAnnotatorNotes T1\tnested\n"),
        (TEXT.replace("è", "e\u0300"), LABELS),
        (TEXT, LABELS.replace("è", "e\u0300")),
    ],
    ids=[
        "clean",
        "windows",
        "labelled on windows",
        "moved from windows",
        "odd spaces",
        "nested",
        "NFD",
        "NFD labels",
    ],
)
def test_brat_is_read_however_it_was_saved(tmp_path, text, labels):
    assert entities_in(read_brat(saved(tmp_path / "a.ann", labels), saved(tmp_path / "a.txt", text))) == READ


@pytest.mark.parametrize(
    ("labels", "message"),
    [(LABELS.replace("3 7", "4 8"), "line 2: a.txt has other words"), ("T1 FOOD onion", "line 1: not brat")],
)
def test_brat_that_does_not_fit_its_text_is_refused(tmp_path, labels, message):
    with pytest.raises(InputError, match=message):
        read_brat(saved(tmp_path / "a.ann", labels), saved(tmp_path / "a.txt", TEXT))


@pytest.mark.parametrize(
    "content",
    [
        "Chop B-ACTION\nthe B-FOOD\nonion I-FOOD\ncrème B-FOOD\n",
        "-DOCSTART- -X- O O\n\nChop VB B-VP U-Ac\nthe DT B-NP B-F\nonion NN I-NP L-F\n\ncrème NN B-NP I-F",
        "# a comment\r\nChop\tAc-B\r\nthe\tF-B\r\nonion\tF-I\r\ncrème\tF-B\r\n",
        '"Chop"\t"B-Ac"\n"the"\t"B-F"\n"onion"\t"I-F"\n""""\t"O"\n"\tO\n"crème"\t"B-F"\n',
        "".join(
            f"{index}\t{word}\t_\tX\t{label}\t_\t0\troot\t[(35, 'f-eq')]\t_\n"
            for index, (word, label) in enumerate(
                [("Chop", "B-Ac"), ("the", "B-F"), ("onion", "I-F"), ("crème", "B-F")], 1
            )
        ),
    ],
)
def test_conll_layouts_and_label_schemes_are_read_alike(tmp_path, content):
    [document] = read_conll(saved(tmp_path / "a.conll", content))

    assert entities_in(document) == READ


def test_a_labelled_hash_sign_is_a_token_and_no_comment(tmp_path):
    [document] = read_conll(saved(tmp_path / "a.conll", "# text = #2 tin\n# B-T\n2 I-T\ntin I-T\n"))

    assert entities_in(document) == [("tool", "# 2 tin")]


@pytest.mark.parametrize(("tokenizer", "action"), [("ja", "切る"), ("whitespace", "切")])
def test_japanese_labels_move_onto_our_tokens(tmp_path, tokenizer, action):
    [document] = read_conll(saved(tmp_path / "a.conll", "人参\tF-B\nを\tO\n切\tAc-B\nる\tO\n"))

    found = entities_in(document, tokenizer_for(tokenizer, "ja"))

    assert found == [("ingredient", "人参"), ("action", action)]
    assert by_script([document.text]) == ["ja"]


def test_a_chinese_word_does_not_fuse_an_english_sentence(tmp_path):
    [document] = read_conll(saved(tmp_path / "a.conll", "Add B-Ac\nthe O\nhot O\n郫县豆瓣 B-F\n"))

    assert entities_in(document) == [("action", "add"), ("ingredient", "郫县豆瓣")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a O\nb\n", "line 2: 1 columns"),
        ("a B-F\nb FOOD\n", "line 2: 'FOOD' is not a label"),
        ("a\nb\n", "line 1: no label"),
        ("\n", "is empty"),
        ("a B-F\n", "needs at least 3"),
        ("a B-PER\n\nb B-PER\n\nc B-PER\n", r"no ingredient or action .*per"),
    ],
)
def test_unusable_conll_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        train_tagger(saved(tmp_path / "a.conll", content), DiskLocation(tmp_path / "tagger"))


def test_named_splits_are_kept_and_held_out_text_is_not_trained_on(tmp_path):
    saved(tmp_path / "train" / "a.conll", recipes(["egg", "leek"]))
    saved(tmp_path / "en_test.conll", recipes(["leek"]))
    saved(tmp_path / "train" / "lost.ann", LABELS)
    saved(tmp_path / "train" / "new.ann", "")
    saved(tmp_path / "train" / "new.txt", TEXT)
    saved(tmp_path / "train" / "other.txt", recipes())

    splits, skipped = read_splits(DiskLocation(tmp_path))

    assert {name: len(documents) for name, documents in splits.items()} == {"train": 4, "val": 1, "test": 5}
    assert all("egg" in document.text for document in splits["train"] + splits["val"])
    reasons = [line.split(": ")[1][:13] for line in skipped]
    assert reasons == ["no .txt file ", "no entities", "no .ann file ", *["the same text"] * 5]


def test_accuracy_needs_the_kind_and_both_ends():
    truth = [Entity("action", 0, 1), Entity("ingredient", 1, 3)]
    guesses = [Entity("action", 0, 1), Entity("action", 1, 3), Entity("ingredient", 2, 3)]

    found = accuracy(lambda _: guesses, [Sentence("abc", truth)])

    assert found["action"] == pytest.approx({"precision": 50, "recall": 100, "f1": 200 / 3, "entities": 1})
    assert found["ingredient"]["f1"] == 0


def test_a_trained_tagger_gives_the_sequences_that_are_scored(trained):
    truth = procedure("a", "Wash the leek well.", "Chop the egg well.", "Fry the turnip well.")

    scores = entity_scores(
        "chop the leek well . wash the egg well . fry the turnip well .", truth, trained["tagger"]
    )

    assert json.loads(json.dumps(trained))["test"]["ingredient"]["f1"] == 100
    assert [split["documents"] for split in trained["counts"].values()] == [24, 3, 3]
    assert (scores.values["ingredient_rouge_l"], scores.values["action_rouge_l"]) == pytest.approx(
        (100, 200 / 3)
    )
    assert scores.signatures["action_bleu1"].startswith("entities:tagger@")
    foreign = entity_scores("切る。", replace(truth, language="ja"), trained["tagger"])
    assert "trained on en" in foreign.absent["action_bleu1"]


def test_the_fingerprint_follows_the_taggers_content_and_damage_is_refused(trained, tmp_path):
    content = parse_location(trained["tagger"]).read_bytes()
    copy = saved(tmp_path / "copy", content)
    options = ScoreOptions(tagger=str(copy))

    assert fingerprint(options) == fingerprint(ScoreOptions(tagger=trained["tagger"]))
    train_tagger(saved(tmp_path / "other.conll", recipes(["rice"])), copy)
    assert fingerprint(options) != fingerprint(ScoreOptions(tagger=trained["tagger"]))
    for damaged, message in [(content[:-50], "damaged"), (b"\x80\x04", "not a Stepweave tagger")]:
        copy.write_bytes(damaged)
        with pytest.raises(InputError, match=message):
            fingerprint(options)


def test_without_a_tagger_the_signature_names_the_fallback_and_no_entities_is_not_zero():
    truth = procedure("a", "Heat the oil.", "Add the eggs.", materials=("olive oil", "2 eggs"))

    listed = entity_scores("Add an egg. Heat the oil.", truth)
    unlisted = entity_scores("Heat the oil.", replace(truth, materials=()))

    assert (listed.values["ingredient_bleu1"], listed.values["ingredient_rouge_l"]) == pytest.approx(
        (100, 50)
    )
    assert listed.signatures["ingredient_bleu1"].startswith("entities:materials list")
    assert listed.signatures["action_bleu1"].startswith("entities:verbs by textblob")
    assert not any(name.startswith("ingredient") for name in unlisted.values)
    assert "materials list" in unlisted.absent["ingredient_rouge_l"]


def test_a_material_is_known_by_any_ending_of_its_name():
    materials = ["2 tomatoes, chopped", "soy sauce (dark)", "fish sauce"]

    found = mentions("Add 2 spoons of soy sauce to the chopped tomato, then more sauce.", materials, ENGLISH)

    assert found == ["soy sauc", "2 tomato", "sauc"]


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        (
            "en",
            "Season with salt and pepper.\nGently heat the oil, and brown the meat",
            ["season", "heat", "brown"],
        ),
        ("ja", "人参を切っておく。コネクタを接続してください。", ["切る", "接続"]),
        ("zh", "需要把土豆切成丝，然后炒熟。", ["切成", "炒熟"]),
    ],
)
def test_verbs(language, text, expected):
    assert verbs_in(text, language) == expected


@pytest.fixture(scope="module")
def risec(shared, tmp_path_factory):
    """The report of a tagger trained on RISeC, and the test recipes."""
    data = DiskLocation(shared / "formats" / "samples" / "risec")
    report = train_tagger(data, DiskLocation(tmp_path_factory.mktemp("risec") / "tagger"))
    return report, read_splits(data)[0]["test"]


def test_the_documented_f1_on_risec(risec):
    report, held_out = risec

    fallback = accuracy(
        lambda words: [Entity("action", place, place + 1) for place in english_verb_places(words)],
        [sentence for document in held_out for sentence in labelled_sentences(document, ENGLISH)],
    )

    assert [split["entities"] for split in report["counts"].values()] == [4444, 2037, 2646]
    assert len(report["skipped"]) == 1
    f1 = [report["test"]["action"]["f1"], report["test"]["ingredient"]["f1"], fallback["action"]["f1"]]
    assert f1 == pytest.approx([95.8, 91.2, 82.2], abs=0.5)


def test_the_documented_f1_of_the_materials_list(risec, shared):
    """RISeC lists no materials, but CURD does for the same recipes.

    RISeC's spans include articles and a list's names do not, so here a span is its last word.
    """

    def key(title):
        return re.sub("[^a-z]", "", title.lower())

    report, held_out = risec
    tagger = load_tagger(report["tagger"])
    lines = (shared / "formats" / "samples" / "curd" / "trees.jsonl").read_bytes().splitlines()
    lists = {key(recipe["id"]): recipe["materials"] for recipe in map(json.loads, lines)}
    listed = [(each, lists[name]) for each in held_out if (name := key(Path(each.name).stem)) in lists]
    labelled, by_list, by_tagger = set(), set(), set()
    for document, materials in listed:
        for number, (tokens, entities) in enumerate(labelled_sentences(document, ENGLISH)):
            at = document.name, number
            labelled |= {(at, end) for kind, _, end in entities if kind == "ingredient"}
            by_tagger |= {(at, end) for kind, _, end in tagger.tag(tokens) if kind == "ingredient"}
            by_list |= {
                (at, span.stop) for _, span in find_phrases(tokens, phrases_for(tuple(materials), ENGLISH))
            }

    f1 = [200 * len(found & labelled) / (len(found) + len(labelled)) for found in (by_tagger, by_list)]

    assert (len(listed), len(labelled)) == (70, 865)
    assert f1 == pytest.approx([93.7, 76.4], abs=0.5)
