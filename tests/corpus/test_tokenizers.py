import sys
from random import Random

import pytest
from nltk.tokenize import NLTKWordTokenizer

from stepweave.corpus.reader import read_procedures
from stepweave.corpus.tokenizers import TOKENIZERS, tokenizer_for
from stepweave.errors import InputError
from stepweave.storage import DiskLocation


@pytest.mark.parametrize(
    ("name", "text", "tokens", "joined"),
    [
        ("en", "Stir. Don’t boil!", "stir . do n't boil !", "stir. don't boil!"),
        ("en", "Add 1/2 cup (e.g. 3.5 oz).", "add 1/2 cup ( e.g. 3.5 oz ) .", "add 1/2 cup (e.g. 3.5 oz)."),
        ("en", "Press “Start”, wait…", 'press " start " , wait …', 'press "start", wait…'),
        ("en", "Use 1½ M3x10 bolts", "use 1½ m3x10 bolts", "use 1½ m3x10 bolts"),
        ("en", "प्याज़ काटें।", "प्याज़ काटें ।", "प्याज़ काटें।"),
        ("ja", "ごぼうを切る。", "ごぼう を 切る 。", "ごぼうを切る。"),
        ("ja", "Pro Micro を 2 個使う", "pro micro を 2 個 使う", "pro microを2個使う"),
        ("zh", "加入鸡蛋，搅拌 3 分钟。", "加入 鸡蛋 ， 搅拌 3 分钟 。", "加入鸡蛋，搅拌3分钟。"),
        ("characters", "切る。 Ab", "切 る 。 a b", "切る。ab"),
        ("whitespace", "Keep  Case,\tand commas", "Keep Case, and commas", "Keep Case, and commas"),
    ],
)
def test_text_is_cut_and_joined(name, text, tokens, joined):
    tokenizer = tokenizer_for(name, None)
    assert tokenizer.split(text) == tokens.split()
    assert tokenizer.join(tokens.split()) == joined


@pytest.mark.parametrize(
    ("name", "pasted", "clean"),
    [
        ("en", "\ufeffﬁne\xa0cafe\u0301 mix\xadture\u200b\r\n", "fine café mixture"),
        ("ja", "ﾈｼﾞを\0２本\u3000使う", "ネジを2本使う"),
        ("zh", "等待 1 - 2 分钟", "等待1-2分钟"),
    ],
)
def test_texts_that_read_alike_are_cut_alike(name, pasted, clean):
    split = tokenizer_for(name, None).split
    assert split(pasted) == split(clean)


def test_a_plain_sentence_is_cut_as_nltk_cuts_it():
    random = Random(0)
    words = [
        "stir",
        "don't",
        "it's",
        "(hot)",
        "salt,",
        "1,000",
        "3.5",
        "well-done",
        "50%",
        "$5",
        "a/b",
        "so;",
        *("cannot", "gimme", "gonna", "gotta", "lemme", "wanna", "m3x10", "café"),
    ]
    for _ in range(200):
        sentence = " ".join(random.choices(words, k=6)) + " now."
        assert tokenizer_for("en", None).split(sentence) == NLTKWordTokenizer().tokenize(sentence)


def test_english_loses_no_character_and_any_order_of_its_tokens_survives_joining():
    """A model may write its tokens in any order, and scoring cuts the joined text again."""
    english = tokenizer_for("en", None)
    random = Random(0)
    pieces = [*"..,,''\"`()[]{}:;!?-$%*…—/é1a    ", "n't", "'s", "e.g.", "stir", "cannot", "3.5"]
    for _ in range(500):
        text = "".join(random.choices(pieces, k=12))
        tokens = english.split(text)
        assert "".join(tokens) == text.replace(" ", "")
        random.shuffle(tokens)
        assert english.split(english.join(tokens)) == tokens, text


@pytest.mark.parametrize("corpus", ["guides-en", "guides-ja", "recipes"])
def test_a_perfect_prediction_has_the_tokens_of_its_real_reference(shared, corpus):
    for procedure in read_procedures(DiskLocation(shared / "corpora" / corpus)):
        tokenizer = tokenizer_for("auto", procedure.language)
        for tokens in (tokenizer.split(step.text) for step in procedure.steps):
            assert tokenizer.split(tokenizer.join(tokens)) == tokens


@pytest.mark.parametrize(
    ("language", "name"),
    [
        (None, "en"),
        ("de", "en"),
        ("ja-JP", "ja"),
        ("Japanese", "ja"),
        ("zh_Hans", "zh"),
        ("th", "characters"),
    ],
)
def test_auto_goes_by_the_language_and_a_named_tokenizer_does_not(language, name):
    assert tokenizer_for("auto", language).name == name
    assert tokenizer_for("whitespace", language).name == "whitespace"


def test_each_tokenizer_has_its_own_signature_and_takes_empty_text():
    tokenizers = [tokenizer_for(name, None) for name in TOKENIZERS if name != "auto"]
    assert len({tokenizer.signature for tokenizer in tokenizers}) == len(tokenizers)
    assert all(tokenizer.split(" \n") == [] and tokenizer.join([]) == "" for tokenizer in tokenizers)


def test_an_unknown_tokenizer_lists_the_known():
    with pytest.raises(InputError, match="whitespace"):
        tokenizer_for("bpe", None)


@pytest.mark.parametrize(("language", "module"), [("zh", "rjieba"), ("ja", "fugashi"), ("ja", "unidic_lite")])
def test_a_missing_segmenter_says_how_to_install_it(monkeypatch, language, module):
    monkeypatch.setitem(sys.modules, module, None)
    tokenizer_for.cache_clear()
    with pytest.raises(InputError, match=rf"{module} is not installed.*pip install .*\[{language}\]"):
        tokenizer_for("auto", language)
