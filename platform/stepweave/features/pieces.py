"""A language model's own tokeniser, which spells any text from pieces of words."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from stepweave.corpus.tokenizers import Tokenizer, visible
from stepweave.digests import digest


@lru_cache(maxsize=2)
def piece_tokenizer(definition: str) -> Tokenizer:
    """`definition` is the content of a tokenizer.json. Steps become single lines: a line break ends one."""
    library = _parsed(definition)

    def split(text: str) -> list[str]:
        line = "".join(f" {word}" for word in visible(text).split())
        return list(library.encode(line, add_special_tokens=False).tokens)

    def join(pieces: Sequence[str]) -> str:
        return " ".join(library.decode(list(map(library.token_to_id, pieces))).split())

    return Tokenizer("pieces", f"pieces@{digest(definition)[:8]}", split, join)


def all_pieces(definition: str) -> list[str]:
    library = _parsed(definition)
    return [library.id_to_token(index) for index in range(library.get_vocab_size())]


def line_end(definition: str) -> int:
    return int(_parsed(definition).encode("\n", add_special_tokens=False).ids[-1])


@lru_cache(maxsize=2)
def _parsed(definition: str) -> Any:
    import tokenizers

    library = tokenizers.Tokenizer.from_str(definition)
    library.encode_special_tokens = True  # a text that spells out "<|endoftext|>" holds ordinary pieces
    library.no_truncation()
    library.no_padding()
    return library
