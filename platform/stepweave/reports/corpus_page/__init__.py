"""One self-contained page about a corpus: what `check` found, with plots, samples and topics."""

from collections.abc import Iterator, Mapping
from typing import Any

from stepweave.corpus.check import Survey
from stepweave.corpus.figures import COUNTS, TABLES, table_cells
from stepweave.reports.corpus_page.examples import PageExamples
from stepweave.reports.corpus_page.plots import plot_distributions
from stepweave.reports.corpus_page.topics import find_topics
from stepweave.reports.document import Cell, Line, Table
from stepweave.reports.folder import refused_if_unwritable
from stepweave.reports.labels import count
from stepweave.reports.templating import html_templates
from stepweave.storage import Location, parse_location

_MESSAGES_SHOWN = 200

_CAPTIONS = {
    "Size": "“Photos” counts the steps that have an image or a precomputed feature vector. “Trees” counts "
    "the merging trees that the corpus holds, which are optional.",
    "Text": "The means are per procedure. Punctuation counts as tokens, and the vocabulary includes rare "
    "tokens. A step-only token occurs in no other step of its procedure, and the table gives their mean "
    "share of a step's distinct tokens.",
    "Tree shapes": "In a chain every step feeds the next, and a link skips if it does not. Depth is the "
    "number of steps on the longest path. A branch starts at each step that takes no product.",
}


def check_with_page(corpus: str, file: str) -> dict[str, Any]:
    """What `check` returns. The page is written even if there are problems, since it lists them."""
    folder, page = parse_location(corpus), parse_location(file)
    survey = Survey(folder)
    result = survey.result()
    with refused_if_unwritable(page):
        page.write_bytes(_render(folder, result, survey).encode())
    return result


def _render(folder: Location, result: Mapping[str, Any], survey: Survey) -> str:
    examples = PageExamples(folder, result["leaks"], survey.splits)
    template = html_templates().get_template("corpus.html.j2")
    return template.render(
        name=folder.name,
        result=result,
        totals=COUNTS,
        tables=_figure_tables(result),
        count=count,
        messages_shown=_MESSAGES_SHOWN,
        plot=plot_distributions(survey.statistics, result["synthetic"]) if result["procedures"] else None,
        leaks=examples.leaks(),
        leak_share=examples.whole_share,
        samples=examples.samples(),
        topics=find_topics(examples.drawn),
        drawn=len(examples.drawn),
    )


def _figure_tables(result: Mapping[str, Any]) -> Iterator[Table]:
    parts = [(name, figures, "", "") for name, figures in result["by_split"].items()]
    parts.append(("all", result, "", "total"))
    if len(result["by_domain"]) > 1:
        parts += [(name, figures, "By domain", "") for name, figures in result["by_domain"].items()]
    for title, columns in TABLES.items():
        if any(result[key] is not None for key in columns):
            rows = [
                Line(name, list(map(Cell, table_cells(figures, title))), group, style)
                for name, figures, group, style in parts
            ]
            header = [heading for heading, _ in columns.values()]
            yield Table(title.split()[0].lower(), title, _CAPTIONS[title], "split", header, rows)
