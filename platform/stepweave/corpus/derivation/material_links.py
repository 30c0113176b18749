"""The step that takes each material: the first to name it, with the order of the list to settle doubts."""

from collections.abc import Sequence

from stepweave.corpus.derivation import cues
from stepweave.corpus.derivation.names import Mention

_UNNAMED = 0.3  # the evidence of "the other ingredients", for a material that no step names
_OUTRANKED = 0.4  # what is left of a mention that fits another material better
_REPEAT = 0.5  # of one that an earlier step has made too
_SURER_REPEAT = 0.75  # at least, if it is surer than all earlier ones
_SHARED_REPEAT = 0.9  # if the earlier one may have meant another material
# Lists tend to follow the order of use. It costs this much to leave the step of the material before.
_FORWARD, _BACK = 0.02, 0.2


def link_materials(
    texts: Sequence[str], mentions: Sequence[Sequence[Mention]], materials: int
) -> tuple[int, ...]:
    """The best path through the evidence (Viterbi). A material that no step names follows its neighbours."""
    steps = range(len(mentions))
    totals = [-_FORWARD if step > 0 else 0.0 for step in steps]
    for_any = {step: _UNNAMED for step in steps if cues.ALL_MATERIALS.search(texts[step])}
    origins = []
    for named in _evidence(mentions, materials):
        evidence = named or for_any
        best = totals.index(max(totals))
        earlier, row = 0, []  # `earlier` is the best step up to this one
        for step in steps:
            earlier = step if totals[step] > totals[earlier] else earlier
            ways = (totals[step], step), (totals[earlier] - _FORWARD, earlier), (totals[best] - _BACK, best)
            row.append(max(ways))
        origins.append([origin for _, origin in row])
        totals = [total + evidence.get(step, 0) for step, (total, _) in enumerate(row)]
    path = [totals.index(max(totals))]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    return tuple(reversed(path[:-1]))


def _evidence(mentions: Sequence[Sequence[Mention]], materials: int) -> list[dict[int, float]]:
    """For each material, how much speaks for each step that names it."""
    evidence: list[dict[int, float]] = [{} for _ in range(materials)]
    surest, discounts = [0.0] * materials, [1.0] * materials
    for step, found in enumerate(mentions):
        made: dict[int, tuple[float, float]] = {}
        for mention in found:
            likeliest = mention.likeliest
            for material, strength in mention.strengths.items():
                least = _SURER_REPEAT if strength > surest[material] else 0.0
                weight = strength * max(discounts[material], least)
                if material in likeliest:
                    repeat = _SHARED_REPEAT if len(likeliest) > 1 else _REPEAT
                    made[material] = max(made.get(material, (0, 0)), (strength, repeat))
                else:
                    weight *= _OUTRANKED
                evidence[material][step] = max(evidence[material].get(step, 0), weight)
        for material, (strength, repeat) in made.items():
            surest[material] = max(surest[material], strength)
            discounts[material] *= repeat
    return evidence
