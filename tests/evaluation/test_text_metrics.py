import gzip
import os
import signal
import subprocess
import sys

import pytest
import sacrebleu
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from stepweave.cli.main import main
from stepweave.evaluation import meteor_jar, meteor_nltk, paraphrases
from stepweave.evaluation.meteor_jar import SCALES
from stepweave.evaluation.predictions import Prediction
from stepweave.evaluation.scoring import ScoreOptions, score_predictions
from tests.evaluation.samples import WITHOUT_METEOR, procedure, random_texts

needs_jar = pytest.mark.skipif(bool(meteor_jar.why_unavailable()), reason="needs the METEOR jar and Java")
needs_wordnet = pytest.mark.skipif(bool(meteor_nltk.why_unavailable()), reason="needs WordNet")


def scored(hypotheses, references, metrics=WITHOUT_METEOR):
    procedures = [
        procedure(str(i), first, references=tuple(rest)) for i, (first, *rest) in enumerate(references)
    ]
    predictions = [Prediction(str(i), (text,), None) for i, text in enumerate(hypotheses)]
    return score_predictions(predictions, procedures, ScoreOptions(tokenizer="whitespace", metrics=metrics))


def for_coco(hypotheses, references):
    return dict(enumerate(references)), {i: [text] for i, text in enumerate(hypotheses)}


@pytest.mark.parametrize(("seed", "longest"), [(0, 30), (1, 30), (2, 150), (3, 3), (4, 1)])
def test_overlap_scores_agree_with_pycocoevalcap(seed, longest):
    hypotheses, references = random_texts(seed, longest=longest)
    hypotheses[0] = ""
    coco = for_coco(hypotheses, references)
    expected = {f"bleu{n}": value for n, value in enumerate(Bleu().compute_score(*coco, verbose=0)[0], 1)}
    expected |= {"rouge_l": Rouge().compute_score(*coco)[0], "cider": Cider().compute_score(*coco)[0]}

    values = scored(hypotheses, references).values

    assert {name: values[name] / 100 for name in expected} == pytest.approx(expected, abs=1e-10)


def test_bleu_with_a_brevity_penalty_agrees_with_sacrebleu():
    hypotheses, references = random_texts(5)
    hypotheses = [" ".join(text.split()[:6]) for text in hypotheses]
    references = [[texts[0], texts[-1]] for texts in references]
    expected = sacrebleu.corpus_bleu(hypotheses, list(zip(*references, strict=True)), tokenize="none")

    assert expected.bp < 0.9
    assert scored(hypotheses, references).values["bleu4"] == pytest.approx(expected.score, abs=1e-7)


def test_distinct_is_a_mean_over_the_texts_that_have_an_ngram():
    values = scored(["a b a b", "c", ""], [["x"], ["y"], ["z"]]).values

    assert values["distinct1"] == pytest.approx(100 * (2 / 4 + 1 / 1) / 2)
    assert values["distinct2"] == pytest.approx(100 * 2 / 3)
    assert values["length"] == pytest.approx(5 / 3)


def test_writing_nothing_scores_zero_and_has_no_diversity():
    scores = scored(["", ""], [["chop it"], ["fry it"]])

    assert [scores.values[name] for name in ("bleu1", "bleu4", "rouge_l", "cider", "length")] == [0] * 5
    assert {"distinct1", "distinct2"} <= scores.absent.keys()


@pytest.mark.parametrize("units", [1, 3])
def test_cider_is_absent_where_no_ngram_tells_texts_apart(units):
    scores = scored(["chop the onion"] * units, [["chop the onion"]] * units)

    assert "cider" not in scores.values
    assert "two texts" in scores.absent["cider"]


# The references have them in forms that only the jar's own normalising turns into its table's.
PARAPHRASED = {
    "america can not put up with that , such as europe": "The U.S. cannot tolerate it, like the E.U.",
    "a great deal of electronic mail isn't the coffee shop": "a lot of e-mail is not the café",
    "for instance a thousand people work together at this time": "e.g. 1,000 persons co-operate right now",
}


@needs_jar
@pytest.mark.parametrize("name", meteor_jar.SCALES)
def test_meteor_agrees_with_the_jars_own_pooling_and_its_whole_table(name, tmp_path):
    hypotheses, references = random_texts(6)
    references = [[texts[0], texts[-1]] for texts in references]
    hypotheses[0] = ""
    scored(hypotheses, references, (name,))  # this Java lacks the paraphrases of the next references
    hypotheses += PARAPHRASED
    references += [[each, each] for each in PARAPHRASED.values()]
    # The jar is asked through files, where ours uses its line protocol. It prints the pooled score last.
    (tmp_path / "hyp").write_text("".join(f"{text}\n" for text in hypotheses))
    (tmp_path / "ref").write_text("".join(f"{text}\n" for texts in references for text in texts))
    arguments = {"meteor": ["-l", "en", "-norm"], "meteor_hter": ["-t", "hter"]}[name]
    command = ["java", "-Xmx2G", "-jar", meteor_jar._jar_file(), "hyp", "ref", "-r", "2", "-q", *arguments]
    expected = float(
        subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout.split()[-1]
    )

    assert scored(hypotheses, references, (name,)).values[name] == pytest.approx(100 * expected, abs=1e-9)


@needs_jar
def test_those_texts_match_by_paraphrase(fresh_jars, monkeypatch):
    def values():
        return scored(list(PARAPHRASED), [[each] for each in PARAPHRASED.values()], tuple(SCALES)).values

    ours = values()
    monkeypatch.setattr(meteor_jar, "table_for", lambda *_: gzip.compress(b""))
    for name, jar in list(meteor_jar._JARS.items()):
        jar.end()
        meteor_jar._JARS[name] = meteor_jar._Jar(SCALES[name])
    assert all(without < ours[name] for name, without in values().items())


@needs_jar
def test_a_damaged_index_of_paraphrases_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (whole := tmp_path / "table.gz").write_bytes(gzip.compress(b"1\na lot\nmany\n1\nfry\ncook\n1\nus\nwe\n"))
    for _ in range(2):
        paraphrases._index.cache_clear()
        paraphrases._chosen.cache_clear()
        assert gzip.decompress(paraphrases.table_for(["Many U.S."], whole)) == b"0\na lot\nmany\n0\nus\nwe\n"
        [index] = tmp_path.glob(".cache/stepweave/*")
        index.write_bytes(index.read_bytes().replace(b"a lot", b"a dot"))


@needs_jar
def test_separators_and_line_breaks_are_just_text_to_the_jar():
    texts = ["cut ||| the onion", "|||", "fry\nit\u2028well |||| now", "EVAL ||| 1 2", "crème brûlée"]

    scores = scored(texts, [[text] for text in texts], ("meteor", "meteor_hter"))

    assert scores.values == pytest.approx({"meteor": 100, "meteor_hter": 100})


@pytest.fixture
def java(tmp_path, monkeypatch):
    """Puts a shell script in the place of Java, and gives code that scores with it in a fresh process."""

    def stand_in(script):
        (tmp_path / "java").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "java").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        (tmp_path / "text").write_text("chop the onion\n")
        monkeypatch.chdir(tmp_path)
        return "from stepweave import score; score('text', 'text', metrics='meteor', tokenized=True)"

    return stand_in


def test_a_java_that_fails_is_quoted(java):
    code = java("echo 'Could not reserve enough space' >&2")

    failure = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr

    assert "meteor cannot be computed: the METEOR jar failed (Could not reserve enough space)" in failure


def test_one_jar_is_asked_each_question_once(java, tmp_path):
    code = java(f"while read line; do echo $$ >> asked; echo {'1 ' * 23}; done")
    (tmp_path / "truth").write_text("chop it\n")
    code = code.replace("'text', 'text'", "'text', 'truth'")
    rewrite = "import pathlib; pathlib.Path('text').write_text('fry it')"

    subprocess.run([sys.executable, "-c", f"{code}; {code}; {rewrite}; {code}"], check=True)

    first, second = (tmp_path / "asked").read_text().split()
    assert first == second


def test_a_busy_jar_ends_with_its_killed_parent(java, tmp_path):
    os.mkfifo(alive := tmp_path / "alive")
    code = java(f"exec 3> {alive}; read line; kill -9 $PPID; exec sleep 100")

    with subprocess.Popen([sys.executable, "-c", code]) as parent:
        subprocess.run(["cat", alive], check=True, timeout=60)  # ends when the stand-in does

    assert parent.returncode == -signal.SIGKILL


@pytest.fixture
def fresh_jars(monkeypatch):
    jars = {name: meteor_jar._Jar(scale) for name, scale in meteor_jar.SCALES.items()}
    monkeypatch.setattr(meteor_jar, "_JARS", jars)
    yield
    for jar in jars.values():
        jar.end()


@pytest.mark.parametrize("text", ["chop it", "a" * 2_000_000], ids=["reading", "writing"])
def test_a_jar_that_never_answers_is_ended_and_may_be_asked_again(java, fresh_jars, monkeypatch, text):
    java("exec sleep 100")
    with monkeypatch.context() as hurried:
        hurried.setattr(meteor_jar, "_DEADLINE", 0.1)
        scores = scored([text], [["chop it"]], ("meteor", "length"))

    assert list(scores.values) == ["length"]
    assert "no answer for one text in 0.1 s" in scores.absent["meteor"]
    assert scores.is_provisional

    java(f"while read line; do echo {'1 ' * 23}; done")
    assert "meteor" in scored(["fry it"], [["chop it"]], ("meteor",)).values


def test_a_jar_that_runs_out_of_memory_names_the_way_out(java, fresh_jars):
    java("echo 'Exception in thread main java.lang.OutOfMemoryError: Java heap space' >&2")

    reason = scored(["is is"], [["are"]], ("meteor",)).absent["meteor"]

    assert reason.startswith("the METEOR jar failed (it ran out of memory on one text). Score shorter texts")


BOTH_SCALES = set(meteor_jar.SCALES)


@pytest.mark.parametrize(
    ("hypothesis", "references", "refused"),
    [
        # Work for n words on each side is 6n * n(n - 1)/2 + 4n², which passes 10⁹ between 693 and 694.
        ("the " * 693, ["the " * 693], set()),
        ("the " * 694, ["the " * 694], BOTH_SCALES),
        ("the " * 600, ["the " * 600] * 2, BOTH_SCALES),
        ("the " * 7_000, ["put the pan on the stove"], BOTH_SCALES),  # little work, but 7,000² is held
        ("the " * 7_000, ["stir the soup"], set()),
        ("the " * 10, ["the " * 7_000], set()),
        ("la " * 20_000, ["fry " * 20_000], BOTH_SCALES),
        ("!?" * 1_000, ["!?" * 1_000], {"meteor"}),  # one word, until -norm cuts it
        ("." * 50_000, ["stir"], {"meteor"}),
    ],
    ids=range(9),
)
def test_a_text_beyond_the_jars_limit_costs_only_that_score(
    java, fresh_jars, hypothesis, references, refused
):
    java(f"while read line; do echo {'1 ' * 23}; done")

    scores = scored(["stir", hypothesis], [["stir"], references], ("rouge_l", *BOTH_SCALES))

    assert scores.absent.keys() == refused
    assert scores.values.keys() == {"rouge_l", *BOTH_SCALES} - refused
    assert all(reason.startswith("text 2 (") for reason in scores.absent.values())
    assert not scores.is_provisional


def test_the_score_command_refuses_a_repetitive_text_without_starting_java(java, tmp_path, capsys):
    java("touch started")
    (tmp_path / "text").write_text("the " * 1_000)

    assert main(["score", "text", "text", "--metrics", "meteor"]) == 2
    assert (
        "meteor cannot be computed: text 1 (1,000 tokens, against 1,000 in its references) is too long or "
        "repetitive for the METEOR jar" in " ".join(capsys.readouterr().err.split())
    )
    assert not (tmp_path / "started").exists()


def test_rouge_l_counts_the_words_that_no_reference_has():
    filler = " ".join(map(str, range(9_997)))
    precision, recall = 2 / 10_000, 2 / 3

    values = scored([f"it chop {filler} now"], [["chop it now"]], ("rouge_l",)).values

    assert values["rouge_l"] == pytest.approx(100 * 2.44 * precision * recall / (recall + 1.44 * precision))


@needs_wordnet
def test_nltk_meteor_matches_words_stems_and_synonyms_with_the_best_reference():
    scores = scored(["chops big pan", "salt"], [["oil", "chop large pan now"], ["oil"]], ("meteor_nltk",))
    # NLTK looks synonyms up after stemming, so "big" misses "larg": 2 matches in 2 chunks.
    precision, recall = 2 / 3, 2 / 4
    first = precision * recall / (0.9 * precision + 0.1 * recall) * (1 - 0.5 * (2 / 2) ** 3)
    synonym = scored(["car"], [["auto"]], ("meteor_nltk",))

    assert scores.values["meteor_nltk"] == pytest.approx(100 * (first + 0) / 2)
    assert synonym.values["meteor_nltk"] == pytest.approx(50)
    assert "wordnet:3." in synonym.signatures["meteor_nltk"]
