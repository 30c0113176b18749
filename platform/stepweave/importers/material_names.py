"""A material's name without its amount, by rules for English, Japanese and Chinese."""

import re
import unicodedata

from stepweave.corpus.languages import language_code
from stepweave.importers.plain_text import CJK

# Steps refer to marked materials together, as in "●を混ぜる" or "mix (A)".
_MARK = re.compile(
    r"(?:[●○◯〇◎◆◇■□▲△▼▽★☆♥♡♪※*＊]+|[(（\[【〈<][A-ZＡ-Ｚ][)）\]】〉>]"
    rf"|[A-EＡ-Ｅ](?=\s+[{CJK}]))\s*"
)
_REMARK = re.compile(r"\s*[(（\[【][^()（）\[\]【】]*[)）\]】]")
_NUMBER = r"(?:\d+(?:[.,/⁄]\d+)?|[¼-¾⅐-⅞])"

_UNITS = (
    r"(?:(?:table|tea|dessert)?spoon(?:ful)?|tbsp|tbs|tbl|tsp|cup|c|t|(?:fluid |fl\.? ?)?(?:ounce|oz)"
    r"|pound|lb|(?:kilo|milli)?gram(?:me)?|k?g|mg|[mcd]?l|cc|(?:milli)?lit(?:er|re)|pint|pt|quart|qt|gallon"
    r"|can|tin|jar|bottle|package|packet|pack|pkg|bag|container|carton|envelope|stick|slice|piece|pc|clove"
    r"|head|sprig|stalk|sheet|strip|cube|drop|handful|knob|set|pair|roll|scoop|dozen"
    r"|(?:pinch|dash|bunch|box|splash)e?)s?\b\.?"
)
_SIZE = r"(?:(?:extra[- ])?(?:large|medium|small|big|heap(?:ed|ing)|level|scant|generous)(?:[- ]sized?)? )?"
_COUNT = (
    rf"(?:{_NUMBER}(?:(?:\s*(?:[-–~]|to|or)\s*|\s+|(?=[¼-¾⅐-⅞])){_NUMBER}){{0,3}}\+?"
    r"|(?:half an?|an?|one|two|three|four|five|six|some|half)(?: few| couple| little)?(?= (?!and |spice)))"
)
# A number before a length or another number is part of the name: "9 V battery", "8 x 90mm sheet".
_BARE = rf"(?= )(?! (?:[mc]m|inch(?:es)?|v|volt|awg|ohm|pin)\b| [x×] \d| (?!clove){_UNITS}$)"
_AMOUNT = rf"(?:{_COUNT} ?[x×] |\d+ (?=\d+-))?{_COUNT}[\s-]*{_SIZE}{_UNITS}(?= )"
_LEADING = re.compile(
    rf"(?:about |approx\.? |~)?(?:{_AMOUNT}|\d+(?:[x×]| [x×](?= \D))|{_COUNT}{_BARE}|{_UNITS}(?= of ))"
    rf" (?:{_UNITS} )?(?:of )?{_SIZE}",
    re.IGNORECASE,
)
_TRAILING = re.compile(
    r"(?:,? (?:or )?(?:to taste|as needed|as required|if desired|optional|for (?:garnish|\w+ing))\b.*"
    rf"|[ :,–-]+{_COUNT}\s*{_UNITS}|(?: [x×]|:) ?\d+| [-–] .*)$",
    re.IGNORECASE,
)
# A comma starts a remark, unless what stands before it only describes: "boneless, skinless chicken".
_DESCRIBES = re.compile(
    r"(?:less|-free|-fat|sodium|[a-z]{3}ed|\bfresh|\bripe|\bcold|\blean|\blarge)$", re.IGNORECASE
)
_SEEDS = re.compile(r"(?:seed|weed)$", re.IGNORECASE)

_CJK_NUMBER = rf"(?:{_NUMBER}|[一二两三四五六七八九十半几数]+)"
_CJK_UNITS = (
    "個分?|コ|こ|ケ|ヶ|つ|本分?|枚|片|かけ|束|袋|缶|丁|玉|株|房|合|切れ?|尾|匹|杯|粒|滴|組|パック|カップ|セット|グラム|つまみ|人分"
    "|[个根瓣块只颗条张把勺匙碗斤两克包盒段撮棵朵]|[大小汤茶][勺匙]|毫升|千克|升|(?i:k?g|m?l|cc)|㏄|ｇ|ｍｌ|ｃｃ"
)
_CJK_AMOUNT = (
    rf"(?:各|約|约|大约)?(?:(?:大さじ|小さじ|大匙|小匙|カップ)\s*{_CJK_NUMBER}|(?<![\dA-Za-z.])[大小]{_NUMBER}"
    rf"|(?<![\d.]){_CJK_NUMBER}(?:\s*[~〜～と-]\s*{_CJK_NUMBER})?\s*(?:{_CJK_UNITS})"
    r"|少々|少量|適量|適宜|お好み|好みで|ひとつまみ|ひとかけ|半分|适量|少许|若干)"
)
_CJK_LEADING = re.compile(
    rf"(?=[\d适少約约大小]|[一两半](?:[个勺匙块根]|小勺|大勺)){_CJK_AMOUNT}[\s的の]*(?=\D)"
)
_CJK_TRAILING = re.compile(rf"(?<=[^\s\d])[\s:：…・,，]*(?:{_CJK_AMOUNT}.*|(?<=[\s:：…]){_NUMBER}|×\s*\d+)$")
_IS_CJK = re.compile(f"[{CJK}]")
_LONGEST = 200  # characters; what is longer is prose


def plain_name(material: str, language: str | None) -> str:
    """Other languages are left as they are, since half an amount would be worse than a whole one."""
    if language_code(language or "en") not in ("en", "ja", "zh") or len(material) > _LONGEST:
        return material
    text = unicodedata.normalize("NFC", " ".join(material.split()))
    mark = found[0] if (found := _MARK.match(text)) else ""
    name = text.removeprefix(mark)
    while _REMARK.search(name):
        name = _REMARK.sub("", name)
    name = name.strip()
    is_cjk = _IS_CJK.search(name) is not None
    name = (_without_cjk_amount if is_cjk else _without_english_amount)(name).strip(" ,:;-").removesuffix(".")
    return mark + name if any(map(str.isalpha, name)) else material


def _without_cjk_amount(name: str) -> str:
    if (leading := _CJK_LEADING.match(name)) and not _CJK_TRAILING.fullmatch(name, 1):
        name = name[leading.end() :]
    return _CJK_TRAILING.sub("", name)


def _without_english_amount(name: str) -> str:
    if leading := _LEADING.match(name):
        name = name[leading.end() :]
    first, *others = _TRAILING.sub("", name).split(", ")
    while others and _DESCRIBES.search(first) and not _SEEDS.search(first):
        first += f", {others.pop(0)}"
    return first
