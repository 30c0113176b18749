"""From Markdown as site generators, note apps and people write it, to HTML."""

import re
from collections.abc import Sequence
from contextlib import suppress
from html import escape
from typing import Any

import yaml
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.colon_fence import colon_fence_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin
from mdit_py_plugins.myst_blocks import myst_block_plugin
from mdit_py_plugins.myst_role import myst_role_plugin
from mdit_py_plugins.tasklists import tasklists_plugin

from stepweave.corpus import limits
from stepweave.corpus.importers.draft import Unreadable
from stepweave.corpus.importers.folder import PHOTO_SUFFIXES

_SUFFIX = rf"(?i:{'|'.join(map(re.escape, sorted(PHOTO_SUFFIXES)))})"
_PHOTO_FILE = rf"[^\n()<>\[\]|\"]{{1,300}}{_SUFFIX}"
# In quotes it may have spaces.
PHOTO_PATH = re.compile(
    rf"""(?<=["'])[^\n"'<>{{}}]{{1,300}}{_SUFFIX}(?=["'?#])|(?<![^\s"'(<\[=:|,}}])(?:\w+://)?[^\s"'()<>\[\]{{}}=|,:]{{1,300}}{_SUFFIX}\b"""
)
# Inline code, or a tag of JSX, Liquid, Jinja or Hugo.
_TAG = re.compile(
    r"(?P<code>(?<!`)`[^`\n]{1,500}`(?!`))|(?P<jsx></?[A-Z]\w*(?:\s(?:=>|[^<>]){0,2000})?/?>|<img\s[^<>]{0,2000}=\{[^<>]{0,2000}>)"
    r"|\{%(?:(?!\{%).){0,2000}?%\}|\{\{(?:(?!\{\{).){0,2000}?\}\}|\{/\*.{0,2000}?\*/\}",
    re.DOTALL,
)
_IMPORT = re.compile(r"""^import (.{1,200}) from ['"](.{1,300})['"];? *$""", re.MULTILINE)
_REWRITES = {
    r"(?<![!\])])\[([^\[\]\n]{1,200})\]\{[^{}\n]{0,300}\}": r"\1",  # a span with attributes
    r"(?<=[\])])\{[^{}\n]{0,300}\}|^\{:[^\n{}]*\}\n|\{[:#.][^\n{}]*\}|\[\^\w+\](?!:)": "",
    r"^(#+ [^{\n]*)\{[^{}\n]*\} *$": r"\1",
    r"(?<=^> )(?:\[!\w+\]|\*\*(?:Note|Warning|Tip|Important|Caution):?\*\*:?$)": "",
    rf"!\[\[({_PHOTO_FILE})(?:\|[^\n\]]{{0,100}})?\]\]": r"![](<\1>)",  # Obsidian
    r"(?<!!)\[\[(?:[^\[\]\n|]{0,200}\|)?([^\[\]\n]{1,200})\]\]": r"\1",  # a wiki's link
    rf"\]\(({_PHOTO_FILE})(?: =\d*x\d*)?\)": r"](<\1>)",  # The name may have spaces, and a size may follow.
    r"^[・•] ?": "- ",
    r"^(?:[①-⑳](?![とをにのはがも、])|\d{1,2}[．、](?!\d)) ?": "1. ",  # "①と②を" refers to earlier steps.
    r"^(!\[.*\))\n(?=\d+[.)] )": r"\1\n\n",  # Else only a 1 could start a list there.
}
_DIRECTIVE = re.compile(r"\{([\w:-]+)\}\s*(.*)")
_OPTIONS = re.compile(r"\A---\n.*?\n---\n|^ *:[\w-]+:[^\n]*\n", re.DOTALL | re.MULTILINE)
_NO_PROSE = re.compile("code|include|math|toctree|contents|raw|mermaid|video|youtube|csv|eval-rst")


def to_html(text: str) -> tuple[dict[str, Any], str, list[str]]:
    """The front matter, the page, and the tags that were left out of it."""
    imported, dropped = dict(_IMPORT.findall(text)), list[str]()

    def without_tag(tag: re.Match[str]) -> str:
        if tag["code"] or re.fullmatch(r"<\w+>", tag[0]):
            return tag[0]
        filled = re.sub(r"=\{(\w+)\}", lambda name: f'="{imported.get(name[1], "")}"', tag[0])
        paths = [path.removeprefix("@site") for path in PHOTO_PATH.findall(filled)]
        if not tag["jsx"] and tag.string.endswith(("](", "]( ", '="', "='", "]: "), 0, tag.start()):
            return "".join(paths[:1])  # It stands for an address, or for the start of one.
        if not paths and "=" in tag[0]:
            dropped.append(tag[0])
        return "".join(f"![](<{path}>)" for path in dict.fromkeys(paths))

    text = _TAG.sub(without_tag, _IMPORT.sub("", text)).lstrip("\n")
    for pattern, replacement in _REWRITES.items():
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    tokens, front = _MARKDOWN.parse(text, environment := dict[str, Any]()), None
    if tokens and tokens[0].type == "front_matter":
        with suppress(yaml.YAMLError, RecursionError):
            front = yaml.load(tokens[0].content, yaml.BaseLoader)  # All values stay text.
    page = _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, environment)
    return front if isinstance(front, dict) else {}, page, dropped


def _fence(_: Any, tokens: Sequence[Token], at: int, __: Any, environment: dict[str, Any]) -> str:
    """Code is no part of a step. A directive or a call-out is a photo, or holds more Markdown."""
    token, directive = tokens[at], _DIRECTIVE.match(tokens[at].info.strip())
    name, argument = directive.groups() if directive else ("code" * (token.type == "fence"), "")
    if name in ("figure", "image") or name == "eval-rst":
        paths = [argument.strip()] if argument else PHOTO_PATH.findall(token.content)
        return "".join(f'<p><img src="{escape(path)}"></p>' for path in paths)
    if _NO_PROSE.search(name):
        return ""
    if (depth := environment.get("depth", 0)) >= limits.NESTING:
        raise Unreadable(f"its directives are nested more than {limits.NESTING} deep. Close each one.")
    said = argument if name in ("note", "tip", "hint", "warning", "caution", "important") else ""
    inner = {"depth": depth + 1, "references": environment.get("references", {})}
    return str(_MARKDOWN.render(f"{said}\n{_OPTIONS.sub('', token.content)}", inner))


def _role(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    return escape(re.sub(r"\s*<[^<>]*>$", "", tokens[at].content))


_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
for _plugin in (
    *(front_matter_plugin, footnote_plugin, tasklists_plugin, admon_plugin),
    *(colon_fence_plugin, myst_block_plugin, myst_role_plugin),
):
    _MARKDOWN.use(_plugin)
for _kind, _rule in {"fence": _fence, "colon_fence": _fence, "myst_role": _role}.items():
    _MARKDOWN.add_render_rule(_kind, _rule)
