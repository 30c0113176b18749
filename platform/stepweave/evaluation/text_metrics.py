"""Every measure of generated text against its references."""

import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from stepweave.corpus.tokenizers import tokenizer_for
from stepweave.digests import digest
from stepweave.errors import JobError
from stepweave.evaluation import meteor_jar, meteor_nltk
from stepweave.evaluation.entities.finders import KINDS, Finder, finder_for
from stepweave.evaluation.formulas import Array, formula_of
from stepweave.evaluation.overlap import NgramCounts, Tokens, repetition, rouge_l
from stepweave.evaluation.scores import LESS_IS_BETTER, Measure

_References = tuple[list[list[Tokens]], str]  # by unit, and their part of a signature

# The metrics that need something beside Stepweave, each with a quick check that says what is missing.
OPTIONAL: dict[str, Callable[[], str | None]] = {
    **dict.fromkeys(meteor_jar.SCALES, meteor_jar.why_unavailable),
    "meteor_nltk": meteor_nltk.why_unavailable,
}


@dataclass(frozen=True)
class Target:
    """What one hypothesis is scored against. In every text, a line break ends a step."""

    references: tuple[str, ...]
    language: str
    materials: tuple[str, ...] = ()


def measure_texts(
    hypotheses: Sequence[str],
    targets: Sequence[Target],
    metrics: Collection[str],
    *,
    unit: str,
    tokenizer: str,
    tagger: str | None = None,
    known: Mapping[str, Array] | None = None,
) -> dict[str, Measure]:
    """The tables that `metrics` need, by name. `known` has those of METEOR that need no computing."""
    texts = _TokenizedTexts(hypotheses, tuple(targets), unit, tokenizer)
    wanted = {formula_of(metric).table for metric in metrics}
    measures = texts.counted(wanted) | texts.meteors(wanted, known or {})
    for kind in KINDS:
        if wanted & {f"{kind}_bleu", f"{kind}_rouge_l"}:
            measures |= texts.entities(finder_for(kind, tagger))
    return measures


def expect_references(targets: Sequence[Target], tokenizer: str) -> None:
    if english := tuple(target for target in targets if target.language == "en"):
        meteor_jar.expect(_cut_references(english, tokenizer)[0])


class _TokenizedTexts:
    def __init__(
        self, hypotheses: Sequence[str], targets: tuple[Target, ...], unit: str, tokenizer: str
    ) -> None:
        self._written, self._targets = hypotheses, targets
        self._languages = sorted({target.language for target in targets})
        self._references, described = _cut_references(targets, tokenizer)
        tokenizers = {language: tokenizer_for(tokenizer, language) for language in self._languages}
        self._hypotheses = [
            tokenizers[target.language].split(text) for text, target in zip(hypotheses, targets, strict=True)
        ]
        self._unit = f"unit:{unit}"
        self._signature = (
            f"tok:{_listed(each.signature for each in tokenizers.values())}|{self._unit}|{described}"
        )

    def counted(self, wanted: Collection[str]) -> dict[str, Measure]:
        """The measures that need nothing but the tokens."""
        hypotheses, references, signature = self._hypotheses, self._references, self._signature
        measures = {"length": Measure(np.array([(len(tokens), 1) for tokens in hypotheses]), signature)}
        if "repetition" in wanted:
            measures["repetition"] = Measure(
                repetition(hypotheses), f"{signature}|{LESS_IS_BETTER}", "no generated text has three tokens"
            )
        if "rouge_l" in wanted:
            measures["rouge_l"] = Measure(
                rouge_l(hypotheses, references), signature, "the references are empty"
            )
        if any(name in wanted for name in ("bleu", "cider", "distinct1", "distinct2")):
            counts = NgramCounts(hypotheses, references)
            measures |= {
                "bleu": Measure(counts.bleu(), signature, "the references are empty"),
                "cider": Measure(
                    counts.cider(), signature, "it needs two texts or more, with different references"
                ),
                "distinct1": Measure(counts.distinct(1), signature, "every generated text is empty"),
                "distinct2": Measure(counts.distinct(2), signature, "no generated text has two tokens"),
            }
        return measures

    def meteors(self, wanted: Collection[str], known: Mapping[str, Array]) -> dict[str, Measure]:
        reasons = {
            name: self._why_no_meteor() or check() for name, check in OPTIONAL.items() if name in wanted
        }
        measures = {name: Measure(None, why_absent=reason) for name, reason in reasons.items() if reason}
        possible = [name for name in reasons if name not in measures]
        with ThreadPoolExecutor() as pool:  # two of the three only wait for Java
            return measures | dict(
                zip(possible, pool.map(self._meteor, possible, map(known.get, possible)), strict=True)
            )

    def _why_no_meteor(self) -> str | None:
        if foreign := [language for language in self._languages if language != "en"]:
            return f"METEOR is for English, and there is text in {_listed(foreign)}"
        return None if all(self._references) else "a text has only empty references"

    def _meteor(self, name: str, table: Array | None) -> Measure:
        if name == "meteor_nltk":
            compute, settings = meteor_nltk.statistics, meteor_nltk.settings()
        else:
            compute = partial(meteor_jar.statistics, name)
            settings = f"jar:1.5 {meteor_jar.SCALES[name].arguments}"
        try:
            table = compute(self._hypotheses, self._references) if table is None else table
        except JobError as error:
            return Measure(None, why_absent=str(error))
        return Measure(table, f"{self._signature}|{settings}")

    def entities(self, finder: Finder) -> dict[str, Measure]:
        bleu, rouge = f"{finder.kind}_bleu", f"{finder.kind}_rouge_l"
        if reason := next(filter(None, map(finder.why_not, self._languages)), None):
            return dict.fromkeys((bleu, rouge), Measure(None, why_absent=reason))
        references, described = _reference_entities(self._targets, finder)
        hypotheses = [
            finder.find(text, target.language, target.materials)
            for text, target in zip(self._written, self._targets, strict=True)
        ]
        signature = f"entities:{_listed(map(finder.signature, self._languages))}|{self._unit}|{described}"
        return {
            bleu: Measure(NgramCounts(hypotheses, references).bleu(), signature, finder.found_none),
            rouge: Measure(rouge_l(hypotheses, references), signature, finder.found_none),
        }


def _listed(names: Iterable[str]) -> str:
    return ",".join(sorted(set(names)))


def _references(by_unit: Iterable[Iterable[Tokens]]) -> _References:
    """Leaves out the empty ones. The signature gives their number per unit, and a hash of their content."""
    kept: list[list[Tokens]] = [[tuple(map(sys.intern, each)) for each in unit if each] for unit in by_unit]
    fewest, most = min(map(len, kept)), max(map(len, kept))
    content = digest(sorted(sorted(map(" ".join, unit)) for unit in kept))
    return (kept, f"refs:{fewest if fewest == most else f'{fewest}-{most}'}@{content[:8]}")


# A study scores many runs against the same validation and test references.
@lru_cache(maxsize=4)
def _cut_references(targets: tuple[Target, ...], tokenizer: str) -> _References:
    return _references(
        map(tokenizer_for(tokenizer, each.language).split, each.references) for each in targets
    )


@lru_cache(maxsize=4 * len(KINDS))
def _reference_entities(targets: tuple[Target, ...], finder: Finder) -> _References:
    return _references(
        [finder.find(text, each.language, each.materials) for text in each.references] for each in targets
    )
