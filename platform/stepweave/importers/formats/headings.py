"""What a guide's heading says of the section below it, in English, Japanese and Chinese."""

import re
import unicodedata
from typing import Literal

Role = Literal["materials", "aside", "method", "step"]

_NUMBERING = re.compile(r"^[\W\d_]+|[\W_]+$")
_STEP = (
    r"(?:(?:step|schritt|étape|paso|passo|stap|ステップ|手順|工程|步骤)\s*\d+"
    r"|step (?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)\b)"
)
_ONE_STEP = re.compile(rf"\W*{_STEP}|\W*第\s*[\d一二三四五六七八九十]+\s*步")
_STEP_NUMBER = re.compile(
    rf"\W*(?:{_STEP}(?:\.\d+|[a-z]\b| of \d+|/\d+)*"
    r"|第\s*[\d一二三四五六七八九十]+\s*步|\d{1,3}[.)．、](?!\d)"
    r"|\d{1,2}(?:\.\d{1,2})+\.?(?= (?-i:[A-Z][a-z])))[\s.:：．、)）】–—-]*",
    re.IGNORECASE,
)
_ACTION = re.compile(
    r"[\W\d_]*(?:add|assemble|attach|blend|chop|clean|combine|connect|cook|cut|fit|glue|insert|install|measure"
    r"|mix|mount|paint|place|prep|prepare|print|remove|sand|sift|solder|stir|test|wash|weigh|whisk) "
    # Any other first word before an article is a verb too, unless it is one of these.
    r"|[\W\d_]*(?!(?:about|after|all|and|are|at|before|for|from|if|in|inside|is|of|on|to|when|with|"
    r"then|\w+ing) )"
    r"[a-z]+ (?:the|an?|your|all|both|each|it|them|two|three|four)\b",
    re.IGNORECASE,
)
_THINGS = r"(?:materials?|ingredients?|parts?|tools?|supplies|equipment|components)"
_ROLES: dict[Role, re.Pattern[str]] = {
    # "Case parts" lists parts, and "Solder the parts" and "Printing parts" do not.
    "materials": re.compile(
        rf"(?!\w+ing parts|.*\b(?:the|your|all)\b)(?:\S+ ){{0,3}}{_THINGS}(?: (?:list|needed|required|used))?"
        r"|ingredients for .*|bom|requirements|shopping list"
        r"|(?:what|things) you(?:.ll| will)? need|you(?:.ll| will) need"
        r"|.*(?:材料|部品|同梱品|内容物|工具|道具|原料|食材|配料|调料|用料|(?:用意する|必要な)(?:もの|物))"
        r"(?:一覧|リスト|表|の?確認|清单)?"
    ),
    "aside": re.compile(
        r"(?:table of )?contents|introduction|overview|about|licen[cs]e|credits|references?|links|see also"
        r"|footnotes|notes|faq|troubleshooting|changelog|contributing|acknowledge?ments|nutrition.*"
        r"|tips|variations|storage|コツ(?:・ポイント)?|小贴士"
        r"|(?:warnings and )?disclaimers?|目次|はじめに|概要|参考.{0,4}|ライセンス|目录|简介|计算|附加内容"
    ),
    "method": re.compile(
        r"(?:assembly |build )?(?:instructions|steps)|method|directions|procedure|preparation"
        r"|作り方|手順|操作|做法|(?:制作|操作)?步骤"
    ),
}


def is_command(heading: str) -> bool:
    """As "Mix dry ingredients" is."""
    return _ACTION.match(heading[:200]) is not None


def role_of(heading: str) -> Role | None:
    words = unicodedata.normalize("NFKC", heading[:200]).lower()
    if _ONE_STEP.match(words):
        return "step"
    words = _NUMBERING.sub("", re.sub(r"\(.*\)", "", words)).strip()
    return next((role for role, pattern in _ROLES.items() if pattern.fullmatch(words)), None)


def instruction_in(heading: str) -> str:
    """What follows the number in "Step 1: Sand the plank" or "1. Sand the plank"."""
    return heading[found.end() :] if (found := _STEP_NUMBER.match(heading)) else ""


def instruction_of(heading: str, text: str) -> str:
    """The words of a heading that belong to the step below it, which starts with `text`.

    A topic such as "Sanding" has none. Nor has "Sand the plank", if the text gives an instruction itself.
    """
    is_instruction = is_command(heading) and not (is_command(text) and not re.match(r"\w+ your ", text))
    return instruction_in(heading) or (heading if is_instruction or heading.endswith((".", "。")) else "")
