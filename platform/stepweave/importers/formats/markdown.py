"""A Markdown guide as one procedure: its sections' roles, its materials, and what is left out."""

import re
from base64 import b64decode
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from urllib.parse import unquote

from stepweave.corpus.languages import language_code
from stepweave.corpus.problems import quote
from stepweave.corpus.tokenizers import visible
from stepweave.importers.formats import guide_steps
from stepweave.importers.formats.front_matter import LISTS, without_front_matter
from stepweave.importers.formats.guide_steps import file_name, steps_by_section, words_of
from stepweave.importers.formats.headings import Role, instruction_in, is_command, role_of
from stepweave.importers.formats.outline import NO_PHOTO, Block, Section, outline
from stepweave.importers.plain_text import paragraph, tidy
from stepweave.importers.source import RawProcedure, Source

_PHOTO_OR_NUMBER = re.compile(
    r"!\[|<img|\.(?:jpe?g|png|webp)\b|^\d+(?:[.)] |[．、])|^①", re.MULTILINE | re.IGNORECASE
)
_DATA = re.compile(
    r"data:\w+/(\w{1,9})[\w;=+.-]{0,60}base64,((?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2,3})?)=*"
)
_NAME_COLUMN = re.compile(r"name|part|item|ingredient|material|tool|component|名|部品|材料", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[\w)]{5})\. (?=[A-Z])|。")
_LONGEST_NAME = 60  # characters
_LABEL = 7  # the level below every heading's


def claims(source: Source, file: Path) -> bool:
    return _PHOTO_OR_NUMBER.search(source.head(file)) is not None


def read(source: Source, file: Path) -> Iterator[RawProcedure]:
    from stepweave.importers.formats import dialects  # only Markdown needs its parser

    text, name = visible(source.text(file)), source.name(file)
    embedded: dict[str | None, Path] = {}

    def extracted(data: re.Match[str]) -> str:
        photo = source.embedded(b64decode(f"{data[2]}=="), f"photo.{data[1]}")
        embedded[link := f"embedded/{photo.parent.name}/{photo.name}"] = photo
        return link

    text = _DATA.sub(extracted, text)
    front, body = without_front_matter(text)
    page, dropped = dialects.to_html(body)
    sections = outline(page)
    for tag in dropped:
        source.log.skip("tag", "it is a template tag with no photo's file name", name, quote(tag))
    for section in _without_contents(sections):
        source.log.skip("section", "it lists the headings below it", f"{name}, {quote(section.heading)}")
    first = sections[1] if len(sections) > 1 else None
    title = first if first and first.level == 1 and role_of(first.heading) not in ("step", "method") else None
    parts = list(_with_roles([part for section in sections for part in _cut_at_labels(section)], title))
    if title and sum(each.level == 1 for each in sections) > 1 < [role for _, role in parts].count("method"):
        source.log.note("a file with several titles was read as one procedure.", name)
    # Paragraphs are taken for steps only in a guide that shows them in no better way.
    found = steps_by_section(parts, title, by_paragraph=False) or steps_by_section(parts, title, True)
    if not found:
        source.log.skip("file", "it has neither numbered steps nor text with photos", name)
        return
    steps = [step for section in found.values() for step in section if step.texts]
    texts = []
    for index, (section, role) in enumerate(parts):
        if any(_materials(section.blocks)) if role == "materials" else found.get(index):
            texts += _texts_to_keep(section, role)
        elif section.blocks or section.asides:
            place = f"{name}, {quote(section.heading)}"
            source.log.skip("section", "it introduces or follows the steps, or is an aside", place)
        if found.get(index) and role != "step" and guide_steps.is_ambiguous(section.blocks):
            reason = "photos may be one step off, since the first may be a cover"
            source.log.doubt(reason, name, quote(section.heading))
    used = {_path(step.photo) for step in steps}
    source.log.unused_photos(_unused_photos(sections, dialects.PHOTO_PATH.findall(text), used), name)
    materials = [tidy(each) for key in LISTS if isinstance(front.get(key), list) for each in front[key]]
    materials += [
        each for section, role in parts if role == "materials" for each in _materials(section.blocks)
    ]
    tag = tidy(front.get("lang") or front.get("language"))
    record = {
        "id": source.id_of(file),
        "title": tidy(front.get("title")) or (title and title.heading),
        "language": tag if language_code(tag) else None,
        **{key: tidy(front.get(key)) or None for key in ("group", "split", "domain")},
        "materials": list(dict.fromkeys(filter(None, materials))),
        "steps": [
            {"text": paragraph(it.texts), "image": embedded.get(it.photo, _path(it.photo))} for it in steps
        ],
        **({"synthetic": True} if tidy(front.get("synthetic")).lower() in ("true", "yes") else {}),
    }
    source.log.unused_texts(texts, record, name, {section.heading for section, _ in parts})
    yield RawProcedure(record, file, name)


def _unused_photos(sections: list[Section], named: list[str], used: set[str | None]) -> list[str]:
    """Those that the page shows, and those that its Markdown only `named`, as in a template's tag."""
    shown = [block.text for section in sections for block in section.blocks if block.kind == "photo"]
    seen = {file_name(path).rpartition(" ")[2] for path in shown}
    hidden = (path for path in named if file_name(path).rpartition(" ")[2] not in seen)
    paths = dict.fromkeys([*shown, *hidden])
    return [path for path in paths if _path(path) not in used and not NO_PHOTO.search(path)]


def _texts_to_keep(section: Section, role: Role | None) -> list[str]:
    """All that a section with steps or materials says, apart from a table's other columns."""
    blocks = [block for block in section.blocks if block.kind != "photo"]
    if role == "materials":
        return [block.text for block in blocks if block.kind == "text"]
    texts = [" ".join(block.cells) if block.kind == "row" else block.text for block in blocks]
    return [*([section.heading] if role is None else []), *texts, *section.asides]


def _path(link: str | None) -> str | None:
    return link if link is None or "//" in link else unquote(re.split("[?#]", link)[0])


def _without_contents(sections: list[Section]) -> Iterator[Section]:
    """Takes out each list that mostly repeats the next headings, and yields its section."""
    for index, section in enumerate(sections):
        items = [block for block in section.blocks if block.kind in ("numbered", "bullet")]
        if len(items) < 2 or any(block.kind == "photo" and block.in_item for block in section.blocks):
            continue
        later = (
            instruction_in(each.heading) or each.heading for each in sections[index + 1 :][: 4 * len(items)]
        )
        headings = list(filter(None, map(words_of, later)))
        remaining = iter(headings)  # each heading is matched once, and in order
        named = [
            words for item in items if 0 < len(words := words_of(item.text)) <= guide_steps.LONGEST_TITLE
        ]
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


def _materials(blocks: list[Block]) -> Iterator[str]:
    column = None
    listed = [block for block in blocks if block.kind in ("bullet", "numbered") or block.starts_subitem]
    next_ones = [after for each, after in zip_longest(listed, listed[1:]) if not each.starts_subitem]
    if listed and all(after and after.starts_subitem for after in next_ones):  # Each item heads a group.
        blocks = [replace(each, kind="bullet") for each in listed if each.starts_subitem]
    for block in blocks:
        if block.kind in ("bullet", "numbered"):
            is_explained = block.cells and len(block.text) > _LONGEST_NAME
            yield block.cells[0] if is_explained else _SENTENCE_END.split(block.text)[0]
        elif block.kind == "row" and block.text == "header":
            column = next((at for at, cell in enumerate(block.cells) if _NAME_COLUMN.search(cell)), None)
        elif block.kind == "row":
            names = block.cells if column is None else block.cells[column : column + 1]
            yield next((name for name in names if any(map(str.isalpha, name))), "")
