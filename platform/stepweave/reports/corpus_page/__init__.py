"""One self-contained page about a corpus: what `check` found, with plots, samples and topics."""

from stepweave.reports.corpus_page.page import check_with_page

__all__ = ["check_with_page"]
