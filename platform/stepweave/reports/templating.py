"""Jinja, set up so that users' text stays text."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from stepweave.reports import escaping
from stepweave.reports.document import BEST, Table


@cache
def templates(escape: Callable[[object], str], **options: Any) -> Environment:
    """Every value passes through `escape`, so no template can forget to."""
    environment = Environment(
        loader=PackageLoader("stepweave.reports"),
        finalize=escape,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **options,
    )
    environment.globals["BEST"] = BEST
    return environment


@cache
def html_templates() -> Environment:
    environment = templates(escaping.html, autoescape=True)
    environment.filters["subscripts"] = escaping.html_with_subscripts
    return environment


@cache
def latex_templates() -> Environment:
    return templates(
        escaping.latex,
        # Jinja's usual braces are LaTeX's too.
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        comment_start_string="<#",
        comment_end_string="#>",
    )


def latex_table(table: Table, folder: str, caveats: Iterable[str] = ()) -> str:
    """The label has the name of the report's folder, so that several reports' tables fit in one paper."""
    owner = re.sub("[^A-Za-z0-9]+", "-", folder)
    return latex_templates().get_template("table.tex.j2").render(table=table, owner=owner, caveats=caveats)
