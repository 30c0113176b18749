"""Answers cost money. Each is stored as it arrives, under a hash of the server, the model and the request."""

import threading
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, TypeVar

from stepweave.corpus.photos import BadFile, decode_photo
from stepweave.digests import digest
from stepweave.errors import InputError, JobError
from stepweave.evaluation.chat_text import REASONING_END, REASONING_START
from stepweave.evaluation.ranks import Photo
from stepweave.features.messages import Message
from stepweave.reports.labels import count
from stepweave.reports.thumbnails import inline_jpeg
from stepweave.storage import DamagedFile, Location
from stepweave.storage.integrity import (
    create_checked,
    is_whole,
    read_checked_json,
    readable,
    remove_checked,
)
from stepweave.storage.location import json_bytes

A = TypeVar("A")
B = TypeVar("B")

AT_ONCE = 8  # requests, unless the user says otherwise
FAULTS = ("refused", "empty", "cut")
_FORMAT = 1
_HOPELESS = 16  # new answers, if no answer so far is whole


class Receipt(NamedTuple):
    """What a run keeps of an answer."""

    fault: str | None
    prompt_tokens: int
    completion_tokens: int
    is_sampled: bool


@dataclass(frozen=True)
class Answer:
    key: str
    max_tokens: int
    content: str
    finish_reason: str = "stop"
    prompt_tokens: int = 0
    completion_tokens: int = 0  # with any reasoning
    is_sampled: bool = False  # the model refused temperature 0

    @property
    def fault(self) -> str | None:
        if self.finish_reason in ("refusal", "content_filter"):
            return "refused"
        if self.finish_reason in ("length", "model_length"):
            return "cut"
        return None if self._line else "empty"

    @property
    def text(self) -> str:
        """On one line and without reasoning. It is empty unless the answer is whole."""
        return "" if self.fault else self._line

    @property
    def receipt(self) -> Receipt:
        return Receipt(self.fault, self.prompt_tokens, self.completion_tokens, self.is_sampled)

    @property
    def _line(self) -> str:
        # A chat template may have opened the reasoning itself, so that only its end is in the answer.
        return " ".join(REASONING_START.split(REASONING_END.split(self.content)[-1])[0].split())


Ask = Callable[[Sequence[Message]], Answer]


@dataclass(frozen=True)
class Answers:
    """Those of one model on one server."""

    folder: Location
    address: str
    model: str
    max_tokens: int
    resolution: int  # of a photo's longer edge, or 0 for its own

    def key(self, messages: Sequence[Message]) -> str:
        """No photo is read for it. It lacks `max_tokens`, so that raising that repeats only cut answers."""
        named = _as_sent(messages, lambda photo: f"{photo.name} {self.resolution}")
        return digest(self.address, self.model, named)

    def stored(self, key: str) -> Answer | None:
        for file in (self._file(key, is_cut=False), self._file(key, is_cut=True)):
            try:
                answer = Answer(**readable(read_checked_json(file), _FORMAT, file))
            except (FileNotFoundError, DamagedFile):
                continue
            is_too_long = self.max_tokens < min(answer.max_tokens, answer.completion_tokens)
            return replace(answer, finish_reason="length") if is_too_long else answer
        return None

    def store(self, answer: Answer) -> Answer:
        """Of two jobs that asked at once, both go on with the first one's answer."""
        file = self._file(answer.key, answer.fault == "cut")
        if file.exists() and not is_whole(file):
            remove_checked(file)
        with suppress(FileExistsError):
            create_checked(file, json_bytes({"version": _FORMAT, **asdict(answer)}))
        return self.stored(answer.key) or answer

    def forget(self, key: str) -> None:
        remove_checked(self._file(key, is_cut=False))

    def rehearse(self, work: Callable[[A, Ask], B], items: Iterable[A]) -> list[tuple[B, set[str]]]:
        """Asks nothing. Gives each item's result, which holds only if no key of a request is due for it."""

        def one(item: A) -> tuple[B, set[str]]:
            due = set()

            def ask(messages: Sequence[Message]) -> Answer:
                if not (answer := self.stored(key := self.key(messages))):
                    due.add(key)
                return answer or Answer(key, self.max_tokens, content=key)

            return work(item, ask), due

        return self.folder.map(one, items)

    def _file(self, key: str, is_cut: bool) -> Location:
        return self.folder / key[:2] / (f"{key}-{self.max_tokens}.json" if is_cut else f"{key}.json")


class Session:
    """Asks the server for what is not stored. After a failure it sends nothing more."""

    def __init__(self, answers: Answers) -> None:
        from stepweave.served.client import Client  # `openai` takes a second to import

        self._answers, self._client = answers, Client(answers.address)
        self._locks: dict[str, threading.Lock] = {}  # so that equal requests are sent once
        self._new: list[Answer] = []  # until one is whole
        self._has_a_whole_one = False
        self._failure: BaseException | None = None

    def map(self, work: Callable[[A, Ask], B], items: Iterable[A], at_once: int) -> Iterator[B]:
        """The requests that are under way at a failure or at Ctrl-C are awaited, and their answers stored."""
        # Decoding a photo changes the warning filters, which threads share. This block puts them back.
        with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(at_once) as pool:
            try:
                yield from pool.map(lambda item: work(item, self._ask), items)
            except BaseException as error:
                self._failure = error
                raise

    def _ask(self, messages: Sequence[Message]) -> Answer:
        answers = self._answers
        with self._locks.setdefault(key := answers.key(messages), threading.Lock()):
            if self._failure:
                raise self._failure
            if answer := answers.stored(key):
                self._has_a_whole_one |= not answer.fault
                return answer
            try:
                fields = self._client.complete(
                    answers.model, _as_sent(messages, self._url), answers.max_tokens
                )
                answer = answers.store(Answer(key, answers.max_tokens, **fields))
                self._has_a_whole_one |= not answer.fault
                if not self._has_a_whole_one:
                    self._stop_if_hopeless(answer)
            except Exception as error:
                self._failure = error
                raise
            return answer

    def _stop_if_hopeless(self, answer: Answer) -> None:
        self._new.append(answer)
        if len(self._new) >= _HOPELESS:
            require_a_whole_one({each.key: each.receipt for each in list(self._new)}, self._answers)

    def _url(self, photo: Photo) -> str:
        """Upright, and without the metadata that says where it was taken."""
        side = self._answers.resolution
        try:
            image = decode_photo(photo.read(), side)
        except BadFile as reason:
            raise InputError(f"A photo cannot be sent: {reason} `stepweave check` finds it.") from None
        return f"data:image/jpeg;base64,{inline_jpeg(image, side or max(image.size))}"


def tally(receipts: Collection[Receipt]) -> dict[str, int]:
    faults = Counter(each.fault for each in receipts)
    return {
        "requests": len(receipts),
        **{fault: faults[fault] for fault in FAULTS},
        "sampled": sum(each.is_sampled for each in receipts),
        "prompt_tokens": sum(each.prompt_tokens for each in receipts),
        "completion_tokens": sum(each.completion_tokens for each in receipts),
    }


def in_words(counts: dict[str, int], model: str, if_faulty: str) -> str:
    """Of a tally. `if_faulty` says what became of the answers that are not whole."""
    said = (
        f"{model} gave {count(counts['requests'], 'answer')}, for {counts['prompt_tokens']:,} prompt tokens "
        f"and {counts['completion_tokens']:,} completion tokens."
    )
    if any(counts[fault] for fault in FAULTS):
        said += f" Some are not whole ({_faults(counts)}), and {if_faulty}."
    if counts["cut"]:
        said += " A higher max_tokens asks again for the cut ones."
    return said + " It refuses temperature 0, so its answers are samples." * bool(counts["sampled"])


def require_a_whole_one(receipts: Mapping[str, Receipt], answers: Answers) -> None:
    """`receipts` are by their requests' keys."""
    if all(each.fault for each in receipts.values()):
        for key in (key for key, each in receipts.items() if each.fault == "empty"):
            answers.forget(key)  # the server is likely at fault, and may be mended
        counts = tally(receipts.values())
        way_out = (
            f"Raise max_tokens above {answers.max_tokens:,}: a model's reasoning counts towards it."
            if counts["cut"]
            else "Try another prompt, or another model."
        )
        raise JobError(f"{answers.model} gave no whole answer ({_faults(counts)}). {way_out}")


def _faults(counts: dict[str, int]) -> str:
    return ", ".join(f"{counts[fault]:,} {fault}" for fault in FAULTS if counts[fault])


def _as_sent(messages: Sequence[Message], url_of: Callable[[Photo], str]) -> list[Message]:
    def content(parts: Sequence[dict[str, Any]]) -> Any:
        if all(part["type"] == "text" for part in parts):  # some servers take parts only from the user
            return "".join(part["text"] for part in parts)
        return [
            {"type": "image_url", "image_url": {"url": url_of(part["image"])}} if "image" in part else part
            for part in parts
        ]

    return [message | {"content": content(message["content"])} for message in messages]
