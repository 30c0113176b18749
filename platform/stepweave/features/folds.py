"""Cross-validation: one snapshot for each fold, with splits of its own.

A group is never on two sides of a fold. A procedure without a group is a group by itself, and groups that
share text or a photo count as one.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace

from stepweave.corpus.leaks.overlap import Group, Overlap
from stepweave.corpus.problems import Problem, quote, refuse
from stepweave.corpus.records import PROCEDURES_FILE, Procedure
from stepweave.corpus.splitting import describe_leaks, leave_out_leaks
from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.features.fair_splits import find_overlap, resplit
from stepweave.features.snapshot import Snapshot
from stepweave.settings.schema import MOST_FOLDS
from stepweave.settings.values import DOMAIN
from stepweave.workspace import Workspace

Fold = int | str

_VALIDATION = 1 / 8  # of the procedures that a fold does not test
_WAYS_OUT = "Remove the copies, or give allow_leaks=true to make the folds by group alone."


def split_into_folds(
    whole: Snapshot, folds: int | str, workspace: Workspace, allow_leaks: bool = False
) -> list[Snapshot]:
    """Every procedure is in one fold's test split. The corpus's own splits have no say."""
    overlap = find_overlap(whole, workspace)
    own = [member.group for member in overlap.members]
    groups = own if allow_leaks else overlap.joined()
    divisions = _divide(whole, folds, groups, overlap, workspace)
    grown = {group for group, alone in zip(groups, own, strict=True) if group != alone}
    notes = []
    if grown:
        before = len({alone for group, alone in zip(groups, own, strict=True) if group in grown})
        notes.append(f"{before:,} groups share text or a photo, and count as {len(grown):,} in the folds.")
    if not allow_leaks:
        notes += _leave_out_leaks(divisions, overlap, whole)
    whole = replace(whole, folds=folds, leaks=notes, shared=describe_leaks(overlap, *divisions.values()))
    joined = [" ".join(group) if group in grown else None for group in groups]
    return [replace(resplit(whole, each, workspace, joined), fold=fold) for fold, each in divisions.items()]


def _divide(
    whole: Snapshot, folds: int | str, groups: Sequence[Group], overlap: Overlap, workspace: Workspace
) -> dict[Fold, list[str | None]]:
    """Each procedure's split in each fold."""
    sizes, domains = Counter(groups), []
    if folds == DOMAIN:
        domains = [_domain(entry.procedure, whole) for entry in whole.in_corpus_order(workspace)]
        tested = _by_domain(zip(groups, domains, strict=True), whole)
    else:
        tested = balanced_folds(sizes, int(folds), whole)
    seeing = {group for group, member in zip(groups, overlap.members, strict=True) if member.has_photo}
    divisions = {}
    for fold, own in tested.items():
        rest = {group: size for group, size in sizes.items() if group not in own}
        if len(rest) < 2 or (seeing and len(seeing - own) < 2):
            raise InputError(
                f"folds={folds} leaves fold {fold} of {whole.corpus} with fewer than two groups "
                f"{'' if len(rest) < 2 else 'with photos '}for training and validation. Give the corpus "
                "more of them, or choose other folds."
            )
        validation = validation_groups(rest, fold, seeing - own)
        splits: list[str | None] = [
            "test" if group in own else "val" if group in validation else "train" for group in groups
        ]
        for row, domain in enumerate(domains):
            if splits[row] == "test" and domain != fold:
                splits[row] = None  # A group may reach into other domains. That part sits this fold out.
        divisions[fold] = splits
    return divisions


def _leave_out_leaks(divisions: dict[Fold, list[str | None]], overlap: Overlap, whole: Snapshot) -> list[str]:
    """Those between groups that were too many to join. Returns a note for each fold that has any."""
    notes = []
    for fold, splits in divisions.items():
        if overlap.leaks(splits):
            fair = leave_out_leaks(overlap, splits, _WAYS_OUT)
            if not fair.notes:
                refuse(whole.corpus, [Problem(None, f"in fold {fold}, {fair.problems[0].message}")])
            divisions[fold] = fair.splits
            notes.append(f"In fold {fold}, {fair.notes[0]}")
    return notes


def balanced_folds(sizes: Mapping[Group, int], folds: int, whole: Snapshot) -> dict[Fold, set[Group]]:
    """From the largest down, each group goes to the fold that is smallest so far."""
    if len(sizes) < folds:
        raise InputError(
            f"folds is {folds}, but {whole.corpus} has {len(sizes)} groups, and a group stays whole, as do "
            "those that share text or a photo. Lower folds."
        )
    tested: dict[Fold, set[Group]] = {fold: set() for fold in range(folds)}
    filled = [0] * folds
    for group in sorted(sizes, key=lambda group: (-sizes[group], digest(group))):
        tested[fold := filled.index(min(filled))].add(group)
        filled[fold] += sizes[group]
    return tested


def validation_groups(sizes: Mapping[Group, int], fold: Fold, seeing: Set[Group]) -> set[Group]:
    """In an order that differs by fold, every group that still fits. If none does, the smallest.

    Of the groups that have photos, `seeing`, validation and training each get at least one.
    """
    order = sorted(sizes, key=lambda group: digest(fold, group))
    chosen, room = set(), sum(sizes.values()) * _VALIDATION
    for group in order:
        if sizes[group] <= room:
            chosen.add(group)
            room -= sizes[group]
    by_size = sorted(order, key=sizes.__getitem__)
    with_photos = [group for group in by_size if group in seeing]
    if with_photos and chosen.isdisjoint(with_photos):
        chosen.add(with_photos[0])
    elif with_photos and chosen.issuperset(with_photos):
        chosen.remove(with_photos[-1])
    return chosen or {by_size[0]}


def _domain(procedure: Procedure, whole: Snapshot) -> str:
    if not procedure.domain:
        raise InputError(
            f'{whole.corpus / PROCEDURES_FILE}:{procedure.line}: {quote(procedure.id)} has no "domain", '
            "which folds=domain needs. Give every procedure one, or give folds a number."
        )
    return procedure.domain


def _by_domain(pairs: Iterable[tuple[Group, str]], whole: Snapshot) -> dict[Fold, set[Group]]:
    tested: dict[Fold, set[Group]] = {}
    for group, domain in sorted(pairs, key=lambda pair: pair[1]):
        tested.setdefault(domain, set()).add(group)
    if not 2 <= len(tested) <= MOST_FOLDS:
        raise InputError(
            f"folds=domain needs 2 to {MOST_FOLDS} domains, and {whole.corpus} has {len(tested):,}. "
            "Give folds a number."
        )
    return tested
