"""One request to the Chat Completions API, through the `openai` client and its retries."""

import json
import os
from typing import Any

import httpx2
import openai

from stepweave.errors import InputError, JobError
from stepweave.reports.labels import shorten

RETRIES = 8  # after a 429, a 5xx or a lost connection. Their pauses come to about 40 seconds.
PATIENCE = 600  # seconds for one answer
_KEY = "OPENAI_API_KEY"
_POLICY_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")  # Azure's, and OpenAI's
_NO_PROXY = dict.fromkeys(("all://localhost", "all://127.0.0.1", "all://[::1]"))
_GO_ON = "The answers so far are stored, and the same command goes on from them."


class Client:
    """Threads may share it."""

    def __init__(self, address: str) -> None:
        """`address` is always given to the client, which would else fall back on OpenAI's own."""
        self._address, self._key = address, os.environ.get(_KEY, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{_KEY} holds a character that no key has. Set it again.")
        self._openai = openai.OpenAI(
            base_url=address,
            api_key=self._key or "none",  # the client insists on one, and a local server ignores it
            max_retries=RETRIES,
            timeout=httpx2.Timeout(PATIENCE, connect=10),
            http_client=_Connection(follow_redirects=False, mounts=_NO_PROXY),  # to no other address
        )
        # Ollama reads only `max_tokens`. OpenAI's reasoning models refuse that name, and any temperature.
        self._accepted = "max_tokens", True

    def complete(self, model: str, messages: list[Any], max_tokens: int) -> dict[str, Any]:
        """The fields of an `Answer`."""
        return self._complete(model, messages, max_tokens, *self._accepted)

    def _complete(
        self, model: str, messages: list[Any], max_tokens: int, limit: str, is_greedy: bool
    ) -> dict[str, Any]:
        options: dict[str, Any] = {limit: max_tokens} | ({"temperature": 0} if is_greedy else {})
        create = self._openai.chat.completions.with_raw_response.create
        try:
            body = create(model=model, messages=messages, **options).text
        except openai.BadRequestError as error:
            if error.code in _POLICY_CODES:
                return {"content": "", "finish_reason": "content_filter"}
            if limit == "max_tokens" == error.param and "unsupported" in str(error.code):
                return self._complete(model, messages, max_tokens, "max_completion_tokens", is_greedy)
            if is_greedy and "temperature" in error.message:
                return self._complete(model, messages, max_tokens, limit, False)
            raise self._explained(error, model) from None
        except openai.OpenAIError as error:
            raise self._explained(error, model) from None
        self._accepted = limit, is_greedy  # only now: an error may quote a recipe that has that word
        try:
            return _fields(json.loads(body)) | {"is_sampled": not is_greedy}
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise JobError(
                f"{self._address} sent no chat completion, but: {self._quoted(body)}. Check that "
                f"OPENAI_BASE_URL names its API, which usually ends in /v1. {_GO_ON}"
            ) from None

    def _explained(self, error: openai.OpenAIError, model: str) -> Exception:
        address = self._address
        if not isinstance(error, openai.APIStatusError):
            cause = self._quoted(str(error.__cause__ or error))
            return JobError(f"{address} does not answer ({cause}). Check that it is running. {_GO_ON}")
        status = error.status_code
        if status == 401:  # its text may repeat a part of the key
            fault = f"refuses the key in {_KEY}" if self._key else f"wants a key, and {_KEY} is not set"
            return InputError(f"{address} {fault} (401). Set it, and on a cluster set it on every node.")
        said = f"{address} answered {status}: {self._quoted(error.response.text)}."
        if status in (408, 409, 429) or status >= 500:
            return JobError(
                f"{said} Wait, or send fewer requests at once with a lower max_parallel. {_GO_ON}"
            )
        if status in (400, 413, 422):
            return InputError(
                f"{said} Check that it serves {model}, and that this model reads several photos. If the "
                "request is too large, lower max_tokens, resolution, neighbours or shots."
            )
        return InputError(
            f"{said} Check that it serves {model} to you, and that OPENAI_BASE_URL names its API, which "
            "usually ends in /v1."
        )

    def _quoted(self, text: str) -> str:
        return shorten(text.replace(self._key, "…") if self._key else text, 300).rstrip(".") or "nothing"


class _Connection(httpx2.Client):
    """The client retries every failure of a connection, but no error of its own kind."""

    _has_connected = False

    def send(self, *arguments: Any, **options: Any) -> httpx2.Response:
        try:
            response = super().send(*arguments, **options)
        except httpx2.ReadTimeout:  # the server may still finish it, and charge for it
            raise openai.OpenAIError(f"nothing came in {PATIENCE} s") from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            if self._has_connected:
                raise
            raise openai.OpenAIError from error  # a wrong address
        self._has_connected = True
        return response


def _fields(completion: Any) -> dict[str, Any]:
    """Servers put reasoning in a field of its own, or in parts of another type than text. Both are left."""
    choice, usage = completion["choices"][0], completion.get("usage") or {}
    if choice.get("finish_reason") in ("abort", "error"):  # the server's fault, and worth asking again
        raise ValueError
    content = choice["message"].get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part["type"] == "text")
    return {
        "content": content.encode(errors="replace").decode(),
        "finish_reason": "refusal" if choice["message"].get("refusal") else str(choice.get("finish_reason")),
        "prompt_tokens": int(usage.get("prompt_tokens") or 0),
        "completion_tokens": int(usage.get("completion_tokens") or 0),
    }
