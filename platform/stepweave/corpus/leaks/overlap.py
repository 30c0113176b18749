"""What procedures share, and what follows from it: which stay together, and where given splits leak."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from stepweave.corpus.leaks.kinds import Leak, surest
from stepweave.corpus.problems import Problem
from stepweave.corpus.records import SPLITS, Procedure

Group = tuple[str, str]  # ("group", its name), or ("id", the id) for a procedure without one
Splits = Sequence[str | None]  # by row. None is in no split.


class Member(NamedTuple):
    line: int
    group: Group
    split: str
    has_photo: bool

    @staticmethod
    def of(procedure: Procedure) -> "Member":
        group = ("group", procedure.group) if procedure.group else ("id", procedure.id)
        has_photo = any(step.image or step.features for step in procedure.steps)
        return Member(procedure.line, group, procedure.split, has_photo)


class Use(NamedTuple):
    row: int  # a place in `Overlap.members`
    step: int | None


class Share(NamedTuple):
    kind: str
    uses: list[Use]


@dataclass
class Overlap:
    members: list[Member]
    shares: list[Share] = field(default_factory=list)  # of text and photos
    boilerplate: list[Share] = field(default_factory=list)

    @property
    def splits(self) -> list[str]:
        return [member.split for member in self.members]

    def joined(self) -> list[Group]:
        """Each row's group, where groups that share text or a photo go by the least of their names.

        The rarest shares join first, and none makes a group of over half the corpus: nothing could be split.
        """
        sizes = Counter(member.group for member in self.members)
        sets = DisjointSet(sizes)
        linked = {tuple(sorted({self.members[use.row].group for use in each.uses})) for each in self.shares}
        for groups in sorted(linked, key=lambda groups: (len(groups), groups)):
            roots = {sets[group] for group in groups}
            if (size := sum(sizes[root] for root in roots)) <= len(self.members) / 2:
                for root in roots:
                    sets.merge(groups[0], root)
                sizes[sets[groups[0]]] = size
        names = {sets[least]: least for least in map(min, sets.subsets())}
        return [names[sets[member.group]] for member in self.members]

    def leaks(self, splits: Splits) -> list[Leak]:
        found = []
        for kind, uses in self._with_groups():
            firsts = {splits[use.row]: use for use in reversed(uses)}
            for place, split in enumerate(SPLITS):
                if source := firsts.get(split):
                    found += [
                        Leak(kind, self._line(use), use.step, split, self._line(source), source.step)
                        for use in uses
                        if splits[use.row] in SPLITS[place + 1 :]
                    ]
        return surest(found)

    def without_leaks(self, splits: Splits) -> list[str | None]:
        """Test stays whole. Val loses what it shares with test, and train what it shares with either."""
        kept, shares = list(splits), list(self._with_groups())
        for split, later in (("val", {"test"}), ("train", {"val", "test"})):
            for _, uses in shares:
                if any(kept[use.row] in later for use in uses):
                    for use in uses:
                        if kept[use.row] == split:
                            kept[use.row] = None
        return kept

    def warnings(self) -> Iterator[Problem]:
        if self.boilerplate:
            uses = max((share.uses for share in self.boilerplate), key=len)
            yield Problem(
                self._line(uses[0]),
                f"the photo or text of steps[{uses[0].step}] is in {len({use.row for use in uses}):,} "
                "procedures, so it counts as boilerplate and as no leak. If they belong together, give "
                'them one "group".',
            )

    def _with_groups(self) -> Iterator[Share]:
        by_group = defaultdict(list)
        for row, member in enumerate(self.members):
            if member.group[0] == "group":
                by_group[member.group].append(Use(row, None))
        yield from (Share("group", uses) for uses in by_group.values())
        yield from self.shares

    def _line(self, use: Use) -> int:
        return self.members[use.row].line
