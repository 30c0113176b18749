"""What a corpus holds, counted one procedure at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from stepweave.corpus.figures import figures_from, sums_of
from stepweave.corpus.languages import language_code, unspaced_language
from stepweave.corpus.problems import Problem
from stepweave.corpus.records import SPLITS, UNSTATED, Procedure
from stepweave.corpus.tokenizers import tokenizer_for
from stepweave.errors import InputError

MOST_DOMAINS = 100  # Later ones are counted together.
_OTHERS = "(all others)"


@dataclass
class _Part:
    tokens: set[str] = field(default_factory=set)
    sums: defaultdict[str, float] = field(default_factory=lambda: defaultdict(int))


class Statistics:
    def __init__(self) -> None:
        # For each measure and split: how often each value occurs.
        self.distributions = {
            measure: {split: Counter[int]() for split in SPLITS}
            for measure in ("steps", "materials", "tokens")
        }
        self._whole = _Part()
        self._splits = {split: _Part() for split in SPLITS}
        self._domains = defaultdict[str, _Part](_Part)
        self._test_tokens = Counter[str]()
        self._languages = Counter[str]()
        self._trees_by = Counter[str]()
        self._groups: set[str] = set()
        self._synthetic = False
        self._missing_tokenizers: dict[str, int] = {}  # the reason, and the first line that it holds for
        self._mistagged: list[int] = []  # lines

    def add(self, procedure: Procedure) -> None:
        split, tokens = procedure.split, self._tokens(procedure)
        sums, domain = sums_of(procedure, tokens), procedure.domain or UNSTATED
        domain = domain if domain in self._domains or len(self._domains) < MOST_DOMAINS else _OTHERS
        for part in self._whole, self._splits[split], self._domains[domain]:
            part.tokens.update(*tokens)
            for name, value in sums.items():
                part.sums[name] += value
        if split == "test":
            self._test_tokens.update(chain.from_iterable(tokens))
        self.distributions["steps"][split][len(procedure.steps)] += 1
        self.distributions["materials"][split][len(procedure.materials)] += 1
        self.distributions["tokens"][split].update(map(len, tokens))
        self._languages[language_code(procedure.language or "") or UNSTATED] += 1
        self._synthetic |= procedure.synthetic
        if procedure.tree:
            self._trees_by[procedure.tree.by or UNSTATED] += 1
        if procedure.group:
            self._groups.add(procedure.group)

    def _tokens(self, procedure: Procedure) -> list[list[str]]:
        try:
            tokenizer = tokenizer_for("auto", procedure.language)
        except InputError as reason:
            self._missing_tokenizers.setdefault(str(reason), procedure.line)
            return []
        if tokenizer.name == "en" and unspaced_language(" ".join(step.text for step in procedure.steps)):
            self._mistagged.append(procedure.line)
        return [tokenizer.split(step.text) for step in procedure.steps]

    def summary(self) -> dict[str, Any]:
        """A figure that cannot be computed is None."""
        has_tokens = not self._missing_tokenizers

        def figures(part: _Part) -> dict[str, Any]:
            return figures_from(part.sums, len(part.tokens) if has_tokens else None)

        whole = figures(self._whole)
        by_split = {split: figures(part) for split, part in self._splits.items()}
        domains = sorted(self._domains.items(), key=lambda domain: -domain[1].sums["procedures"])
        return {
            "synthetic": self._synthetic,
            **whole,
            "splits": {split: counts["procedures"] for split, counts in by_split.items()},
            "by_split": by_split,
            "by_domain": {name: figures(part) for name, part in domains},
            "missing_photos": whole["steps"] - whole["photos"],
            "groups": len(self._groups),
            "languages": dict(self._languages.most_common()),
            "trees_by": dict(self._trees_by.most_common()),
            "steps_per_procedure": self._spread("steps"),
            "tokens_per_step": self._spread("tokens") if has_tokens else None,
            "unseen_test_tokens": self._unseen_share() if has_tokens else None,
        }

    def warnings(self) -> Iterator[Problem]:
        for reason, line in self._missing_tokenizers.items():
            yield Problem(line, f"tokens are not counted, and a job would stop here. {reason}")
        if self._mistagged:
            yield Problem(
                self._mistagged[0],
                'procedures have text without spaces, but the "language" of one with spaces '
                f"({len(self._mistagged):,}, the first on this line), so whole clauses become one token. "
                "Correct the tag, or remove it.",
            )
        if self._whole.sums["steps"] and not self._whole.sums["photos"]:
            yield Problem(None, 'no step has a photo. Give steps an "image" or "features".')

    def _unseen_share(self) -> float | None:
        tokens, train = self._test_tokens, self._splits["train"].tokens
        unseen = sum(count for token, count in tokens.items() if token not in train)
        return unseen / tokens.total() if tokens else None

    def _spread(self, measure: str) -> dict[str, float] | None:
        counts = sum(self.distributions[measure].values(), Counter[int]())
        if not counts:
            return None
        mean = sum(value * count for value, count in counts.items()) / counts.total()
        return {"min": min(counts), "mean": mean, "max": max(counts)}
