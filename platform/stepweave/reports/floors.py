"""The floors of a table whose rows do not all have the same."""

from collections.abc import Mapping

from stepweave.evaluation.scores import Scores

Floors = dict[str, dict[str, Scores]]  # by name, then by view


def kind_of(name: str) -> str:
    return name.partition(",")[0]


def add_floors(known: Floors, own: Mapping[str, dict[str, Scores]], label: str) -> list[str]:
    """Returns their names in `known`. One that differs from those of its kind is added under the label."""
    names = []
    for name, views in own.items():
        same = (each for each in known if kind_of(each) == kind_of(name) and _agree(known[each], views))
        names.append(next(same, f"{name}, {label}"))
        theirs = known.get(names[-1], {})
        known[names[-1]] = theirs | {
            view: max(theirs.get(view, each), each, key=width) for view, each in views.items()
        }
    return names


def width(scores: Scores) -> int:
    return len(scores.values)


def _agree(first: Mapping[str, Scores], second: Mapping[str, Scores]) -> bool:
    ours, theirs = first["test"].values, second["test"].values
    return all(ours[metric] == theirs[metric] for metric in ours.keys() & theirs)
