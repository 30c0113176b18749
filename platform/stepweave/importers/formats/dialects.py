"""From Markdown as site generators, note apps and people write it, to HTML."""

import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from html import escape
from itertools import zip_longest
from typing import Any

import yaml
from lxml.html import defs
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.colon_fence import colon_fence_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin
from mdit_py_plugins.myst_role import myst_role_plugin
from mdit_py_plugins.tasklists import tasklists_plugin

from stepweave.corpus import limits
from stepweave.importers.formats.headings import is_command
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
    r"\{\{ ?site\.(?:base)?url ?\}\}": "",
    r"\{%-? ?comment ?-?%\}(?s:.{0,5000}?)\{%-? ?endcomment ?-?%\}": "",
    r"\{(?:%|\{[<%]) ?(?:end|/)?highlight\b[^\n{}]*[%>]\}\}?": "```",
    r"^(?:1\.|[*-]) [^\n]*\n *\{:toc\}": "",  # Jekyll puts the contents in this list's place.
}
_REWRITES = {
    r"^( *)=== \"[^\n\"]*\"$": r'\1!!! tab ""',  # MkDocs
    r"^ */// caption\n([^\n]*)\n *///": r"\n<figcaption>\1</figcaption>\n",
    r"^( *<(?:figure|div)\b[^<>\n]* markdown\b[^<>\n]*>)\n": r"\1\n\n",
    r"(?<![!\])])\[([^\[\]\n]{1,200})\]\{[^{}\n]{0,300}\}": r"\1",  # a span with attributes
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
    r"(?:\A|(?<=\n\n))(?i:step) \d{1,3}[:.] +|^(?:\d{1,3}\\[.)]|\\\(\d{1,3}\\?\)) +": "1. ",
    r"^[・•] ?": "- ",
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
_TOML = re.compile(r"\A\+\+\+\n(.*?)\n\+\+\+\n", re.DOTALL)


def to_html(text: str) -> tuple[dict[str, Any], str, list[str]]:
    """The front matter, the page, and the tags that were left out of it."""
    imported, dropped, front = dict(_IMPORT.findall(text)), list[str](), dict[str, Any]()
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
    if toml := _TOML.match(text):
        text = text[toml.end() :]
        with suppress(ValueError, RecursionError):
            front = tomllib.loads(toml[1])
    text = _rewritten(_GRID.sub(_with_pipes, _IMPORT.sub("", text)), _BEFORE_TAGS)
    text = _rewritten(_TAG.sub(without_tag, text).lstrip("\n"), _REWRITES)
    parser = _parser(indents_code)
    tokens = parser.parse(text, environment := dict[str, Any](parser=parser, references={}))
    if tokens and tokens[0].type == "front_matter":
        if not re.match(r"\s*+(#.*+\s*+)*+([\w\"' -]++:|\Z)", tokens[0].content):  # text between two rules
            tokens = parser.parse(f"\n{text}", environment)
        with suppress(yaml.YAMLError, RecursionError, ValueError, TypeError):
            front = dict(yaml.load(tokens[0].content, yaml.BaseLoader))  # All values stay text.
    return front, parser.renderer.render(tokens, parser.options, environment), dropped


def _with_pipes(grid: re.Match[str]) -> str:
    """The same table with a line for each row."""
    rows = [[line.split("|")[1:-1] for line in row.splitlines()] for row in _BORDER.split(grid[0])]
    lines = ["|".join(map(" ".join, zip_longest(*row, fillvalue=""))) for row in rows if row]
    rule = "|".join("-" * (grid[0].partition("\n")[0].count("+") - 1))
    header = lines.pop(0) if lines and "+=" in grid[0].replace(":", "") else rule.replace("-", " ")
    return "".join(f"|{line}|\n" for line in (header, rule, *lines))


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
def _parser(indents_code: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    parser.disable([] if indents_code else "code").use(front_matter_plugin).use(footnote_plugin)
    parser.use(tasklists_plugin).use(admon_plugin).use(colon_fence_plugin).use(myst_role_plugin)
    for kind, rule in {"fence": _fence, "colon_fence": _fence, "myst_role": _role}.items():
        parser.add_render_rule(kind, rule)
    return parser
