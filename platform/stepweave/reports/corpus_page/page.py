"""Checks a corpus, and writes what was found as a page."""

from collections.abc import Mapping
from typing import Any

from stepweave.corpus.check import check_into
from stepweave.corpus.figures import COUNTS
from stepweave.corpus.statistics import Statistics
from stepweave.errors import InputError
from stepweave.reports.corpus_page.examples import Examples
from stepweave.reports.corpus_page.plots import plot_distributions
from stepweave.reports.corpus_page.tables import figure_tables
from stepweave.reports.corpus_page.topics import find_topics
from stepweave.reports.labels import count
from stepweave.reports.templating import html_templates
from stepweave.storage import Location, StorageError

_MESSAGES_SHOWN = 200


def check_with_page(corpus: str, file: str) -> dict[str, Any]:
    """What `check` returns. The page is written even if there are problems, since it lists them."""
    folder, page = Location.parse(corpus), Location.parse(file)
    statistics = Statistics()
    result = check_into(statistics, folder)
    try:
        page.write_bytes(_render(folder, result, statistics).encode())
    except StorageError:
        raise
    except OSError as error:
        raise InputError(f"{page}: cannot write the page ({error.strerror}). Give another file.") from None
    return result


def _render(folder: Location, result: Mapping[str, Any], statistics: Statistics) -> str:
    examples = Examples(folder, result["leaks"])
    template = html_templates().get_template("corpus.html.j2")
    return template.render(
        name=folder.name,
        result=result,
        totals=COUNTS,
        tables=figure_tables(result),
        count=count,
        messages_shown=_MESSAGES_SHOWN,
        plot=plot_distributions(statistics, result["synthetic"]) if result["procedures"] else None,
        leaks=examples.leaks(),
        samples=examples.samples(),
        topics=find_topics(examples.drawn),
        drawn=len(examples.drawn),
    )
