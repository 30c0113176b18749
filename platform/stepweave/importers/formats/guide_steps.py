"""Which blocks of a guide make up each step, and which photo belongs to it."""

import re
from dataclasses import dataclass, field
from itertools import dropwhile
from urllib.parse import unquote

from stepweave.importers.formats.headings import Role, instruction_in, instruction_of
from stepweave.importers.formats.outline import Block, Section

_COVER = re.compile(r"(?:all |the )*(?:cover|overview|hero|banner|finished|result|parts|teaser)(?: photo)?")
_STOP_WORDS = {"the", "and", "step", "jpg", "png"}
LONGEST_TITLE = 8  # words


@dataclass
class _Step:
    texts: list[str] = field(default_factory=list)
    photo: str | None = None
    is_numbered: bool = False

    @property
    def is_marked(self) -> bool:
        """Its author set it apart as a step."""
        return bool(self.texts) and (self.is_numbered or self.photo is not None)


def steps_by_section(
    parts: list[tuple[Section, Role | None]], title: Section | None, by_paragraph: bool
) -> dict[int, list[_Step]]:
    """From the first section with a marked step to the last."""
    body = {index: part for index, part in enumerate(parts) if part[1] not in ("materials", "aside")}
    usual = sum(_photo_position(section.blocks) for section, _ in body.values())
    found = {
        index: _steps(section, role, (_photo_position(section.blocks) or usual) > 0, by_paragraph)
        for index, (section, role) in body.items()
    }
    marked = [index for index, steps in found.items() if any(step.is_marked for step in steps)]
    # One photo with its text, under the title or above the materials, shows the result and is no step.
    opening = next((index for index, part in enumerate(parts) if part[1] == "materials"), 0)
    if sum(len(found[index]) * (1 if index > opening else -1) for index in marked) <= 0:  # a late list
        opening = 0
    opening = max(opening, title is not None)
    while len(marked) > 1 and marked[0] <= opening:
        first, later = found[marked[0]], [step for index in marked[1:] for step in found[index]]
        if not ((len(first) == 1 and not first[0].is_numbered) or _is_summary(first, later)):
            break
        del marked[0]
    return {index: steps for index, steps in found.items() if marked and marked[0] <= index <= marked[-1]}


def _is_summary(first: list[_Step], later: list[_Step]) -> bool:
    """A few short lines with no photo, before at least as many steps that have one."""
    is_short = all(not step.photo and len(step.texts[-1].split()) <= LONGEST_TITLE for step in first)
    return is_short and sum(step.photo is not None for step in later) >= max(2, len(first))


def _photo_position(blocks: list[Block]) -> int:
    """1 where photos stand above their text, -1 where below, and 0 where the section does not show it."""
    kinds = [block.kind for block in blocks if block.kind != "row"]
    if kinds[:1] == ["photo"] and kinds.count("photo") > 1 and kinds[1] != "photo":
        signs = _signs_of_a_cover(blocks)
        if signs > 0 or (signs < -1 and kinds[-1] == "photo"):
            return -1 if signs > 0 else 1
    return (kinds[0] == "photo") - (kinds[-1] == "photo") if kinds else 0


def _signs_of_a_cover(blocks: list[Block]) -> int:
    """Above 0 if the opening photo seems to belong to no step, and the others to the text before them."""
    photos = [block for block in blocks if block.kind == "photo"]
    if not photos[0].in_item and any(photo.in_item for photo in photos):
        return 1
    names = [file_name(photo.text) for photo in photos]
    shapes = [re.sub(r"\d+", "0", name) for name in names]
    signs = 2 * _is_named_a_cover(photos[0])
    signs += len(shapes) > 2 and len(set(shapes[1:])) == 1 and shapes[0] != shapes[1] and "0" not in shapes[0]
    texts, number = [], 0
    for block in blocks:  # A photo's name may share a word or a number with its text.
        number += block.kind == "numbered"
        texts.append(set() if block.kind == "photo" else words_of(f"{block.text} {number or ''}"))
    for at, block in enumerate(blocks):
        if block.kind == "photo":
            own = words_of(re.sub(r"0*(\d+)", r" \1 ", f"{block.alt} {file_name(block.text)}"))
            before, after = texts[max(0, at - 1) : at], texts[at + 1 : at + 2]
            signs += any(own & each for each in before) - any(own & each for each in after)
    return signs


def _is_named_a_cover(photo: Block) -> bool:
    stem = re.sub("[-_]", " ", file_name(photo.text).rpartition(".")[0])
    return any(_COVER.fullmatch(each.lower()) for each in (stem, photo.alt))


def is_ambiguous(blocks: list[Block]) -> bool:
    kinds = [block.kind for block in blocks]
    starts_with_one = kinds[:1] == ["photo"] and "photo" in dropwhile("photo".__eq__, kinds)
    return starts_with_one and not _signs_of_a_cover(blocks)


def _steps(section: Section, role: Role | None, photo_first: bool, by_paragraph: bool) -> list[_Step]:
    blocks = [block for block in section.blocks if block.kind != "row"]
    kinds = {block.kind for block in blocks}
    if role == "step":
        texts = [block.text for block in blocks if block.kind != "photo"]
        texts = _led_by(instruction_in(section.heading), texts) or [section.heading] * bool(blocks)
        return [_Step(texts, next((block.text for block in blocks if block.kind == "photo"), None), True)]
    first = next((block.text for block in blocks if block.kind != "photo"), "")
    instruction = (
        instruction_of(section.heading, first) if section.level > 1 else instruction_in(section.heading)
    )
    if kinds == {"photo"} and section.level > 1 and instruction:
        return [_Step([instruction], blocks[0].text)]
    below = [block.kind for block in dropwhile(_is_photo, blocks)]
    heads_a_list = "photo" not in below and below.count("numbered") > 1
    if (not photo_first and "photo" in below) or (
        heads_a_list and (section.level < 2 or _is_named_a_cover(blocks[0]))
    ):
        blocks = list(dropwhile(_is_photo, blocks))  # a cover
    counted = "numbered"
    if role == "method" and counted not in kinds:  # Under "Method", bullets or paragraphs stand for numbers.
        counted = "text" if by_paragraph else "bullet"
    steps = [_Step()]
    was_in_item = False
    for block in blocks:
        step = steps[-1]
        if block.kind == "photo":
            if photo_first and step.is_marked and not block.in_item:
                steps.append(step := _Step())
            follows_cover = section.level < 2 and photo_first and len(steps) == 1 and not step.texts
            step.photo = block.text if follows_cover else step.photo or block.text
            continue
        is_done = step.photo is not None and not photo_first and not (block.in_item and step.is_numbered)
        is_done |= was_in_item and step.is_numbered and not block.in_item and step.photo is not None
        if step.texts and (is_done or (block.kind == counted and (step.is_numbered or not step.photo))):
            steps.append(step := _Step())
        step.texts.append(block.text)
        step.is_numbered |= block.kind == counted
        was_in_item = block.in_item
    steps = _without_loose_text(steps)
    if section.level < 2 < len(steps) and [step.is_numbered for step in steps].count(False) == 1:
        steps = steps if steps[0].is_numbered else steps[1:]  # an introduction with the cover
    # Above a numbered list, a heading names the whole list.
    if steps[0].texts and (len(steps) == 1 or (section.level > 1 and not steps[0].is_numbered)):
        steps[0].texts = _led_by(instruction, steps[0].texts)
    return steps


def _is_photo(block: Block) -> bool:
    return block.kind == "photo" and not block.in_item


def _led_by(instruction: str, texts: list[str]) -> list[str]:
    is_repeated = bool(texts) and texts[0].casefold().startswith(instruction.casefold())
    return [instruction, *texts] if instruction and not is_repeated else texts


def _without_loose_text(steps: list[_Step]) -> list[_Step]:
    """Text with no photo and no number joins the step before it or, if it leads a list in, is left out."""
    kept: list[_Step] = []
    for step in steps:
        if step.is_marked:
            kept.append(step)
        elif kept:
            kept[-1].texts += step.texts
    return kept or steps


def file_name(link: str) -> str:
    return unquote(re.split("[?#]", link)[0]).rpartition("/")[2]


def words_of(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{2,}|(?<![^\W_])\d+", text.lower())) - _STOP_WORDS
