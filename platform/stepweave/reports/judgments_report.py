"""The report of a round of judging (Nishimura's Table 5)."""

from collections.abc import Sequence

from stepweave.evaluation.preferences import OUTCOMES, Percentage
from stepweave.reports.document import DASH, Block, Cell, Line, Remark, Table
from stepweave.reports.folder import write_files
from stepweave.reports.judgments import CRITERIA, JudgedPair, JudgedRound, corrected
from stepweave.reports.labels import count, p_value
from stepweave.reports.spreadsheets import as_csv
from stepweave.reports.templating import html_templates, latex_table
from stepweave.runs.records import PAGE
from stepweave.storage import Location

_COLUMNS = ("corpus", "synthetic", "first", "second", "id", "judge", "at", "side_a", "criterion", "choice")


def write_judgments_report(judged: JudgedRound, folder: Location) -> Location:
    blocks = [
        *(preference_table(judged, each) for each in judged.results),
        _agreement_table(judged),
        _judges_table(judged),
    ]
    tables = [each for each in blocks if isinstance(each, Table)]
    shared = [judged.corpus, judged.synthetic, *judged.names]
    verdicts = [
        [*shared, each.id, each.judge, each.at, each.shown_as_a, *choice]
        for each in judged.verdicts
        for choice in each.choices.items()
    ]
    page = (
        html_templates()
        .get_template("judgments.html.j2")
        .render(judged=judged, blocks=blocks, criteria=CRITERIA)
    )
    files = {
        PAGE: page.encode(),
        "judgments.csv": as_csv(_COLUMNS, (dict(zip(_COLUMNS, each, strict=True)) for each in verdicts)),
        **{f"table-{each.name}.tex": latex_table(each, folder.name).encode() for each in tables},
    }
    return write_files(files, folder, is_own=True)[0]


def preference_table(judged: JudgedRound, subset: str) -> Table:
    results = judged.results[subset]
    pairs = count(results[judged.criteria[0]].pairs, "pair")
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
    return Table(
        name=subset,
        title=f"{'All pairs' if subset == 'all' else 'The longest 25%'} ({pairs})",
        caption=f"Preferences in percent with 95% intervals, on {scope} ({pairs}). {_setting(judged)}",
        corner="Criterion",
        header=["First", "Second", "Tie", "Pairs won : lost", "p", "p, Holm"],
        rows=rows,
        notes=[
            "Each pair weighs the same, however many judged it. The first run wins a pair if more judges "
            "chose it than the second. p is from the two-sided sign test on those pairs, and Holm's "
            "method corrects it for the table's criteria."
        ],
    )


def _agreement_table(judged: JudgedRound) -> Block:
    if not judged.agreements:
        return Remark("No pair has two judges yet, so agreement cannot be measured.")
    rows = [
        Line(
            CRITERIA[criterion].name,
            [
                Cell(f"{each.pairs:,}"),
                Cell(f"{each.observed:.1f}"),
                Cell(DASH, detail="All votes are the same")
                if each.alpha is None
                else Cell(f"{each.alpha:.2f}"),
            ],
        )
        for criterion, each in judged.agreements.items()
    ]
    caption = (
        "How often two judges of a pair chose alike, and Krippendorff's alpha, which is 1 if they always do "
        f"and 0 at chance. {_setting(judged)}"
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
    judges = count(len(judged.judges), "judge")
    runs = f"First: {judged.names[0]}. Second: {judged.names[1]}."
    return " ".join([runs, f"Test procedures of {corpus}, {judges}.", *judged.leaks])
