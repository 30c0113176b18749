"""A chat model's answer, without the reasoning, echoed prompt and special tokens that stand around it."""

import logging
import re
from collections.abc import Sequence

from stepweave.corpus.problems import quote
from stepweave.errors import InputError

log = logging.getLogger(__name__)

COLOUR = re.compile(r"\x1b\[[\d;]*m")  # as a terminal's output brings them
_THOUGHT = "(?i:think|thinking|thought|reason|reasoning|seed:think)"
REASONING_START = re.compile(rf"<{_THOUGHT}>|\[THINK]|◁think▷|<\|channel>|\AHere is my thought process:")
REASONING_END = re.compile(
    rf"</{_THOUGHT}>|\[/THINK]|◁/think▷|<channel\|>|\.\.\.done thinking\.|\Aanalysis(?s:.*?)assistantfinal"
    r"|\AHere is my thought process:(?s:.*?)Here is my response:"
)
_TOKEN = (
    r"<[|｜][^<>\s]{1,50}[|｜]>|<\w{1,20}\|>|\[\|\w{1,20}\|]|</?(?:s|answer|start|end)>|\[/?INST]"
    r"|(?i:<(?:(?:\w{1,20}:)?[bes]os|pad|(?:start|end)_of_\w{1,20})>)|\[(?:CLS|SEP|PAD|[BES]OS|end of text)]"
    r"|\b(?:start|end)seq\b"
)
# Decoding may drop a template's tokens, and leave only the role's name on a line.
_ASKS = re.compile(
    rf"(?:\s|{_TOKEN})*(?:(?:### )?(?:user|human|system|instruction)(?::|\n|<)|(?<=INST])|(?<=user[|｜]>))",
    re.I,
)
_ANSWERS = re.compile(
    r"<\|channel\|>final<\|message\|>|\[/INST]|<[|｜][Aa]ssistant[|｜]>|<start_of_turn>model|### Response:"
    r"|(?<![^\n>])(?:assistant(?=\n|<\|(?:end_header_id|im_sep))|(?:### )?[Aa]ssistant:)|\bASSISTANT:"
)
# Any other wrapper shows as a fence, or as an opening tag that is closed later, has a number or is a photo's.
_UNKNOWN = r"\A\s*(?:```|<image>|<\w{1,30}\d>|<(?!code|span|strong)(\w{4,30})>(?=(?s:.*)</\1>))"
_RUNS_ON = r"(?<=[.!?])assistant\n"  # past an end token that decoding dropped
_LEFT = re.compile("|".join([_UNKNOWN, _RUNS_ON, _TOKEN, REASONING_START.pattern, _ANSWERS.pattern]))
_QUESTION = re.compile(r"\s*(?:Question|Q):.*?\s(?:(?:Short )?[Aa]nswer|A):", re.DOTALL)  # BLIP-2's prompt
_BARE_ROLE = re.compile(r"\nmodel\n|(?<=[^\s>])assistant\n")  # as Gemma and Llama leave it
_UNDECODED = {
    "JSON or a Python value": re.compile(r"""\A(?:[\[{(]\s*+){1,3}["']|\A\w{1,30}(?:=["']|\(\w{1,30}=)"""),
    "an escaped line break": re.compile(r"\\n"),
    "subwords": re.compile(r"@@ |[▁Ġ]\w| ##\w"),
}
_HABITS = {
    "numbers its steps": re.compile(r"\A[*#\s]{0,4}(?:(?i:step) )?1[.):][*\s]"),
    "opens with a preamble": re.compile(
        r"\A(?:(?:Sure|Certainly|Of course|Okay)[,.!]|Here(?: is| are|['’]s) .{0,200}:)"
    ),
    "has Markdown": re.compile(r"\*\*\w|^#{1,6} \w", re.MULTILINE),
}
# What tools write in place of an answer that they did not get.
_FAILURE = re.compile(
    r"\W{0,2}(?:(?:API.)?ERROR\b|Error(?: code)?: .{0,60}(?i:\b[45]\d\d\b|connection|timed out|rate limit)"
    r"|[\w.]{1,60}(?:Error|Exception)[:(]|Traceback \(most|Failed to (?:obtain|get|generate) "
    r"|(?:[Ee]rror|nan|None|null)\Z)"
)


def answer_in(text: str, place: str, prompt: str = "") -> str:
    """A text without a wrapper is returned as it is."""
    text = COLOUR.sub("", text)
    answer = text.removeprefix(prompt) if text.strip() != prompt.strip() else text
    if asked := _QUESTION.match(answer):
        answer = answer[asked.end() :].strip()
    if not (_LEFT.search(answer) or REASONING_END.search(answer) or _BARE_ROLE.search(answer)):
        return answer
    if (asks := _ASKS.match(answer)) and re.search("user|system", asks[0]):
        answer = _BARE_ROLE.sub("\nassistant\n", answer)
    before, *turns = _ANSWERS.split(answer)
    # With more turns, either the prompt had examples or the model went on talking to itself.
    if len(turns) == 1 and (asks or before.startswith("<|") or not re.sub(_TOKEN, "", before).strip()):
        answer = turns[0]
    answer = REASONING_END.split(answer)[-1]
    pieces = [piece for piece in re.split(_TOKEN, answer) if piece.strip()]
    answer = answer if pieces[1:] else "".join(pieces)
    if left := _LEFT.search(answer):
        raise InputError(
            f"{place}: the answer cannot be told from the chat around it, at {quote(left[0].strip())}. Keep "
            "the answer alone, or an empty text if the model was cut off before it."
        )
    return text if answer == text else answer.strip()


def check_form(source: object, texts: Sequence[str], references: Sequence[str]) -> None:
    """What many texts have, and hardly any reference, comes from how they were asked for or saved."""

    def is_foreign(form: re.Pattern[str]) -> bool:
        share, expected = (
            sum(map(bool, map(form.search, side))) / max(len(side), 1) for side in (texts, references)
        )
        return share > 0.2 and expected < 0.02

    for name, form in _UNDECODED.items():
        if is_foreign(form):
            raise InputError(
                f"{source}: unlike the references, texts such as {quote(next(filter(form.search, texts)))} "
                f"hold {name}, which would be scored as words. Give plain texts, with a step on each line."
            )
    if (failed := list(filter(_FAILURE.match, texts))) and not any(map(_FAILURE.match, references)):
        raise InputError(
            f"{source}: {len(failed):,} of its {len(texts):,} texts tell of a failed request, such as "
            f"{quote(failed[0])}. Ask for them again, or give an empty text for each, which scores 0."
        )
    for habit, form in _HABITS.items():
        if is_foreign(form):
            log.warning("%s %s, unlike the references. That is scored as part of the texts.", source, habit)
