"""The shape of the space picks the paper's table or figure."""

import re
from dataclasses import replace

import pytest

from stepweave.reports.comparison import Comparison
from stepweave.reports.contents import compose
from stepweave.reports.document import Figure, Remark
from stepweave.reports.exhibits.reproducing import parameter_counts
from stepweave.reports.exhibits.score_plots import entity_sweep, overview, sweep
from stepweave.reports.exhibits.validation import importances, lambda_grid, sampled_search


def texts_of(svg):
    return [text.strip() for text in re.findall(r">([^<>]+)</text>", svg)]


def place_of(svg, tick):
    return float(re.search(rf'<text[^>]* x="([\d.]+)"[^>]*>{re.escape(tick)}</text>', svg).group(1))


@pytest.mark.parametrize(
    ("shape", "figures", "tables"),
    [
        ("infill_schedule", "overview hidden curves", "hidden text entities"),
        ("labeled_ratio", "sweep entities curves", "text entities trees parameters"),
        ("temperature", "sweep curves", "text entities trees"),
        ("lambda_grid", "overview lambdas curves", "lambdas text entities trees"),
        ("ablation", "overview curves", "text entities trees parameters"),
        ("search", "overview search importance curves", "text entities trees"),
        ("single", "overview curves", "text entities"),
        ("all_failed", "curves", ""),
    ],
)
def test_each_shape_gets_its_tables_and_figures(report, shape, figures, tables):
    folder = report(shape)
    assert {file.stem for file in folder.glob("figure-*.pdf")} == {
        f"figure-{each}" for each in figures.split()
    }
    assert {file.stem for file in folder.glob("table-*")} == {
        f"table-{each}" for each in [*tables.split(), *["answer"] * bool(tables), "compute", "trials"]
    }


def test_ratios_are_fractions_with_a_reference_line_for_each_generator(report):
    texts = texts_of((report("labeled_ratio") / "figure-sweep.svg").read_text())
    assert {"1/8", "CIDEr", "GLAC Net", "GLAC Net, original", "Images2seq, original"} <= set(texts)


def test_the_opening_figure_has_the_scores_of_the_table_beside_it(report):
    for shape, figure in (
        ("labeled_ratio", "sweep"),
        ("infill_schedule", "overview"),
        ("search", "overview"),
    ):
        opening = (report(shape) / "report.html").read_text().partition("</header>")[0]
        header = re.findall(r'<th scope="col"[^>]*>([^<]+)', opening)[1:]
        assert f'id="figure-{figure}"' in opening
        assert "A floor is a baseline" in opening
        assert [
            each for each in texts_of(opening) if re.match("BLEU|CIDEr|ROUGE|Step-|Ingr", each)
        ] == header * 2


def test_the_chosen_metrics_are_those_of_the_figures_too(studies):
    contents = compose(Comparison.of(studies.infill_schedule(seeds=[0])), ["cider", "distinct1"])
    figures = {each.name: texts_of(each.svg) for each in contents.blocks if isinstance(each, Figure)}
    for name in ("overview", "hidden"):
        titles = [each for each in figures[name] if re.match("BLEU|CIDEr|ROUGE|Distinct", each)]
        assert titles == ["CIDEr", "Distinct-1"]


def test_an_axis_reaches_a_cider_above_100(studies):
    study = Comparison.of(studies.temperature())
    (figure,) = sweep(study, ["cider"])
    ticks = [float(each) for each in texts_of(figure.svg) if each.isdigit()]
    assert max(ticks) > study.best.means("test")["cider"] > 100


def test_a_long_search_is_drawn_by_its_best_settings_on_validation(studies):
    study = Comparison.of(studies.lambda_grid())
    (figure,) = overview(study, ["bleu4"], 3)
    drawn = " ".join(texts_of(figure.svg)) + " "
    assert {row for row in study.rows if f"{row.name} " in drawn} == set(study.ranked[:3])


def test_the_papers_figure_leaves_out_scores_that_are_always_0(studies):
    trials = [studies.trial({"labeled_ratio": ratio}, 0, 0.3) for ratio in (0.5, 1.0)]
    study = Comparison.of(studies.record("ratio", {"labeled_ratio": [0.5, 1.0]}, trials, [0]))
    assert study.best.means("test")["action_bleu4"] < 0.005
    (figure,) = entity_sweep(study)
    assert {"Action BLEU-1", "Action BLEU-4"} & set(texts_of(figure.svg)) == {"Action BLEU-1"}


def test_temperatures_stand_on_a_log_axis_before_anneal(report):
    svg = (report("temperature") / "figure-sweep.svg").read_text()
    first, second, third, anneal = (place_of(svg, tick) for tick in ("0.005", "0.05", "0.5", "anneal"))
    assert second - first == pytest.approx(third - second, abs=0.01)
    assert anneal > third > second


def test_any_numeric_key_gets_a_sweep_whatever_the_study_is_called(studies):
    trials = [studies.trial({"beam": beam}, 0, 0.6) for beam in (1, 2, 5)]
    study = Comparison.of(studies.record("mine", {"beam": [1, 2, 5]}, trials, [0]))
    (figure,) = sweep(study, ["bleu4"])
    one, two, five = (place_of(figure.svg, tick) for tick in "125")
    assert five - two == pytest.approx(3 * (two - one), abs=0.01)


def test_pruned_settings_are_in_the_grid_and_the_trial_list_but_no_table_of_scores(report, studies):
    folder = report("lambda_grid")
    pruned = [trial for trial in studies.lambda_grid().trials if trial.status == "pruned"]
    texts = texts_of((folder / "figure-lambdas.svg").read_text())
    assert (texts.count("pruned"), texts.count("failed")) == (len(pruned), 1)
    assert all(trial.run_id in (folder / "table-trials.tex").read_text() for trial in pruned)
    rows = [line for line in (folder / "table-text.tex").read_text().splitlines() if line.endswith("\\\\")]
    assert sum("lambda" in row for row in rows) == 27 - len(pruned)


def test_each_generator_gets_its_own_best_weights_and_a_score_is_maximised(studies):
    space = {"model": ["glac", "ssid"], "lambda_tc": [0.01, 0.1], "lambda_t2i": [0.2], "lambda_s2i": [0.3]}
    figures = {("glac", 0.01): 9, ("glac", 0.1): 5, ("ssid", 0.01): 2, ("ssid", 0.1): 4}
    trials = [
        studies.trial(dict(zip(space, (*key, 0.2, 0.3), strict=True)), 0, 0.6, objective=figure)
        for key, figure in figures.items()
    ]
    record = studies.record("grid", space, trials, [0], select="bleu4")
    table = next(lambda_grid(Comparison.of(record)))
    picks = {row.label: [cell.text for cell in row.cells[:4]] for row in table.rows}
    assert picks == {"GLAC Net": ["0.01", "0.2", "0.3", "9.000"], "SSiD": ["0.1", "0.2", "0.3", "4.000"]}


def test_parameter_counts_stand_under_their_variant(studies):
    record = studies.ablation()
    (table,) = parameter_counts(Comparison.of(record))
    wide = next(each for each in record.trials if each.params == {"model": "glac", "variant": "wide"})
    assert table.rows[1].label == "GLAC Net"
    assert table.rows[1].cells[table.header.index("wide")].text == f"{wide.parameters:,}"


def test_importance_finds_the_only_key_that_matters_and_repeats(studies):
    record = studies.search()
    shares = importances(Comparison.of(record), record.trials, list(record.space))
    assert shares["lr"] > 0.7
    assert importances(Comparison.of(record), record.trials, list(record.space)) == shares


def test_importance_is_omitted_with_the_reason_for_few_trials(studies):
    *_, importance = sampled_search(Comparison.of(studies.search(settings=5)))
    assert isinstance(importance, Remark)
    assert "needs 10 settings" in importance.text


def test_a_sampled_search_over_choices_is_a_search(studies):
    record = studies.lambda_grid()
    assert not list(sampled_search(Comparison.of(record)))
    assert [each.name for each in sampled_search(Comparison.of(replace(record, sampled=True)))] == [
        "search",
        "importance",
    ]
