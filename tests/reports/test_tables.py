"""What the tables of scores say: means, tests, floors and holes."""

from dataclasses import replace
from statistics import fmean

import pytest

from stepweave.errors import InputError
from stepweave.evaluation.significance import compare, estimate, holm
from stepweave.reports.comparison import Comparison
from stepweave.reports.contents import compose
from stepweave.reports.document import DASH, HIGHER, LOWER, UNDER_FLOOR, Remark
from stepweave.reports.exhibits.score_tables import explain_floors, opening_table, score_tables
from stepweave.reports.means import Column
from tests.reports.studies import OPTIONS, failed


def results_of(record):
    return {results.name: results for results in Comparison.of(record).tables}


def tables_of(record):
    study = Comparison.of(record)
    return list(score_tables(study, study.tables))


def cell(table, label, heading, group=None):
    row = next(row for row in table.rows if row.label == label and group in (None, row.group))
    return row.cells[table.header.index(heading)]


def references(results):
    return {row.name: reference.name for row, reference in results.references.items()}


def with_test_scores(trial, scores):
    return replace(trial, scores={"test": scores})


@pytest.fixture(scope="module")
def ablation(studies):
    study = Comparison.of(studies.ablation())
    results = study.tables
    return study, results, list(score_tables(study, results))


def test_numbers_are_those_of_compare_with_holm_over_the_whole_table(ablation):
    study, (text, _, _), _ = ablation

    def runs(variant):
        params = {"model": "glac", "variant": variant}
        return [trial.scores["test"] for trial in study.run.trials if trial.params == params]

    row = next(row for row in study.rows if row.name == "GLAC Net, half")
    result, lead = (each[row, Column("test", "bleu4")] for each in (text.means, text.leads))
    assert result.value == pytest.approx(fmean(run.values["bleu4"] for run in runs("half")))
    assert result.interval == pytest.approx(estimate(runs("half"))["bleu4"].interval)
    assert lead.p == pytest.approx(compare(runs("original"), runs("half"))["bleu4"].p, rel=1e-3)

    tested = text.leads.values()
    assert len(tested) == 2 * 4 * 9  # generators, other variants, metrics but length
    assert [each.p_holm for each in tested] == holm([each.p for each in tested])


def test_a_mark_needs_the_corrected_p_and_shows_the_direction(ablation):
    _, (results, _, _), (text, _, _) = ablation
    assert cell(text, "full", "BLEU-4", "GLAC Net").marks == HIGHER
    assert cell(text, "deep", "ROUGE-L", "GLAC Net").marks == LOWER + UNDER_FLOOR
    assert cell(text, "wide", "BLEU-4", "GLAC Net").marks == ""

    tested = results.leads.values()
    marked = sum(each.marks.startswith((HIGHER, LOWER)) for row in text.rows for each in row.cells)
    assert marked == sum(each.p_holm < 0.05 for each in tested)
    assert marked < sum(each.p < 0.05 for each in tested)


def test_an_ablation_tests_text_against_original_and_trees_against_tree_only(ablation):
    _, (text, _, trees), (text_table, _, tree_table) = ablation
    assert references(text)["GLAC Net, full"] == "GLAC Net, original"
    assert references(text)["Images2seq, wide"] == "Images2seq, original"
    assert "“original” of the same generator" in text_table.caption
    assert set(references(trees).values()) == {"Merging tree only"}
    assert "Merging tree only" not in [row.label for row in text_table.rows]
    assert "16 test trees (planted by the generator)" in tree_table.caption
    assert cell(tree_table, "chain", "Skipping links").text == "0.0"


def test_the_baseline_of_the_same_generator_comes_before_the_first_setting(studies):
    results = results_of(studies.labeled_ratio())
    assert references(results["text"])["GLAC Net, labeled ratio = 1/8"] == "GLAC Net, original (baseline)"
    assert references(results["trees"])["GLAC Net, labeled ratio = 1/8"] == "GLAC Net, labeled ratio = 0"


def test_infill_0_is_the_reference_wherever_it_is_listed(studies):
    record = replace(studies.infill_schedule(), space={"infill": ["0-1-2-2", "1", "0"]})
    assert set(references(results_of(record)["text"]).values()) == {"infill = 0 (XE)"}


def test_generators_alone_are_tested_against_the_first(studies):
    trials = [studies.trial({"model": "glac"}, 0, 0.7), studies.trial({"model": "xe"}, 0, 0.5)]
    record = studies.record("models", {"model": ["xe", "glac"]}, trials, [0])
    assert references(results_of(record)["text"]) == {"GLAC Net": "XE"}


def test_a_failed_baseline_is_not_silently_replaced(studies):
    trials = [studies.trial({"tau": tau}, 0, 0.6) for tau in (0.5, 5.0)]
    trials.append(failed(studies.trial({"variant": "original"}, 0, 0.5, baseline=True)))
    text = tables_of(studies.record("tau", {"tau": [0.5, 5.0]}, trials, [0]))[0]
    assert "Nothing is tested against original (baseline), which failed." in text.notes
    assert HIGHER not in text.caption


def test_best_follows_validation_even_when_test_disagrees(studies):
    trials = [studies.trial({"lr": 0.1}, 0, 0.3, objective=1.0), studies.trial({"lr": 0.2}, 0, 0.7)]
    text = tables_of(studies.record("lr", {"lr": [0.1, 0.2]}, trials, [0]))[0]
    assert [row.label for row in text.rows if row.style == "best"] == ["lr = 0.1"]
    assert "seed variance is unmeasured" in text.caption


def test_equalling_a_floor_is_not_beating_it(studies):
    trial = with_test_scores(studies.trial({"lr": 0.1}, 0, 0.5), studies.score(0.45, 99))
    text = tables_of(studies.record("lr", {"lr": [0.1]}, [trial], [0]))[0]
    assert cell(text, "lr = 0.1", "ROUGE-L").text == cell(text, "nearest_photo", "ROUGE-L").text
    assert cell(text, "lr = 0.1", "ROUGE-L").marks == UNDER_FLOOR
    assert cell(text, "lr = 0.1", "Length").marks == ""


def test_failed_trials_leave_holes_with_their_cause(studies):
    text, _, trees = tables_of(studies.temperature())
    assert cell(text, "τ = 0.005", "BLEU-4").text == cell(trees, "τ = 0.005", "All links").text == "failed"
    assert cell(text, "τ = 0.05", "Seeds").text == "1 of 2"
    assert "Failed: τ = 0.05, seed 1: CUDA out of memory" in text.notes
    assert "than “τ = 0.05”" in text.caption


def test_a_score_that_one_seed_lacks_is_a_dash_with_the_reason(studies):
    trials = [studies.trial({"lr": 0.1}, seed, 0.6) for seed in (0, 1)]
    whole = trials[1].scores["test"]
    values = {metric: value for metric, value in whole.values.items() if metric != "cider"}
    trials[1] = with_test_scores(trials[1], replace(whole, values=values, absent={"cider": "no luck"}))
    text = tables_of(studies.record("lr", {"lr": [0.1]}, trials))[0]
    assert ("CIDEr" in text.header, "CIDEr: absent: no luck." in text.notes) == (False, True)
    trials += [studies.trial({"lr": 0.2}, seed, 0.5) for seed in (0, 1)]
    text = tables_of(studies.record("lr", {"lr": [0.1, 0.2]}, trials))[0]
    assert cell(text, "lr = 0.1", "CIDEr").text == DASH
    assert f"CIDEr: absent ({DASH}): no luck." in text.notes


def test_the_answer_holds_the_best_against_the_next_by_validation_and_not_by_test(studies):
    designs = {0.1: (0.7, 1.0), 0.2: (0.3, 1.1), 0.3: (0.6, 1.2)}  # skill, and the validation loss
    trials = [
        studies.trial({"lr": lr}, seed, skill, objective=loss)
        for lr, (skill, loss) in designs.items()
        for seed in (0, 1)
    ]
    record = studies.record("lr", {"lr": list(designs)}, trials)
    table, tests = opening_table(Comparison.of(record)), [trial.scores["test"] for trial in trials]
    for label, theirs in (
        ("lead over lr = 0.2, the next best", tests[2:4]),
        ("lead over the floor nearest_photo", [record.floors["nearest_photo"]["test"]]),
    ):
        lead, shown = compare(theirs, tests[:2])["cider"], cell(table, label, "CIDEr")
        assert (shown.text, shown.interval) == (
            f"{lead.delta:+.1f}",
            "({:.1f} to {:.1f})".format(*lead.interval),
        )


def test_a_floor_is_explained_only_where_it_has_a_score_to_beat(studies):
    assert "chain" not in " ".join(explain_floors(Comparison.of(studies.single())))
    assert "chain" in " ".join(explain_floors(Comparison.of(studies.temperature())))


def test_a_table_with_no_score_gives_way_to_the_reason(studies):
    scores = studies.score(0.6, tree=True, options=replace(OPTIONS, trees=frozenset({"person"})))
    trial = with_test_scores(studies.trial({"tau": 0.5}, 0, 0.6), scores)
    trees = tables_of(studies.record("tau", {"tau": [0.5]}, [trial], [0]))[2]
    assert isinstance(trees, Remark)
    assert scores.absent["tree_steps"] in trees.text


def test_a_column_with_two_signatures_is_refused(studies):
    tokenizers = ["auto", "whitespace"]
    trials = [
        with_test_scores(
            studies.trial({"tokenizer": name}, 0, 0.6),
            studies.score(0.6, tree=True, options=replace(OPTIONS, tokenizer=name)),
        )
        for name in tokenizers
    ]
    text, _, trees = tables_of(studies.record("tokenizer", {"tokenizer": tokenizers}, trials, [0]))
    assert {cell(text, f"tokenizer = {name}", "BLEU-4").text for name in tokenizers} == {"refused"}
    assert any("signatures differ" in note and "whitespace" in note for note in text.notes)
    assert float(cell(trees, "tokenizer = auto", "Step-to-step").text) > 0


def test_each_hidden_position_has_its_own_scores_and_floors(studies):
    record = studies.infill_schedule()
    for floor in ("nearest_photo", "without_photos"):
        record.floors[floor]["test_hide_1"] = studies.score(0.1, 99)
    study = Comparison.of(record)
    results = study.hidden
    cells = [results.means[study.rows[0], Column(f"test_hide_{k}", "bleu4")] for k in range(3)]
    for k, each in enumerate(cells):
        runs = [trial.scores[f"test_hide_{k}"] for trial in record.trials[:2]]
        assert each.value == pytest.approx(fmean(run.values["bleu4"] for run in runs))
    assert [each.floor.p is not None for each in cells] == [False, True, True]  # whether it leads them
    assert cells[1].floor.value == studies.score(0.1, 99).values["bleu4"]


@pytest.mark.slow
def test_chosen_columns_keep_their_marks_and_their_correction(studies):
    study = Comparison.of(studies.ablation())
    whole = tables_of(study.run)[0]
    tables = compose(study, ["tree_total", "rouge_l"]).sections["Test scores"]
    text, trees = tables[:2]
    assert (text.header[2:], trees.name) == (["ROUGE-L"], "trees")
    at = whole.header.index("ROUGE-L")
    assert [row.cells[2] for row in text.rows] == [row.cells[at] for row in whole.rows]
    assert f"over {len(study.tables[0].leads)} tests, including those" in text.caption
    for metrics, message in [(["rouge"], "no score 'rouge' here. Choose from bleu1"), ([], "is empty")]:
        with pytest.raises(InputError, match=message):
            compose(study, metrics)


def test_a_caption_names_the_model_that_no_row_names(studies):
    record = studies.record("lr", {"lr": [0.1]}, [studies.trial({"lr": 0.1}, 0, 0.5)], [0])
    assert "Model: GLAC Net." in tables_of(replace(record, settings={"model": "glac"}))[0].caption
