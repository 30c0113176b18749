"""Where a text's ingredient and action sequences come from: a trained tagger, or else a fallback."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from stepweave.corpus.languages import UNSPACED
from stepweave.corpus.tokenizers import sentences, tokenizer_for
from stepweave.errors import InputError
from stepweave.evaluation.entities import verbs
from stepweave.evaluation.entities.crf import Tagger, load_tagger
from stepweave.evaluation.entities.mentions import mentions
from stepweave.extras import install_command

KINDS = ("ingredient", "action")

_ARTICLES = ("a", "an", "the")
_REMEMBERED_SENTENCES = 20_000


@dataclass(frozen=True)
class _TaggerFinder:
    kind: str
    tagger: Tagger

    @property
    def found_none(self) -> str:
        return f"the tagger finds no {self.kind} in any reference"

    def why_not(self, language: str) -> str | None:
        if self.kind not in self.tagger.kinds:
            return f"the tagger was trained on text with no {self.kind} labels"
        # Labelled files state no language, and their script does not tell German from English.
        if language != self.tagger.language and (language in UNSPACED or self.tagger.language in UNSPACED):
            return f"the tagger was trained on {self.tagger.language}, and there is text in {language}"
        return None

    def signature(self, language: str) -> str:
        return (
            f"tagger@{self.tagger.digest[:8]} on {tokenizer_for(self.tagger.tokenizer, language).signature}"
        )

    def find(self, text: str, language: str, materials: Sequence[str]) -> list[str]:
        return [
            name
            for tokens in sentences(text, tokenizer_for(self.tagger.tokenizer, language))
            for kind, name in _named_entities(self.tagger, tuple(tokens))
            if kind == self.kind
        ]


# Both kinds come from one pass, and hiding a photo leaves most of a model's sentences as they were.
@lru_cache(_REMEMBERED_SENTENCES)
def _named_entities(tagger: Tagger, tokens: tuple[str, ...]) -> list[tuple[str, str]]:
    return [
        (kind, " ".join(word for word in map(str.lower, tokens[start:end]) if word not in _ARTICLES))
        for kind, start, end in tagger.tag(tokens)
    ]


@dataclass(frozen=True)
class _MaterialFinder:
    kind = "ingredient"
    found_none = "no reference names anything on its materials list; list the materials, or give a tagger"

    def why_not(self, language: str) -> str | None:
        try:
            tokenizer_for("auto", language)
        except InputError:
            return f"finding materials needs a word segmenter: run {install_command(language)}"
        return None

    def signature(self, language: str) -> str:
        return f"materials list on {tokenizer_for('auto', language).signature}"

    def find(self, text: str, language: str, materials: Sequence[str]) -> list[str]:
        return mentions(text, materials, tokenizer_for("auto", language))


@dataclass(frozen=True)
class _VerbFinder:
    kind = "action"
    found_none = "no reference has a verb"

    def why_not(self, language: str) -> str | None:
        return verbs.why_unavailable(language)

    def signature(self, language: str) -> str:
        return f"verbs by {verbs.source(language)}"

    def find(self, text: str, language: str, materials: Sequence[str]) -> list[str]:
        return verbs.verbs_in(text, language)


# Equal finders find the same, so that what they found in references can be kept. `found_none` says why the
# scores are absent if no reference has an entity.
Finder = _TaggerFinder | _MaterialFinder | _VerbFinder


def finder_for(kind: str, tagger: str | None) -> Finder:
    if tagger is not None:
        return _TaggerFinder(kind, load_tagger(tagger))
    return _MaterialFinder() if kind == "ingredient" else _VerbFinder()
