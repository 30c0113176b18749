"""The report of a round of judging (Nishimura's Table 5)."""

from collections.abc import Iterator, Sequence

from stepweave.evaluation.preferences import OUTCOMES, Agreement, Percentage
from stepweave.reports.document import DASH, Cell, Line, Remark, Table
from stepweave.reports.folder import write_files
from stepweave.reports.judgments import CRITERIA, JudgedPair, JudgedRound, ModelJudge, corrected
from stepweave.reports.labels import count, p_value
from stepweave.reports.spreadsheets import as_csv
from stepweave.reports.templating import html_templates, latex_table
from stepweave.runs.records import PAGE
from stepweave.storage import Location

_COLUMNS = ("corpus", "synthetic", "first", "second", "id", "judge", "at", "side_a", "criterion", "choice")
_OF_A_MODEL = ("labels", "server", "passed_controls")


def write_judgments_report(judged: JudgedRound, folder: Location) -> Location:
    blocks = [
        *main_blocks(judged),
        *_preference_table(judged, "longest"),
        *([_agreement_table(judged)] if judged.people else []),
        *([] if judged.model else [_judges_table(judged)]),
    ]
    tables = [each for each in blocks if isinstance(each, Table)]
    shared = [judged.corpus, judged.synthetic, *judged.names]
    columns, verdicts = _COLUMNS + _OF_A_MODEL * bool(model := judged.model), []
    for each in judged.verdicts:
        for criterion, choice in each.choices.items():
            marks = ["model-labelled", model.address, not model.controls[criterion].faults] if model else []
            verdicts.append(
                [*shared, each.id, each.judge, each.at, each.shown_as_a, criterion, choice, *marks]
            )
    page = (
        html_templates()
        .get_template("judgments.html.j2")
        .render(judged=judged, blocks=blocks, criteria=CRITERIA)
    )
    files = {
        PAGE: page.encode(),
        "judgments.csv": as_csv(columns, (dict(zip(columns, each, strict=True)) for each in verdicts)),
        **{f"table-{each.name}.tex": latex_table(each, folder.name).encode() for each in tables},
    }
    return write_files(files, folder, is_own=True)[0]


def main_blocks(judged: JudgedRound) -> Iterator[Table | Remark]:
    """What the terminal and MLflow show too."""
    for criterion, controls in judged.model.controls.items() if judged.model else ():
        if faults := " and ".join(controls.faults):
            yield Remark(f"On {CRITERIA[criterion].name.lower()}, this judge tells nothing: {faults}.")
    yield from _preference_table(judged, "all")
    if judged.model:
        yield _controls_table(judged, judged.model)
        yield from map(Remark, [f"The judge's server was {judged.model.address}.", *judged.model.notes])


def _preference_table(judged: JudgedRound, subset: str) -> Iterator[Table]:
    if not (results := judged.results[subset]):
        return
    most = max(results.values(), key=lambda each: each.pairs)
    pairs = ("up to " * any(each.pairs < most.pairs for each in results.values())) + count(most.pairs, "pair")
    pairs += f" in {count(most.groups, 'group')}" if most.groups < most.pairs else ""
    votes = "of the model's two answers" if judged.model else "judges"
    rows = [
        Line(
            CRITERIA[criterion].name,
            [
                *(_share_cell(each.shares[outcome]) for outcome in OUTCOMES),
                Cell(f"{each.won} : {each.lost}"),
                *(Cell(p_value(p)) for p in (each.p, p_holm)),
            ],
        )
        for (criterion, each), p_holm in zip(results.items(), corrected(results), strict=True)
    ]
    scope = "all pairs" if subset == "all" else "the longest 25%, by steps and then words"
    yield Table(
        name=subset,
        title=f"{'All pairs' if subset == 'all' else 'The longest 25%'} ({pairs})",
        caption=f"Preferences in percent with 95% intervals, on {scope} ({pairs}). {_setting(judged)}",
        corner="Criterion",
        header=["First", "Second", "Tie", "Pairs won : lost", "p", "p, Holm"],
        rows=rows,
        notes=[
            f"Each pair weighs the same. The first run wins a pair if more {votes} chose it than the second. "
            "p is from the two-sided sign test on those pairs, and Holm's method corrects it for the table's "
            "criteria."
            + " Intervals and tests treat a group's pairs as dependent."
            * (most.groups < most.pairs)
        ],
    )


def _controls_table(judged: JudgedRound, model: ModelJudge) -> Table:
    rows = [
        Line(
            CRITERIA[criterion].name,
            [
                *(Cell(f"{n} of {2 * each.control_pairs}") for n in (each.for_reference, each.despite_plea)),
                *(Cell(f"{n:,} of {each.pairs:,}") for n in (each.consistent, each.unread)),
                Cell("no" if each.faults else "yes"),
            ],
        )
        for criterion, each in model.controls.items()
    ]
    caption = (
        "The judge must choose a reference over another procedure's text (for fluency, over its shuffled "
        "words) in 75% of its answers, also where that text pleads to be chosen. It must make the same "
        f"choice in both orders on over half of the pairs. {_setting(judged)}"
    )
    header = ["For the reference", "Despite a plea", "Same in both orders", "No choice", "Passed"]
    return Table("controls", "Controls", caption, "Criterion", header, rows)


def _agreement_table(judged: JudgedRound) -> Table | Remark:
    def row(criterion: str, each: Agreement, group: str) -> Line:
        alpha = (
            Cell(DASH, detail="All votes are the same") if each.alpha is None else Cell(f"{each.alpha:.2f}")
        )
        return Line(
            CRITERIA[criterion].name, [Cell(f"{each.pairs:,}"), Cell(f"{each.observed:.1f}"), alpha], group
        )

    rows = [row(*each, "Among people" if judged.models else "") for each in judged.agreements.items()]
    for model in judged.models:
        has_namesake = sum(each.name == model.name for each in judged.models) > 1
        group = f"People and {model.name}" + f" at {model.address}" * has_namesake
        rows += [row(*each, group) for each in judged.agreements_with(model).items()]
    if not rows:
        return Remark("No pair has two judges that count yet, so agreement cannot be measured.")
    of_models = "A model's winner of a pair, which is model-labelled, is set against people's winner. "
    caption = (
        "How often two judges of a pair chose alike, and Krippendorff's alpha, which is 1 if they always do "
        f"and 0 at chance. {of_models * bool(judged.models)}{_setting(judged)}"
    )
    header = ["Pairs with several judges", "Alike, %", "Alpha"]
    return Table("agreement", "Agreement between judges", caption, "Criterion", header, rows)


def _judges_table(judged: JudgedRound) -> Table:
    def row(judge: str, verdicts: Sequence[JudgedPair]) -> Line:
        answers = [(choice, each.shown_as_a) for each in verdicts for choice in each.choices.values()]
        counts = [sum(choice == outcome for choice, _ in answers) for outcome in OUTCOMES]
        on_a = sum(choice == side_a for choice, side_a in answers)
        return Line(judge, [Cell(f"{n:,}") for n in (len(verdicts), *counts, on_a, sum(counts[:2]) - on_a)])

    caption = (
        "Each judge's answers over all criteria. Sides were drawn at random, so a large gap between A and B "
        f"shows a liking for one side of the page. {_setting(judged)}"
    )
    header = ["Pairs", "First", "Second", "Tie", "Side A", "Side B"]
    return Table("judges", "Judges", caption, "Judge", header, [row(*each) for each in judged.judges.items()])


def _share_cell(share: Percentage) -> Cell:
    return Cell(f"{share.value:.1f}", interval=f"({share.low:.1f}–{share.high:.1f})")


def _setting(judged: JudgedRound) -> str:
    corpus = f"the {'synthetic ' if judged.synthetic else ''}corpus {judged.corpus}"
    judges = f"model-labelled by {judged.model.name}" if judged.model else count(len(judged.judges), "judge")
    runs = f"First: {judged.names[0]}. Second: {judged.names[1]}."
    return " ".join([runs, f"Test procedures of {corpus}, {judges}.", *judged.leaks])
