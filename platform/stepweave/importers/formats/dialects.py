"""From Markdown as site generators, note apps and people write it, to HTML."""

import re
from collections.abc import Sequence
from functools import cache, partial
from html import escape
from itertools import pairwise, zip_longest
from typing import Any

from lxml.html import defs
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.colon_fence import colon_fence_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.myst_role import myst_role_plugin
from mdit_py_plugins.tasklists import tasklists_plugin

from stepweave.corpus import limits
from stepweave.importers.formats.headings import is_command
from stepweave.importers.plain_text import CJK
from stepweave.importers.source import Unreadable
from stepweave.importers.source_folder import PHOTO_SUFFIXES

_SUFFIX = rf"(?i:{'|'.join(map(re.escape, sorted(PHOTO_SUFFIXES)))})"
_PHOTO_FILE = rf"[^\n()<>\[\]|\"]{{1,300}}{_SUFFIX}"
# In quotes it may have spaces.
PHOTO_PATH = re.compile(
    rf"""(?<=["'])[^\n"'<>{{}}]{{1,300}}{_SUFFIX}(?=["'?#])|(?<![^\s"'(<\[=:|,}}])(?:\w+://)?[^\s"'()<>\[\]{{}}=|,:]{{1,300}}{_SUFFIX}\b"""
)
_CODE = r"(?P<code>(?<!`)`[^`\n]{1,500}`(?!`))"
# Inline code, a tag of JSX, Liquid, Jinja or Hugo, or a line that only marks a block, such as "--- task ---".
_TAG = re.compile(
    _CODE + r"|(?P<jsx></?[A-Z]\w*(?:\s(?:=>|[^<>]){0,2000})?/?>|<img\s[^<>]{0,2000}=\{[^<>]{0,2000}>)"
    r"|(?P<plain><[a-z][a-z_ -]{0,50}>)"
    r"|\{%(?:(?!\{%).){0,2000}?%\}|\{\{(?:(?!\{\{).){0,2000}?\}\}|\{/\*(?:(?!\{/).){0,2000}?\*/\}"
    r"|^ *(?P<sign>[-=+~%@$])(?P=sign){2,9} ?/?[a-z][\w -]{0,40}(?P=sign){3,9} *$",
    re.DOTALL | re.MULTILINE,
)
_IMPORT = re.compile(r"""^import (.{1,200}) from ['"](.{1,300})['"];? *$""", re.MULTILINE)
_TITLE = re.compile(r"""<Step\b.*?\btitle=(["'])(.*?)\1""", re.DOTALL)
_SOURCE = re.compile(rf"""\bsrc=["']([^"']{{1,300}}{_SUFFIX})["']""")
_BEFORE_TAGS = {
    r"(?<=\S)\xa0": " ",  # Word puts one after a list's number.
    r"^---\n+title: .*\n+---$": "",  # a block's own front matter
    r"\{\{ ?site\.(?:base)?url ?\}\}": "",
    r"\{%-? ?comment ?-?%\}(?s:.{0,5000}?)\{%-? ?endcomment ?-?%\}": "",
    r"\{(?:%|\{[<%]) ?(?:end|/)?highlight\b[^\n{}]*[%>]\}\}?": "```",
    r"^(?:1\.|[*-]) [^\n]*\n *\{:toc\}": "",  # Jekyll puts the contents in this list's place.
}
_REWRITES = {
    r"^( *)=== \"[^\n\"]*\"$": r'\1!!! tab ""',  # MkDocs
    r"^ */// caption\n([^\n]*)\n *///": r"\n<figcaption>\1</figcaption>\n",
    r"^( *<(?:figure|div)\b[^<>\n]* markdown\b[^<>\n]*>)\n": r"\1\n\n",
    r"(?<![!\])])\[([^\[\]\n]{0,200})\]\{[^{}\n]{0,300}\}": r"\1",  # a span with attributes
    r"(?<=[\])])\{[^{}\n]{0,300}+(?:\n[^{}\n]{1,300}+){0,2}\}": "",  # attributes, which pandoc wraps
    r"^\{:[^\n{}]*\}\n|\{[:#.][^\n{}]*\}|\[\^\w+\](?!:)": "",
    r"^(#+ [^{\n]*)\{[^{}\n]*\} *$": r"\1",
    r"^>[i!?] ": "> ",  # GitBuilding
    r"(?<=^> )(?:\[!\w+\]|\*\*(?:Note|Warning|Tip|Important|Caution):?\*\*:?$)": "",
    rf"!\[\[({_PHOTO_FILE})(?:\|[^\n\]]{{0,100}})?\]\]": r"![](<\1>)",  # Obsidian
    r"(?<!!)\[\[(?:[^\[\]\n|]{0,200}\|)?([^\[\]\n]{1,200})\]\]": r"\1",  # a wiki's link
    rf"\]\(({_PHOTO_FILE})(?: =\d*x\d*)?\)": r"](<\1>)",  # The name may have spaces, and a size may follow.
    r"^\([\w .:-]{1,100}\)=\n|(?<=\n\n)%.*": "",  # MyST's targets and comments
    r"^\*\*((?i:step) \d+[^*\n]{0,200})\*\*:? *": r"###### \1\n",
    r"^(?:[・•] ?|\\[-*] )": "- ",
    r"^(?:[①-⑳](?![とをにのはがも、])|\d{1,2}[．、](?!\d)) ?": "1. ",  # "①と②を" refers to earlier steps.
    r"^(!\[.*\))\n(?=\d+[.)] )": r"\1\n\n",  # Else only a 1 could start a list there.
}
_DIRECTIVE = re.compile(r"\{([\w:-]+)\}\s*(.*)")
_OPTIONS = re.compile(r"\A---\n.*?\n---\n|^ *:[\w-]+:[^\n]*\n", re.DOTALL | re.MULTILINE)
_PROSE = re.compile(
    "(?P<said>note|tip|hint|warning|caution|important|attention|danger|error|seealso|admonition)|grid.*|card.*"
    "|tab.*|dropdown|list-table|margin|sidebar|subfigure|container|div|only|toggle|topic|callout.*|steps?"
)
_GRID = re.compile(r"^\+[-=:][-=: +]*+\n(?:[|+].*+\n?)++", re.MULTILINE)  # pandoc's table
_BORDER = re.compile(r"^\+.*\n?", re.MULTILINE)
# Its other tables have their columns where a rule has its dashes.
_RULED = re.compile(
    r"^(?:  -{9,}\n((?:  .*+\n){1,5}?)|(  [^-\n].*+\n))?(  -{2,}+(?: -{2,}+)++ *+\n)((?:  .++\n\n?)++)",
    re.MULTILINE,
)
# Each of these takes the parser up to half a second. A longer guide may have as many in `_PER` characters.
_MOST = {
    "lines": (r"\S.*", 4_000),
    "marks such as [, | and *": (r"[\[|<&!{`\\]|[*_~]+", 10_000),
    "signs of any kind": (r"[!-/:-@\[-`{-~]", 40_000),
}
_PER, _WIDEST = 100_000, 30  # characters, and columns of pandoc's tables


def to_html(text: str) -> tuple[str, list[str]]:
    """The page, and the tags that were left out of it."""
    times, text = max(1, len(text) / _PER), _RULED.sub(_ruled_table, _GRID.sub(_grid_table, text))
    for what, (pattern, most) in _MOST.items():
        if re.subn(pattern, "", text)[1] > most * times:
            raise Unreadable(f"it has over {most:,} {what} in {_PER:,} characters. Divide it into guides.")
    imported, dropped = dict(_IMPORT.findall(text)), list[str]()
    closed = set(re.findall(r"</(\w+)", text.lower()))

    def without_tag(tag: re.Match[str]) -> str:
        if tag["code"]:
            return tag[0]
        if tag["plain"] or re.fullmatch(r"<\w+>", tag[0]):
            name = tag[0][1:-1].split()[0].lower()  # "<Enter>" and "<your name>" are text.
            return tag[0] if name in defs.tags or name in closed else escape(tag[0])
        filled = re.sub(r"=\{(\w+)(?:\.src)?\}", lambda name: f'="{imported.get(name[1], "")}"', tag[0])
        paths = [path.removeprefix("@site") for path in _SOURCE.findall(filled) or PHOTO_PATH.findall(filled)]
        if not tag["jsx"] and tag.string.endswith(("](", "]( ", '="', "='", "]: "), 0, tag.start()):
            return "".join(paths[:1])  # It stands for an address, or for the start of one.
        photos = "".join(f"![](<{path}>)" for path in dict.fromkeys(paths))
        if title := _TITLE.match(tag[0]):
            return f"\n\n###### Step 1: {title[2]}\n\n{photos}\n"
        if not paths and not tag[0].startswith("</"):
            dropped.append(tag[0])
        return photos

    # In MDX, what a component holds is indented, and is no code.
    indents_code = not re.search(r"(?m)^ *</[A-Z][a-z]\w*>", text)
    text = _rewritten(_TAG.sub(without_tag, _rewritten(_IMPORT.sub("", text), _BEFORE_TAGS)), _REWRITES)
    parser = _parser(indents_code, has_roles="}`" in text)
    return parser.render(text, {"parser": parser, "references": {}}), dropped


def _grid_table(grid: re.Match[str]) -> str:
    texts = filter(None, _BORDER.split(grid[0]))
    rows = [[line.split("|")[1:-1][:_WIDEST] for line in text.splitlines()] for text in texts]
    return _with_pipes(rows, has_header="+=" in grid[0].replace(":", ""))


def _ruled_table(table: re.Match[str]) -> str:
    header, body = table[1] or table[2] or "", re.sub(r"(?m)^  -{2}[- ]*+\n*", "", table[4]).rstrip()
    starts = [dashes.start() for dashes in re.finditer("-+", table[3])][:_WIDEST]
    rows = [header] * bool(header) + body.split("\n\n" if "\n\n" in body else "\n")
    padded = [re.sub(f"[{CJK}]", "\\g<0>\0", row).splitlines() for row in rows]  # These take two columns.
    if any(line[at - 1 : at].strip() for row in padded for line in row for at in starts):
        return table[0]  # A word runs across two columns.
    columns = [slice(*ends) for ends in pairwise([*starts, None])]
    cells = [[[line[column].replace("\0", "") for column in columns] for line in row] for row in padded]
    return f"{_with_pipes(cells, bool(header))}\n"


def _with_pipes(rows: list[list[list[str]]], has_header: bool) -> str:
    """A table whose rows have several lines of cells, with one line for each row."""
    joined = [[" ".join(cell) for cell in zip_longest(*row, fillvalue="")] for row in rows]
    width = max(map(len, joined), default=0)
    header = joined.pop(0) if joined and has_header else []
    lines = (header + [" "] * (width - len(header)), ["-"] * width, *joined)
    return "".join(f"|{'|'.join(line)}|\n" for line in lines)


def _rewritten(text: str, rewrites: dict[str, str]) -> str:
    """Inline code stays as it is."""
    for pattern, replacement in rewrites.items():
        if re.search(pattern, text, re.MULTILINE):
            rewrite = partial(lambda template, found: found["code"] or found.expand(template), replacement)
            text = re.sub(f"{pattern}|{_CODE}", rewrite, text, flags=re.MULTILINE)
    return text


def _fence(_: Any, tokens: Sequence[Token], at: int, __: Any, environment: dict[str, Any]) -> str:
    """Code is no part of a step. A directive or a call-out is a photo, or holds more Markdown."""
    token, directive = tokens[at], _DIRECTIVE.match(tokens[at].info.strip())
    name, argument = directive.groups() if directive else ("code" if token.type == "fence" else "div", "")
    body, prose = _OPTIONS.sub("", token.content), _PROSE.fullmatch(name)
    if name in ("figure", "image"):
        paths = [argument.strip()]
    elif name in ("figure-md", "eval-rst"):
        paths, body = PHOTO_PATH.findall(body), re.sub(rf"(?m)^.*{_SUFFIX}.*", "", body)
    else:
        paths = PHOTO_PATH.findall("".join(_OPTIONS.findall(token.content))) if prose else []
    photos = "".join(f'<p><img src="{escape(path)}"></p>' for path in paths)
    if not prose:
        return f"{photos}<pre>{escape(body)}</pre>"
    if (depth := environment.get("depth", 0)) >= limits.NESTING:
        raise Unreadable(f"its directives are nested more than {limits.NESTING} deep. Close each one.")
    said = argument if prose["said"] and (name != "admonition" or is_command(argument)) else ""
    inner = {key: environment[key] for key in ("parser", "references")} | {"depth": depth + 1}
    is_unsaid = name in ("admonition", "card", "dropdown") and not said
    gap = "\n\n" if name == "admonition" else "\n"
    page = inner["parser"].render(f"{said}{gap}{body}", inner)
    return f"{photos}<pre>{escape(argument)}</pre>{page}" if is_unsaid else f"{photos}{page}"


def _role(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    return escape(re.sub(r"<[^<>]*>$", "", tokens[at].content).rstrip())


@cache
def _parser(indents_code: bool, has_roles: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    parser.disable([] if indents_code else "code").use(footnote_plugin)
    parser.use(tasklists_plugin).use(admon_plugin).use(colon_fence_plugin).use(myst_role_plugin)
    parser.disable([] if has_roles else "myst_role")  # It copies the rest of the paragraph at every mark.
    for kind, rule in {"fence": _fence, "colon_fence": _fence, "myst_role": _role}.items():
        parser.add_render_rule(kind, rule)
    return parser
