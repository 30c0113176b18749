"""Wording that shows how a step stands to earlier ones, in lower-case English, Japanese and Chinese."""

import re


def _cue(english: str, unspaced: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{english})\b|{unspaced}")


_FIRST = r"^(?:\d+\. )?(?:\w+ly |first,? |next,? )?"
_SOME_WORDS = r"(?:[\w./,-]+ ){0,5}"
_VESSEL = "(?:bowl|saucepan|pan|skillet|pot|wok|blender|processor|boiler|microwave|cup|dish|oven|cooker)"
_TIN = "(?:pan|dish|sheet|tin|casserole|tray|mou?ld|plate|cup)(?:e?s)?"

# Equipment is made ready by the first pattern, and then waits for a step with the second.
OVEN = (
    _cue(rf"{_FIRST}(?:pre-?heat|heat (?:the |an |your )?(?:oven|grill|broiler))", "予熱|预热"),
    _cue(
        r"bakes?|roast (?:in|for|at)|broil|preheated|(?:in|into|to|on|under) (?:the )?(?:oven|broiler|grill)"
        rf"|{_FIRST}grill|grill grate",
        "焼|オーブンで|オーブンに|烤",
    ),
)
TIN = (
    _cue(
        rf"(?:{_FIRST}|\. (?:\w+ly )?)(?:grease|butter|line|spray|oil) (?:[\w./,-]+ ){{0,12}}{_TIN}",
        "型に.{0,20}[塗敷]|(?:烤盘|模具).{0,10}[铺刷抹].{0,10}[纸油]",
    ),
    _cue(rf"prepared|greased|(?:in|into|on|onto|to) {_SOME_WORDS}{_TIN}", "型|天板|烤盘|模具"),
)

# The step turns to other work, whatever it names.
TURNS_AWAY = _cue(
    rf"meanwhile|in the meantime|(?:another|separate|second) {_SOME_WORDS}{_VESSEL}"
    r"|^(?:for|to make|to prepare) (?:the )?\w+(?=[,:])",
    "その間|別の(?:鍋|ボウル|ボール|フライパン|容器)|另起|另取|与此同时",
)

# The step is of a kind that can start from materials alone.
CAN_START = _cue(
    rf"^in (?:an?|the same|large|medium|small) {_SOME_WORDS}{_VESSEL}|{_FIRST}(?:"
    r"combine|melt|heat|warm|stir together|mix|whisk|beat|sift|cream|dissolve|measure|prepare|unroll|"
    r"chop|slice|dice|mince|cut|peel|grate|wash|rinse|soak|boil|fry|roast|toast|bring water|"
    rf"(?:place|put|bring) (?:.{{0,80}} in(?:to)? )?an? {_SOME_WORDS}{_VESSEL})(?! in\b)",
    "切(?:る|って|り(?![離取込欠替]))|刻[むみん]|皮を|洗[ういっ]|ゆで|茹|熱[しす]|合わせておく|(?:鍋|ボウル|ボール|フライパン)に|"
    "切[成片丝块段条末碎]|剁|去皮|洗净|浸泡|焯|打散|备用|起锅|热锅|碗[中里]",
)

# The step puts something into the work at hand, which it need not name.
GOES_ON = _cue(
    rf"{_FIRST}(?:add|return|(?:stir|mix|beat|fold|pour|blend|whisk) in)|(?:and|then) (?:add|stir in(?=\W*$))"
    rf"|(?:in|into|to) (?:the )?{_VESSEL}",
    "加え|そこ[にへ]|さらに|これ[をに]|それ[をに]|再加|再放|继续|加入|倒入|放入|下入",
)

# The step's product waits until it is asked for.
SETS_ASIDE = _cue("aside|keep warm|for later", "取り出|[てで]お[くき]|备用|盛出|捞出")

# The step takes work that was left waiting, and need not say from which materials.
GATHERS = _cue(
    r"mixture|batter|dough|dressing|filling|crust|(?:into|to|with) (?:the )?dry ingredients|"
    r"(?:stir|fold|pour|spoon|spread|drizzle|sprinkle|add)\b[^.;]{0,80} (?:into|over|to)"
    r"(?! (?:a|an|medium|low|high|taste))",
    "生地|タレを|たれを|かけ[るて]|戻し入れ|面糊|面团|调味料|料汁|淋|浇",
)

# "from step 2", "②を" and "1に2を加える" once NFKC has made their digits plain, "步骤 2"
STEP_NUMBER = re.compile(
    r"(?:(?:from|in) step |步骤 ?|手順|工程)(\d{1,3})"
    r"|(?:^|(?<=[、。をにとはで(\[【]))(\d\d?)[)\]】]?[をにとのへ]"
)

# "Combine the remaining ingredients" takes the materials that no step names.
ALL_MATERIALS = _cue("ingredients|all (?:the )?(?:parts|components)", "材料|食材|調味料|调料")
