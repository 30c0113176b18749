"""The later step that takes each step's product: the next one, unless the text shows that it waits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from re import Pattern

from stepweave.corpus.derivation import cues
from stepweave.corpus.derivation.names import Mention


@dataclass(eq=False)
class _Product:
    step: int  # that made it
    steps: set[int]  # that went into it
    is_aside: bool = False
    awaits: list[Pattern[str]] = field(default_factory=list)  # for equipment: the wording that uses it


def link_steps(
    texts: Sequence[str], mentions: Sequence[Sequence[Mention]], takers: Sequence[int]
) -> tuple[int | None, ...]:
    """Follow the steps as a reader does, with the products that no step has taken yet in mind."""
    # What is never taken up again was no branch after all, and stays with the next step.
    links: list[int | None] = [*range(1, len(texts)), None]
    waiting: list[_Product] = []
    for step, text in enumerate(texts):
        sources = _sources(step, text, mentions[step], takers)
        if awaits := _equipment(text, step in takers):
            waiting.append(_Product(step, {step}, awaits=awaits))
            continue
        taken = _taken(text, waiting, sources, step in takers)
        for product in taken:
            links[product.step] = step
            waiting.remove(product)
        parts = {step}.union(*(product.steps for product in taken))
        waiting.append(_Product(step, parts, is_aside=bool(cues.SETS_ASIDE.search(text))))
    return tuple(links)


def _sources(step: int, text: str, mentions: Sequence[Mention], takers: Sequence[int]) -> set[int]:
    """The earlier steps that this one refers to, by a material that they took or by their number."""
    sources = {int(match[1] or match[2]) - 1 for match in cues.STEP_NUMBER.finditer(text)}
    for mention in mentions:
        steps = [takers[material] for material in mention.likeliest]
        if step not in steps:
            sources.update(steps)
    return {source for source in sources if 0 <= source < step}


def _equipment(text: str, has_new: bool) -> list[Pattern[str]]:
    """If the step only makes an oven or a tin ready: the wording of the step that will use it."""
    if cues.TIN[0].search(text):
        return [use for setup, use in (cues.TIN, cues.OVEN) if setup.search(text)]
    return [cues.OVEN[1]] if cues.OVEN[0].search(text) and not has_new else []


def _taken(text: str, waiting: Sequence[_Product], sources: set[int], has_new: bool) -> list[_Product]:
    equipment = [product for product in waiting if any(use.search(text) for use in product.awaits)]
    work = [product for product in waiting if not product.awaits]
    named = [product for product in work if product.steps & sources]
    if cues.TURNS_AWAY.search(text):
        return equipment
    if cues.GATHERS.search(text) and len(named) < 2:
        unnamed = work[-2:]
    elif work and work[-1].is_aside and (has_new or named):
        unnamed = []
    elif cues.GOES_ON.search(text):
        unnamed = work[-1:]
    elif cues.CAN_START.search(text) if has_new else named:
        unnamed = []
    else:
        unnamed = work[-1:]
    return equipment + list(dict.fromkeys([*named, *unnamed]))
