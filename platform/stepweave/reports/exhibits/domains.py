"""The headline scores within each domain of the test split."""

from collections.abc import Iterator

from stepweave.reports.document import UNDER_FLOOR, Block, Row, Table
from stepweave.reports.labels import metric_name, shorten
from stepweave.reports.results import Column, Results, work_out
from stepweave.reports.study import Study
from stepweave.reports.tables import floor_cells, on_corpus, score_cells

_METRICS = ("bleu4", "rouge_l", "meaning", "grounding", "tree_steps")
_MOST_DOMAINS = 12
_MOST_ROWS = 24

Domains = dict[str, tuple[Study, Results]]


def domain_results(study: Study) -> Domains:
    """Of the largest domains. Of very many settings, only the one that the report is about."""
    metrics, units = study.scored(_METRICS), study.record.domains
    largest = sorted(units, key=lambda domain: -len(units[domain]))[:_MOST_DOMAINS]
    domains = {}
    for domain in sorted(largest) if metrics else ():
        part = study.within(set(units[domain]))
        rows = part.table_rows if len(part.table_rows) <= _MOST_ROWS else list(filter(None, [part.headline]))
        results = work_out(
            part, "domains", rows, [Column("test", metric) for metric in metrics], references={}
        )
        domains[domain] = part, results
    return domains


def by_domain(study: Study, domains: Domains) -> Iterator[Block]:
    if not domains:
        return
    tables, rows = [results for _, results in domains.values()], []
    for column in tables[0].columns:
        group = metric_name(column.metric)
        for same in zip(*(results.rows for results in tables), strict=True):
            pairs = list(zip(tables, same, strict=True))
            if any((row, column) in results.cells for results, row in pairs):
                cells = [cell for results, row in pairs for cell in score_cells(results, row, [column])]
                rows.append(Row(same[0].name, cells, group, "best" if same[0].best else ""))
        for floor in dict.fromkeys(
            name for each in tables for name, own in each.floors.items() if column in own
        ):
            cells = [cell for results in tables for cell in floor_cells(results, floor, [column])]
            rows.append(Row(f"floor: {floor}", cells, group, "floor"))
    units = study.record.domains
    caption = (
        f"Test scores within each domain of {on_corpus(study)}, with its number of texts: means over seeds ± "
        f"95% confidence margins. {UNDER_FLOOR}: not significantly above the best floor. The interval of a "
        "domain with one group covers only that group's procedures."
    )
    if len(units) > len(domains):
        caption += f" Only the largest {len(domains)} of {len(units):,} domains are shown."
    header = [f"{shorten(domain, 30)} ({len(units[domain]):,})" for domain in domains]
    yield Table("domains", "Scores by domain", caption, "Setting", header, rows)
