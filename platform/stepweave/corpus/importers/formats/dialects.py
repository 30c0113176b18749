"""From Markdown as site generators, note apps and people write it, to CommonMark."""

import re

from stepweave.corpus.importers.folder import PHOTO_SUFFIXES

_PHOTO_FILE = rf"[^\n()<>\[\]|\"]{{1,300}}(?i:{'|'.join(map(re.escape, sorted(PHOTO_SUFFIXES)))})"
_CALL_OUT = re.compile(r"^( *)(?:!!!|\?\?\?\+?) .*\n((?:\1    .*\n| *\n)*)", re.MULTILINE)
_REWRITES = {
    # Templates, attributes, footnotes, fences and labels of call-outs
    r"\{%[^\n%]*%\}|\{\{[^\n{}]*\}\}|^\{:[^\n{}]*\}\n|\{[:#.][^\n{}]*\}|^\[\^\w+\]:.*|\[\^\w+\]|^:::.*"
    r"|(?<=^> )(?:\[!\w+\]|\*\*(?:Note|Warning|Tip|Important|Caution):?\*\*:?$)": "",
    r"(?<=[-*+.] )\[[ xX]\] ": "",  # a box to tick
    rf"!\[\[({_PHOTO_FILE})(?:\|[^\n\]]{{0,100}})?\]\]": r"![](<\1>)",  # Obsidian
    rf"\]\(({_PHOTO_FILE})\)": r"](<\1>)",  # The name may have spaces.
    r"^[・•] ?": "- ",
    r"^(?:[①-⑳](?![とをにのはがも、])|\d{1,2}[．、](?!\d)) ?": "1. ",  # "①と②を" refers to earlier steps.
    r"^(!\[.*\))\n(?=\d+[.)] )": r"\1\n\n",  # Else only a 1 could start a list there.
}


def common_mark(text: str) -> str:
    text = _CALL_OUT.sub(lambda found: "\n" + re.sub("(?m)^    ", "", found[2]), text + "\n")
    for pattern, replacement in _REWRITES.items():
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return text
