"""A logo, a placeholder photo or a safety notice is in too many procedures to give any of them away."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_FEW_GROUPS, _MANY_GROUPS = 3, 20

Counts = NDArray[np.integer[Any]]


def in_procedures_and_groups(things_U: Counts, rows_U: Counts, groups_N: Counts) -> tuple[Counts, Counts]:
    """How many of each have each thing, given U uses of things by N procedures. Things count from 0."""

    def distinct(owners_U: Counts) -> Counts:
        pairs = np.unique(things_U.astype(np.int64) * len(groups_N) + owners_U)
        return np.bincount(pairs // len(groups_N))

    return distinct(rows_U), distinct(groups_N[rows_U])


def is_boilerplate(procedures_T: Counts, groups_T: Counts, groups_N: Counts) -> NDArray[np.bool_]:
    """For each of T things, from the number of procedures and groups that have it."""
    most_groups = np.clip((groups_N.max() + 1) // 3, _FEW_GROUPS, _MANY_GROUPS)
    is_in_most = procedures_T > max(_FEW_GROUPS, len(groups_N) // 2)
    found: NDArray[np.bool_] = (groups_T > most_groups) | (is_in_most & (groups_T >= _FEW_GROUPS))
    return found
