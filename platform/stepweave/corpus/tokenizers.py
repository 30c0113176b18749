"""Text to tokens and back, the same in training and in scoring. Libraries load on first use."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module, metadata
from typing import Any

from stepweave.corpus.languages import UNSPACED_SCRIPTS, language_code
from stepweave.errors import InputError
from stepweave.extras import install_command

TOKENIZERS = ("auto", "whitespace", "characters", "en", "ja", "zh")

# Part of every signature. Raise it whenever a change to this file can cut some text differently.
_RULES_VERSION = 1

# The libraries that cut text or find its verbs. Keys name these versions, whichever are installed, so that an
# upgrade retrains nothing. If a release cuts text differently, tests/golden names the stage version to raise.
KEYED_VERSIONS = {
    "nltk": "3.10.4",
    "textblob": "0.20.1",
    "fugashi": "1.5.2",
    "unidic-lite": "1.0.8",
    "rjieba": "0.2.2",
}
LIBRARIES = {"en": ("nltk",), "ja": ("fugashi", "unidic-lite"), "zh": ("rjieba",)}  # by tokeniser

_SENTENCE_ENDS = frozenset(".!?。！？")


@dataclass(frozen=True)
class Tokenizer:
    name: str
    signature: str  # equal signatures cut text alike
    split: Callable[[str], list[str]]
    join: Callable[[Sequence[str]], str]


@cache
def tokenizer_for(setting: str, language: str | None) -> Tokenizer:
    """The tokeniser that the `tokenizer` setting picks for a procedure in this language."""
    split: Callable[[str], list[str]]
    join: Callable[[Sequence[str]], str]
    match name := _name_for(setting, language):
        case "whitespace":
            split, join = _split_whitespace, " ".join
        case "characters":
            split, join = _split_characters, "".join
        case "en":
            split, join = _split_english, _join_english
        case "ja":
            _require("Japanese", "ja", "fugashi", "unidic_lite")
            split, join = _split_japanese, _join_unspaced
        case "zh":
            _require("Chinese", "zh", "rjieba")
            split, join = _split_chinese, _join_unspaced
        case _:
            raise InputError(f"tokenizer is {setting!r}; give one of {', '.join(TOKENIZERS)}.")
    return Tokenizer(name, _signature(name, metadata.version), split, join)


def tokenizer_key(setting: str, language: str | None) -> str:
    """What stands for that tokeniser in a key. It is the same whatever is installed."""
    return _signature(_name_for(setting, language), KEYED_VERSIONS.__getitem__)


def _name_for(setting: str, language: str | None) -> str:
    if setting != "auto":
        return setting
    code = language_code(language or "en")
    if code in ("ja", "zh"):
        return code
    return "characters" if code in UNSPACED_SCRIPTS else "en"


def _signature(name: str, version: Callable[[str], str]) -> str:
    libraries = (f"{library}-{version(library)}" for library in LIBRARIES.get(name, ()))
    return "+".join([f"{name}-{_RULES_VERSION}", *libraries])


def _require(language: str, extra: str, *modules: str) -> None:
    try:
        for module in modules:
            import_module(module)
    except ImportError as error:
        raise InputError(
            f"{language} text needs a word segmenter, and {error.name} is not installed. "
            f"Run {install_command(extra)}, or set tokenizer=characters."
        ) from None


# Control characters, soft hyphens, zero-width spaces and direction marks, as pasted text brings them.
# The joiners U+200C and U+200D stay, since they are part of Persian and Indic spelling.
_INVISIBLE = re.compile(
    r"[\0-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
)
# Ligatures, wide letters and digits, and narrow kana. NFKC on the whole text would make 1½ into 11⁄2.
_OTHER_FORMS = re.compile(r"[\ufb00-\ufb06\uff10-\uff19\uff21-\uff3a\uff41-\uff5a\uff61-\uff9f]+")


def visible(text: str) -> str:
    return _INVISIBLE.sub("", text)


def fold(text: str) -> str:
    """One spelling for texts that read alike."""
    text = _OTHER_FORMS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), visible(text))
    return unicodedata.normalize("NFC", text.lower())


def _split_whitespace(text: str) -> list[str]:
    return unicodedata.normalize("NFC", text).split()


def _split_characters(text: str) -> list[str]:
    return list("".join(fold(text).split()))


# English. nltk's Treebank rules expect one sentence, and finding sentences needs downloaded data. So the
# rules get one chunk (a run between spaces) at a time, and the stop that ends any chunk is split off.

_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")
# Marks that the rules would rewrite (quotes) or leave inside a word, and brackets, which hide "(e.g.".
_OTHER_STOPS = "…،؛؟।。、，！？"
_ALWAYS_APART = re.compile(rf"""(''|["()\[\]–—{_OTHER_STOPS}])""")
_ABBREVIATION = re.compile(r"(?:[a-z]\.){2,}|(?:approx|dr|mr|mrs|ms|vs)\.")
# Asking the rules is most of the time that cutting takes. They leave whole a word that is none of these.
_PLAIN_WORD = re.compile(r"(?!cannot|gimme|gonna|gotta|lemme|wanna)([^\W_]+)([.,;:!?]?)")
_CLINGS_LEFT = re.compile(rf"[.,;:!?%)\]}}{_OTHER_STOPS}]|\.+|n't|'(?:s|m|d|ll|re|ve)")
_CLINGS_RIGHT = frozenset("([{$#")
_LONGEST_CLINGING_RUN = 8
# Characters read for one chunk. The rules peel one mark at a time off a long run, which is quadratic.
_MOST_REREAD = 1_000_000


@cache
def _treebank() -> Any:
    from nltk.tokenize import NLTKWordTokenizer

    return lru_cache(1024)(NLTKWordTokenizer().tokenize)  # a long run of marks repeats its pieces


@lru_cache(maxsize=200_000)
def _split_chunk(chunk: str) -> tuple[str, ...]:
    """Cut until nothing changes, so that each token, when read alone, is that same token."""
    if (plain := _PLAIN_WORD.fullmatch(chunk)) and not _ABBREVIATION.fullmatch(chunk):
        return tuple(filter(None, plain.groups()))
    tokens = []
    pending, read = [chunk], 0
    while pending:
        piece = pending.pop()
        if (read := read + len(piece)) > _MOST_REREAD:
            tokens += re.findall(r"\w+|\S", piece)
            continue
        parts = [part for part in _ALWAYS_APART.split(piece) if part]
        if len(parts) == 1 and not _ABBREVIATION.fullmatch(piece):
            parts = _treebank()(piece)
        if len(parts) == 1:
            tokens.append(piece)
        else:
            pending.extend(reversed(parts))
    return tuple(tokens)


def _split_english(text: str) -> list[str]:
    chunks = fold(text).translate(_STRAIGHT_QUOTES).split()
    return [token for chunk in chunks for token in _split_chunk(chunk)]


def _join_english(tokens: Sequence[str]) -> str:
    """Close up punctuation, but only where splitting gives the same tokens back."""
    chunks: list[list[str]] = []
    in_quotes = after_opening = False
    for token in tokens:
        clings = after_opening or _CLINGS_LEFT.fullmatch(token) or (token == '"' and in_quotes)
        if chunks and clings and _survives_closing_up([*chunks[-1], token]):
            chunks[-1].append(token)
        else:
            chunks.append([token])
        in_quotes ^= token == '"'
        after_opening = token in _CLINGS_RIGHT or (token == '"' and in_quotes)
    return " ".join(map("".join, chunks))


def _survives_closing_up(tokens: list[str]) -> bool:
    return len(tokens) <= _LONGEST_CLINGING_RUN and _split_english("".join(tokens)) == tokens


# Japanese and Chinese. The segmenters read text that is already closed up as `join` leaves it. Otherwise
# a writer's optional spaces would steer the cuts, and a perfect prediction would not match its reference.

_SPACED = r"[0-9a-z\xe0-\u052f\uac00-\ud7a3]"  # digits, Latin, Greek, Cyrillic and Hangul
_OPTIONAL_SPACE = re.compile(f"(?<!{_SPACED}) | (?!{_SPACED})")


@cache
def _mecab() -> Any:
    import fugashi
    import unidic_lite

    # The dictionary is named, since fugashi would prefer another one that happens to be installed.
    return fugashi.GenericTagger(f'-Owakati -r "{unidic_lite.DICDIR}/mecabrc" -d "{unidic_lite.DICDIR}"')


def _split_japanese(text: str) -> list[str]:
    words: str = _mecab().parse(_join_unspaced(fold(text).split()))
    return words.split()


def _split_chinese(text: str) -> list[str]:
    import rjieba

    return " ".join(rjieba.cut(_join_unspaced(fold(text).split()))).split()


def _join_unspaced(tokens: Sequence[str]) -> str:
    """No spaces, except between numbers or words of a spaced script, which would otherwise fuse."""
    return _OPTIONAL_SPACE.sub("", " ".join(tokens))


def sentence_slices(tokens: Sequence[str]) -> Iterator[slice]:
    start = 0
    for end, token in enumerate(tokens, start=1):
        if token in _SENTENCE_ENDS or end == len(tokens):
            yield slice(start, end)
            start = end


def sentences(text: str, tokenizer: Tokenizer) -> Iterator[list[str]]:
    """By sentences, a step is read alike on its own line and inside a paragraph."""
    for line in text.split("\n"):
        tokens = tokenizer.split(line)
        yield from (tokens[part] for part in sentence_slices(tokens))
