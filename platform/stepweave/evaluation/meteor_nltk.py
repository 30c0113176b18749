"""NLTK's METEOR, with a WordNet that is already on the machine. NLTK is imported late: it takes seconds."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from stepweave.evaluation.formulas import Array
from stepweave.evaluation.overlap import Tokens

_DEBIAN_WORDNET = Path("/usr/share/wordnet")
_WORD_CLASSES = 45  # lines of WordNet's `lexnames`
_REMEMBERED_WORDS = 100_000


def why_unavailable() -> str | None:
    if (_DEBIAN_WORDNET / "data.noun").is_file() or _downloaded_wordnet() is not None:
        return None
    return "it needs WordNet: apt install wordnet-base, or python -m nltk.downloader wordnet"


def settings() -> str:
    import nltk

    # From the licence that heads each file. NLTK's reader would first load all the words.
    root = _downloaded_wordnet() or _DEBIAN_WORDNET
    with (root / "data.adj").open("rb") if isinstance(root, Path) else root.join("data.adj").open() as file:
        found = re.search(rb"Word[nN]et (\S+) Copyright", file.read(4096))
    return f"nltk:{nltk.__version__}|wordnet:{found and found[1].decode()}"


def statistics(hypotheses: Sequence[Tokens], references: Sequence[Sequence[Tokens]]) -> Array:
    score = _scorer()
    return np.array([(score(others, own), 1.0) for own, others in zip(hypotheses, references, strict=True)])


@cache
def _scorer() -> Callable[[Sequence[Tokens], Tokens], float]:
    from nltk.stem import PorterStemmer
    from nltk.translate.meteor_score import meteor_score

    # NLTK would stem and look up a word anew each time that it occurs.
    remembered = lru_cache(_REMEMBERED_WORDS)
    return partial(
        meteor_score,
        stemmer=SimpleNamespace(stem=remembered(PorterStemmer().stem)),
        wordnet=SimpleNamespace(synsets=remembered(_wordnet().synsets)),
    )


def _downloaded_wordnet() -> Any:
    import nltk

    for name in ("corpora/wordnet", "corpora/wordnet.zip/wordnet/"):
        try:
            return nltk.data.find(name)
        except LookupError:
            continue
    return None


@cache
def _wordnet() -> Any:
    import nltk
    from nltk.corpus.reader import WordNetCorpusReader

    class Synonyms(WordNetCorpusReader):  # type: ignore[misc]
        """Debian's package lacks the names of word classes and the sense index. Synonyms need neither."""

        def open(self, file: str) -> Any:
            if file == "lexnames":
                return io.StringIO("".join(f"{number} unnamed 0\n" for number in range(_WORD_CLASSES)))
            return super().open(file)

        def map_wn(self, version: str = "") -> None:
            return None

    root = _downloaded_wordnet()
    if root is None:
        root = str(_DEBIAN_WORDNET)
        nltk.data.path.append(root)  # NLTK reads only from the folders on this list
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The multilingual functions")
        return Synonyms(root, omw_reader=None)
