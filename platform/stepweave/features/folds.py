"""Cross-validation: one snapshot for each fold, with splits of its own.

A group is never on two sides of a fold. A procedure without a group is a group by itself.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from stepweave.corpus.leaks import Leaks
from stepweave.corpus.leaks.kinds import surest
from stepweave.corpus.problems import quote
from stepweave.corpus.records import PROCEDURES_FILE, SPLITS, Procedure
from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.features.snapshot import Snapshot, Split, add_part, in_parts, leak_notes
from stepweave.settings.schema import MOST_FOLDS
from stepweave.settings.values import DOMAIN
from stepweave.workspace import Workspace

Fold = int | str
Group = tuple[str, str]

_VALIDATION = 1 / 8  # of the procedures that a fold does not test


def split_into_folds(whole: Snapshot, folds: int | str, workspace: Workspace) -> list[Snapshot]:
    """Every procedure is in one fold's test split. The corpus's own splits have no say."""
    procedures = (entry.procedure for entry in whole.in_corpus_order(workspace))
    if folds == DOMAIN:
        in_domains = Counter((_group(each), _domain(each, whole)) for each in procedures)
        tested = _by_domain(in_domains, whole)
        sizes = Counter(group for group, _ in in_domains.elements())
    else:
        sizes = Counter(map(_group, procedures))
        tested = balanced_folds(sizes, int(folds), whole)

    def choosing(fold: Fold) -> Callable[[Procedure], str | None]:
        rest = {group: size for group, size in sizes.items() if group not in tested[fold]}
        if len(rest) < 2:
            raise InputError(
                f"folds={folds} leaves fold {fold} of {whole.corpus} with fewer than two groups for training "
                "and validation. Give the corpus more groups, or choose other folds."
            )
        validation = validation_groups(rest, fold)

        def split_of(procedure: Procedure) -> str | None:
            if (group := _group(procedure)) in rest:
                return "val" if group in validation else "train"
            # A group may reach into other domains. That part of it sits this fold out.
            return "test" if folds != DOMAIN or procedure.domain == fold else None

        return split_of

    made = [_resplit(whole, fold, choosing(fold), workspace) for fold in tested]
    leaks = leak_notes(surest(leak for _, each in made for leak in each.found()))
    return [replace(snapshot, folds=folds, leaks=leaks) for snapshot, _ in made]


def balanced_folds(sizes: Mapping[Group, int], folds: int, whole: Snapshot) -> dict[Fold, set[Group]]:
    """From the largest down, each group goes to the fold that is smallest so far."""
    if len(sizes) < folds:
        raise InputError(
            f"folds is {folds}, but {whole.corpus} has {len(sizes)} groups, and a group stays whole. Lower "
            "folds."
        )
    tested: dict[Fold, set[Group]] = {fold: set() for fold in range(folds)}
    filled = [0] * folds
    for group in sorted(sizes, key=lambda group: (-sizes[group], digest(group))):
        tested[fold := filled.index(min(filled))].add(group)
        filled[fold] += sizes[group]
    return tested


def validation_groups(sizes: Mapping[Group, int], fold: Fold) -> set[Group]:
    """In an order that differs by fold, every group that still fits. If none does, the smallest."""
    order = sorted(sizes, key=lambda group: digest(fold, group))
    chosen, room = set(), sum(sizes.values()) * _VALIDATION
    for group in order:
        if sizes[group] <= room:
            chosen.add(group)
            room -= sizes[group]
    return chosen or {min(order, key=sizes.__getitem__)}


def _group(procedure: Procedure) -> Group:
    return ("group", procedure.group) if procedure.group else ("id", procedure.id)


def _domain(procedure: Procedure, whole: Snapshot) -> str:
    if not procedure.domain:
        raise InputError(
            f'{whole.corpus / PROCEDURES_FILE}:{procedure.line}: {quote(procedure.id)} has no "domain", '
            "which folds=domain needs. Give every procedure one, or give folds a number."
        )
    return procedure.domain


def _by_domain(pairs: Mapping[tuple[Group, str], int], whole: Snapshot) -> dict[Fold, set[Group]]:
    tested: dict[Fold, set[Group]] = {}
    for group, domain in sorted(pairs, key=lambda pair: pair[1]):
        tested.setdefault(domain, set()).add(group)
    if not 2 <= len(tested) <= MOST_FOLDS:
        raise InputError(
            f"folds=domain needs 2 to {MOST_FOLDS} domains, and {whole.corpus} has {len(tested):,}. "
            "Give folds a number."
        )
    return tested


def _resplit(
    whole: Snapshot, fold: Fold, split_of: Callable[[Procedure], str | None], workspace: Workspace
) -> tuple[Snapshot, Leaks]:
    snapshot, leaks = replace(whole, splits={name: Split() for name in SPLITS}, fold=fold), Leaks()
    moved = (
        replace(entry, procedure=replace(entry.procedure, split=split))
        for entry in whole.in_corpus_order(workspace)
        if (split := split_of(entry.procedure))
    )
    for part in in_parts(moved):
        add_part(snapshot, part, workspace, leaks)
    return snapshot, leaks
