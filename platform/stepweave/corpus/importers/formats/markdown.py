"""A Markdown guide: one procedure, whose steps are told apart by its numbers and its photos."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import dropwhile, zip_longest
from pathlib import Path
from urllib.parse import unquote

from stepweave.corpus.importers.draft import Draft
from stepweave.corpus.importers.formats.headings import (
    Role,
    instruction_in,
    instruction_of,
    is_command,
    role_of,
)
from stepweave.corpus.importers.formats.outline import NO_PHOTO, Block, Section, outline
from stepweave.corpus.importers.source import Source
from stepweave.corpus.importers.texts import paragraph, tidy
from stepweave.corpus.languages import language_code
from stepweave.corpus.problems import quote
from stepweave.corpus.tokenizers import visible

SUFFIXES: tuple[str, ...] = (".md", ".markdown", ".mdx", ".qmd")
IS_DATA_SET = False

_PHOTO_OR_NUMBER = re.compile(
    r"!\[|<img|\.(?:jpe?g|png|webp)\b|^\d+(?:[.)] |[．、])|^①", re.MULTILINE | re.IGNORECASE
)
_COVER = re.compile(r"(?:all |the )*(?:cover|overview|hero|banner|finished|result|parts|teaser)(?: photo)?")
_NAME_COLUMN = re.compile(r"name|part|item|ingredient|material|tool|component|名|部品|材料", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[\w)]{5})\. (?=[A-Z])|。")
_LONGEST_NAME = 60  # characters
_LONGEST_TITLE = 8  # words
_LABEL = 7  # the level below every heading's


@dataclass
class _Step:
    texts: list[str] = field(default_factory=list)
    photo: str | None = None
    is_numbered: bool = False

    @property
    def is_marked(self) -> bool:
        """Its author set it apart as a step."""
        return bool(self.texts) and (self.is_numbered or self.photo is not None)


def claims(source: Source, file: Path) -> bool:
    return _PHOTO_OR_NUMBER.search(source.head(file)) is not None


def read(source: Source, file: Path) -> Iterator[Draft]:
    from stepweave.corpus.importers.formats import dialects  # only Markdown needs its parser

    text, name = visible(source.text(file)), source.name(file)
    front, page, dropped = dialects.to_html(text)
    sections = outline(page)
    for tag in dropped:
        source.report.skip("tag", "it is a template tag with no photo's file name", name, quote(tag))
    for section in _without_contents(sections):
        source.report.skip("section", "it lists the headings below it", f"{name}, {quote(section.heading)}")
    first = sections[1] if len(sections) > 1 else None
    title = first if first and first.level == 1 and role_of(first.heading) not in ("step", "method") else None
    parts = list(_with_roles([part for section in sections for part in _cut_at_labels(section)], title))
    if title and sum(each.level == 1 for each in sections) > 1 < [role for _, role in parts].count("method"):
        source.report.note("a file with several titles was read as one procedure.", source.name(file))
    # Paragraphs are taken for steps only in a guide that shows them in no better way.
    found = _steps_by_section(parts, title, by_paragraph=False) or _steps_by_section(parts, title, True)
    if not found:
        source.report.skip("file", "it has neither numbered steps nor text with photos", source.name(file))
        return
    steps = [step for section in found.values() for step in section if step.texts]
    texts = []
    for index, (section, role) in enumerate(parts):
        if any(_materials(section.blocks)) if role == "materials" else found.get(index):
            texts += _texts_to_keep(section, role)
        elif section.blocks or section.asides:
            place = f"{source.name(file)}, {quote(section.heading)}"
            source.report.skip("section", "it introduces or follows the steps, or is an aside", place)
    for section in (
        section for index, (section, role) in enumerate(parts) if found.get(index) and role != "step"
    ):
        if _is_ambiguous(section.blocks):
            source.report.doubt(
                "photos may be one step off, since the first may be a cover",
                name,
                quote(section.heading),
            )
    shown = [block.text for section in sections for block in section.blocks if block.kind == "photo"]
    seen, used = (
        {_file_name(path).rpartition(" ")[2] for path in shown},
        {_path(step.photo) for step in steps},
    )
    named = dialects.PHOTO_PATH.findall(text)
    hidden = (path for path in named if _file_name(path).rpartition(" ")[2] not in seen)
    unused = (path for path in dict.fromkeys([*shown, *hidden]) if _path(path) not in used)
    source.report.unused_photos((path for path in unused if not NO_PHOTO.search(path)), name)
    lists = (front[key] for key in ("materials", "ingredients", "parts", "tools") if key in front)
    materials = [tidy(each) for given in lists if isinstance(given, list) for each in given]
    materials += [
        each for section, role in parts if role == "materials" for each in _materials(section.blocks)
    ]
    tag = tidy(front.get("lang") or front.get("language"))
    record = {
        "id": source.id_of(file),
        "title": tidy(front.get("title")) or (title and title.heading),
        "language": tag if language_code(tag) else None,
        "materials": list(dict.fromkeys(filter(None, materials))),
        "steps": [{"text": paragraph(step.texts), "image": _path(step.photo)} for step in steps],
        **({"synthetic": True} if front.get("synthetic") in ("true", True) else {}),
    }
    source.report.unused_texts(texts, record, name)
    yield Draft(record, file, source.name(file))


def _texts_to_keep(section: Section, role: Role | None) -> list[str]:
    """All that a section with steps or materials says, apart from a table's other columns."""
    blocks = [block for block in section.blocks if block.kind != "photo"]
    if role == "materials":
        return [block.text for block in blocks if block.kind == "text"]
    texts = [" ".join(block.cells) if block.kind == "row" else block.text for block in blocks]
    return [*([section.heading] if role is None else []), *texts, *section.asides]


def _path(link: str | None) -> str | None:
    return link if link is None or "//" in link else unquote(re.split("[?#]", link)[0])


def _file_name(link: str) -> str:
    return unquote(re.split("[?#]", link)[0]).rpartition("/")[2]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{2,}|(?<![^\W_])\d+", text.lower())) - {
        "the",
        "and",
        "step",
        "jpg",
        "png",
    }


def _without_contents(sections: list[Section]) -> Iterator[Section]:
    """Takes out each list that mostly repeats the next headings, and yields its section."""
    for index, section in enumerate(sections):
        items = [block for block in section.blocks if block.kind in ("numbered", "bullet")]
        if len(items) < 2 or any(block.kind == "photo" and block.in_item for block in section.blocks):
            continue
        later = (
            instruction_in(each.heading) or each.heading for each in sections[index + 1 :][: 4 * len(items)]
        )
        headings = list(filter(None, map(_words, later)))
        remaining = iter(headings)  # each heading is matched once, and in order
        named = [words for item in items if 0 < len(words := _words(item.text)) <= _LONGEST_TITLE]
        known = [words for words in named if any(words <= each or each <= words for each in headings)]
        matches = sum(any(words <= each or each <= words for each in remaining) for words in known)
        if 2 * matches > len(items) and role_of(section.heading) != "materials":
            section.blocks = [block for block in section.blocks if not block.in_item]
            yield section


def _cut_at_labels(section: Section) -> Iterator[Section]:
    """A line such as "Ingredients:" heads the list below it, and "Method:" all that follows."""
    if role_of(section.heading) == "step":
        yield section
        return
    part, listing = Section(section.level, section.heading, asides=section.asides), None
    for block, following in zip_longest(section.blocks, section.blocks[1:]):
        is_above_list = block.kind == "text" and not block.in_item and following and following.in_item
        role = role_of(block.text) if is_above_list and not is_command(block.text) else None
        if role in ("materials", "method"):
            yield part
            part, listing = Section(_LABEL, block.text), following.kind if role == "materials" else None
            continue
        if listing and not (block.in_item and block.kind in (listing, "text", "photo")):
            yield part
            part, listing = Section(_LABEL, ""), None
        part.blocks.append(block)
    yield part


def _only_names_materials(section: Section) -> bool:
    """Materials come as a list or a table. "Solder components" above sentences or photos heads steps."""
    kinds = [block.kind for block in section.blocks]
    if "bullet" in kinds or "row" in kinds:
        return False
    return kinds.count("photo") > 1 or is_command(section.heading) or not role_of(section.heading)


def _with_roles(sections: list[Section], title: Section | None) -> Iterator[tuple[Section, Role | None]]:
    """A heading that says nothing has the role of the one above it."""
    above: list[tuple[int, Role | None]] = []
    for section in sections:
        above = [(level, role) for level, role in above if 0 < level < section.level]
        is_title = title is not None and (section.level, section.heading) == (1, title.heading)
        role = None if is_title else role_of(section.heading) or (above[-1][1] if above else None)
        if role == "materials" and _only_names_materials(section):
            role = None
        above.append((section.level, None if role == "step" else role))
        yield section, role


def _steps_by_section(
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
    is_short = all(not step.photo and len(step.texts[-1].split()) <= _LONGEST_TITLE for step in first)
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
    names = [_file_name(photo.text) for photo in photos]
    shapes = [re.sub(r"\d+", "0", name) for name in names]
    signs = 2 * _is_named_a_cover(photos[0])
    signs += len(shapes) > 2 and len(set(shapes[1:])) == 1 and shapes[0] != shapes[1] and "0" not in shapes[0]
    texts, number = [], 0
    for block in blocks:  # A photo's name may share a word or a number with its text.
        number += block.kind == "numbered"
        texts.append(set() if block.kind == "photo" else _words(f"{block.text} {number or ''}"))
    for at, block in enumerate(blocks):
        if block.kind == "photo":
            own = _words(re.sub(r"0*(\d+)", r" \1 ", f"{block.alt} {_file_name(block.text)}"))
            before, after = texts[max(0, at - 1) : at], texts[at + 1 : at + 2]
            signs += any(own & each for each in before) - any(own & each for each in after)
    return signs


def _is_named_a_cover(photo: Block) -> bool:
    stem = re.sub("[-_]", " ", _file_name(photo.text).rpartition(".")[0])
    return any(_COVER.fullmatch(each.lower()) for each in (stem, photo.alt))


def _is_ambiguous(blocks: list[Block]) -> bool:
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


def _materials(blocks: list[Block]) -> Iterator[str]:
    column = None
    listed = [block for block in blocks if block.kind in ("bullet", "numbered") or block.starts_subitem]
    if listed and all(
        after and after.starts_subitem
        for each, after in zip_longest(listed, listed[1:])
        if not each.starts_subitem
    ):
        blocks = [
            replace(each, kind="bullet") for each in listed if each.starts_subitem
        ]  # Each item heads a group.
    for block in blocks:
        if block.kind in ("bullet", "numbered"):
            is_explained = block.cells and len(block.text) > _LONGEST_NAME
            yield block.cells[0] if is_explained else _SENTENCE_END.split(block.text)[0]
        elif block.kind == "row" and block.text == "header":
            column = next((at for at, cell in enumerate(block.cells) if _NAME_COLUMN.search(cell)), None)
        elif block.kind == "row":
            names = block.cells if column is None else block.cells[column : column + 1]
            yield next((name for name in names if any(map(str.isalpha, name))), "")
