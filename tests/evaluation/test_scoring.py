import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from stepweave.corpus.records import Tree
from stepweave.errors import InputError
from stepweave.evaluation.predictions import Prediction, read_predictions, write_predictions
from stepweave.evaluation.scores import Scores
from stepweave.evaluation.scoring import ScoreOptions, fingerprint, score_predictions, unavailable
from stepweave.evaluation.text_metrics import OPTIONAL
from stepweave.storage import DiskLocation
from tests.evaluation.samples import WITHOUT_METEOR, procedure

QUICK = ScoreOptions(metrics=WITHOUT_METEOR)
SOUP = procedure(
    "soup",
    *("Chop the onions.", "Heat the oil.", "Fry the onions in the oil.", "Serve."),
    materials=("2 onions", "olive oil"),
    tree=Tree((0, 1), (2, 2, 3, None), "person"),
)
TEA = procedure(
    "tea",
    "Boil the water.",
    "Add the tea.",
    materials=("water", "tea"),
    tree=Tree((0, 1), (1, None), "rules"),
)


def perfect(truth):
    tree = truth.tree and {"materials": list(truth.tree.materials), "steps": list(truth.tree.steps)}
    return Prediction(truth.id, tuple(step.text for step in truth.steps), tree)


def tree_scores(*trees, options=QUICK):
    predictions = [Prediction(name, None, tree) for name, tree in zip(("soup", "tea"), trees, strict=True)]
    return score_predictions(predictions, [SOUP, TEA], options)


def test_the_true_texts_and_trees_get_full_marks_in_table_order():
    scores = score_predictions([perfect(TEA), perfect(SOUP)], [SOUP, TEA], QUICK)

    assert tuple(scores.values) == tuple(scores.signatures) == WITHOUT_METEOR
    for name, value in scores.values.items():
        if name not in ("cider", "length", "distinct1", "distinct2", "repetition"):
            assert value == pytest.approx(0 if name == "materials_unlisted" else 100), name
    assert (scores.units, scores.counts) == (("soup", "tea"), {"procedures": 2, "trees": 2})


@pytest.mark.parametrize(
    ("names", "fault"),
    [(["soup"], "no prediction.*'tea'"), (["soup", "tea", "tea"], "several"), (["soup", "tea", "x"], "'x'")],
)
def test_predictions_must_cover_each_procedure_once(names, fault):
    with pytest.raises(InputError, match=fault):
        score_predictions([Prediction(name, ("Stir.",), None) for name in names], [SOUP, TEA], QUICK)


def test_truncation_shortens_neither_the_reference_nor_the_true_tree():
    cut = Prediction("soup", ("Chop the onions.", "Heat the oil."), {"materials": [0, 1], "steps": [1, None]})

    values = score_predictions([cut], [SOUP], QUICK).values

    assert values["bleu1"] == pytest.approx(100 * np.exp(1 - 17 / 8))
    assert (values["tree_steps"], values["tree_total"]) == (0, 100 * 2 / 5)


def test_further_references_count():
    other = Prediction("tea", ("Steep a bag.",), None)

    scores = score_predictions([other], [replace(TEA, references=("steep a bag .",))], QUICK)

    assert scores.values["rouge_l"] == pytest.approx(100)
    assert "refs:2@" in scores.signatures["rouge_l"]


def test_tree_accuracy_pools_links_and_leaves_out_the_last_step():
    scores = tree_scores(
        {"materials": [0, 0], "steps": [1, 2, 3, None]}, {"materials": [0, 1], "steps": [1, None]}
    )

    assert scores.values == pytest.approx(
        {"tree_materials": 100 * 3 / 4, "tree_steps": 100 * 3 / 4, "tree_total": 100 * 6 / 8, "tree_skips": 0}
    )
    assert scores.absent == {}


def test_a_tree_without_materials_gets_step_scores_only_and_a_missing_tree_is_wrong():
    scores = tree_scores({"materials": None, "steps": [2, 2, 3, None]}, None)

    assert (scores.values, scores.absent) == ({"tree_steps": 75, "tree_skips": 100}, {})


def test_only_the_chosen_kinds_of_tree_are_truth():
    by_rules, by_model = (
        tree_scores(perfect(SOUP).tree, perfect(TEA).tree, options=replace(QUICK, trees=frozenset({kind})))
        for kind in ("rules", "model")
    )

    assert by_rules.counts["trees"] == 1
    assert "trees:rules@" in by_rules.signatures["tree_steps"]
    assert by_rules.absent == {"tree_skips": "no true tree has a link that skips a step"}
    assert (by_model.values, by_model.counts["trees"], len(by_model.absent)) == ({}, 0, 4)


def test_a_group_is_its_first_text_against_all_its_texts_and_all_its_trees():
    procedures = [replace(SOUP, group="album"), procedure("alone", "Stir well."), replace(TEA, group="album")]
    predictions = [
        replace(perfect(SOUP), steps=perfect(TEA).steps),
        perfect(procedures[1]),
        Prediction("tea", ("Never read.",), {"materials": [1, 0], "steps": [1, None]}),
    ]

    scores = score_predictions(predictions, procedures, replace(QUICK, score_by="group"))

    assert scores.units == ("group album", "procedure alone")
    assert scores.counts == {"procedures": 3, "trees": 2, "groups": 2}
    assert (scores.values["rouge_l"], scores.values["tree_materials"]) == pytest.approx((100, 50))
    assert "unit:group|refs:1-2@" in scores.signatures["rouge_l"]


def test_a_procedure_without_a_group_stays_out_of_a_group_of_its_name():
    procedures = [replace(SOUP, group=TEA.id), replace(TEA, group=None)]
    scores = score_predictions([perfect(SOUP), perfect(TEA)], procedures, replace(QUICK, score_by="group"))
    assert len(scores.units) == 2


def test_a_new_tokeniser_library_changes_the_fingerprint(monkeypatch):
    before = fingerprint(QUICK)
    monkeypatch.setattr("stepweave.evaluation.scoring._version", lambda library: "99")
    assert fingerprint(QUICK) != before


def test_signatures_follow_the_tokenizer_and_the_references_but_not_the_predictions_or_their_order():
    def signature(procedures, options=QUICK, text="Stir."):
        predictions = [Prediction(each.id, (text,), None) for each in procedures]
        return score_predictions(predictions, procedures, options).signatures["bleu4"]

    usual = signature([SOUP, TEA])

    assert usual == signature([TEA, SOUP], text="Wait.")
    assert usual != signature([SOUP, TEA], replace(QUICK, tokenizer="whitespace"))
    assert usual != signature([SOUP, replace(TEA, steps=SOUP.steps)])


@pytest.mark.parametrize(("language", "text"), [("de", "Die Zwiebel hacken."), (None, "Нарежьте лук.")])
def test_english_scorers_are_absent_for_other_languages(language, text):
    foreign = procedure("a", text, language=language)

    scores = score_predictions([perfect(foreign)], [foreign], ScoreOptions())

    assert scores.values["rouge_l"] == pytest.approx(100)
    assert all("is for English" in scores.absent[name] for name in OPTIONAL)
    assert "part-of-speech" in scores.absent["action_bleu1"]


def test_without_java_the_jars_scores_are_absent_with_the_way_out(monkeypatch, tmp_path):
    options = ScoreOptions(metrics=("bleu1", "meteor"))
    monkeypatch.setenv("PATH", str(tmp_path))
    before = fingerprint(options)

    scores = score_predictions([perfect(TEA)], [TEA], options)

    assert list(scores.values) == ["bleu1"]
    assert scores.absent == unavailable(options)
    assert "apt install default-jre-headless" in scores.absent["meteor"]
    (tmp_path / "java").touch(mode=0o755)
    assert fingerprint(options) != before


def test_every_option_changes_the_fingerprint():
    changes = [
        {},
        {"tokenizer": "whitespace"},
        {"score_by": "group"},
        {"trees": frozenset({"person"})},
        {"trees": frozenset({"person", None})},
        {"metrics": ("bleu4",)},
    ]

    assert len({fingerprint(ScoreOptions(**change)) for change in changes}) == len(changes)
    assert fingerprint(ScoreOptions()) == fingerprint(ScoreOptions(metrics=ScoreOptions().wanted()[::-1]))


def test_an_unknown_metric_is_refused():
    with pytest.raises(InputError, match="bleu5"):
        ScoreOptions(metrics=("bleu5",))


def test_scores_survive_json():
    predictions = [replace(perfect(SOUP), steps=("Chop the oil.", "Fry.")), perfect(TEA)]
    whole = score_predictions(predictions, [SOUP, TEA], ScoreOptions(metrics=WITHOUT_METEOR))

    stored = Scores.from_json(json.loads(json.dumps(whole.to_json(), allow_nan=False)))

    assert stored == whole
    assert list(stored.values) == list(whole.values)
    np.testing.assert_equal(stored.statistics, whole.statistics)
    with pytest.raises(InputError, match="newer Stepweave"):
        Scores.from_json(whole.to_json() | {"version": 2})


def test_predictions_survive_their_file(tmp_path):
    file = DiskLocation(tmp_path / "predictions.jsonl")
    predictions = [Prediction("a", ("切る\u2028", "x\ny"), None), replace(perfect(TEA), steps=None)]

    write_predictions(file, predictions)

    assert read_predictions(file) == predictions
    assert [list(json.loads(line)) for line in file.read_bytes().splitlines()] == [
        ["id", "steps"],
        ["id", "steps", "tree"],
    ]
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InputError, match="is damaged"):
        read_predictions(file)


def test_scoring_loads_neither_torch_nor_ray_nor_mlflow():
    modules = ", ".join(
        f"stepweave.evaluation.{name}"
        for name in ("score_files", "scoring", "significance", "entities.train_tagger")
    )
    code = f"import sys, {modules}; print(sorted(sys.modules.keys() & ['torch', 'ray', 'mlflow']))"

    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
