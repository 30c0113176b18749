"""What both pages share: their files, their way to refuse, and the socket."""

import json
import os
import re
import secrets
import socket
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import AfterValidator

from stepweave.corpus.photos import BadFile, decode_photo
from stepweave.corpus.tokenizers import visible
from stepweave.errors import InputError
from stepweave.reports.thumbnails import small_jpeg
from stepweave.web.guard import Guard, is_loopback, refusal

_STATIC = Path(__file__).with_name("static")
_PHOTO_PIXELS = 1024
_NAME_CHARACTERS = 60
_REPLACED = "This address now serves another corpus or round. Reload the page to see it."


def _person(typed: str) -> str:
    name = " ".join(unicodedata.normalize("NFKC", visible(typed)).split())
    if not (0 < len(name) <= _NAME_CHARACTERS and name.isprintable()):
        raise ValueError(f"give your name, in 1 to {_NAME_CHARACTERS} characters")
    return name


Person = Annotated[str, AfterValidator(_person)]
Photos = Sequence[Callable[[], bytes] | None]  # for each step, what reads its photo


class Refused(Exception):
    def __init__(self, status: int, *reasons: str) -> None:
        self.status, self.reasons = status, reasons


def new_app(page: str, served: str, photos_of: Callable[[str], Photos]) -> FastAPI:
    """`served` names the corpus or the round. `photos_of` gets the key of a procedure or a pair."""

    async def name_subject(response: Response, subject: str = "") -> None:
        """A page may outlive its server, and the next on that port may have the same ids for other things."""
        if subject not in ("", served):
            raise Refused(410, _REPLACED)
        response.headers["Subject"] = served

    # With no OpenAPI address there are no pages of documentation, which load from the internet.
    app = FastAPI(openapi_url=None, dependencies=[Depends(name_subject), Depends(_refuse_half_characters)])
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.get("/")(lambda: FileResponse(_STATIC / f"{page}.html"))
    for kind in (Refused, RequestValidationError, BadFile, InputError, OSError):
        app.add_exception_handler(kind, _explain)
    app.add_exception_handler(404, lambda *_: refusal(404, _REPLACED))  # the other page's routes

    @app.get("/photos/{key}/{step}")
    def photo(key: str, step: int) -> Response:
        """Decoded and encoded anew, so that nothing but a photo's pixels can leave this machine."""
        if not (read := dict(enumerate(photos_of(key))).get(step)):
            raise Refused(404, "This step has no photo.")
        return Response(small_jpeg(decode_photo(read()), _PHOTO_PIXELS), media_type="image/jpeg")

    return app


async def _refuse_half_characters(request: Request) -> None:
    """JSON can escape a lone surrogate, which no answer or file can hold."""
    with suppress(ValueError, RecursionError):
        text = json.dumps(await request.json(), ensure_ascii=False)
        if re.search("[\ud800-\udfff]", text):
            raise Refused(422, "A name has half of a character (a lone surrogate). Retype it.")


def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, Refused):
        return refusal(error.status, *error.reasons)
    if isinstance(error, RequestValidationError):
        return refusal(422, *map(_describe, error.errors()[:5]))
    if isinstance(error, BadFile):
        return refusal(404, str(error))
    return refusal(500, f"The storage failed: {error}")


def _describe(fault: dict[str, Any]) -> str:
    return f"{'.'.join(map(str, fault['loc'][1:]))}: {fault['msg'].removeprefix('Value error, ')}."


def token_for(host: str) -> str | None:
    """Only a loopback address can do without one."""
    given = os.environ.get("STEPWEAVE_TOKEN")
    if given and not re.fullmatch(r"[\w-]{16,200}", given, re.ASCII):
        raise InputError("STEPWEAVE_TOKEN must be 16 to 200 letters, digits, - or _. Change or unset it.")
    return given or (None if is_loopback(host) else secrets.token_urlsafe(24))


class Server:
    """A context that holds the port, so that a busy one is refused before any slow work."""

    def __init__(self, host: str, port: int) -> None:
        self._token = token_for(host)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family)
        except (OSError, OverflowError, TypeError) as error:
            reason = str(getattr(error, "strerror", error)).partition(" (")[0].rstrip(".")
            raise InputError(
                f"Cannot listen on {host}, port {port}: {reason}. Give another --port or --host."
            ) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else each answer waits 40 ms
        self._port = self._socket.getsockname()[1]
        name = socket.gethostname() if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        self.url = f"http://{name}:{self._port}/" + (f"?token={self._token}" if self._token else "")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def run(self, app: FastAPI) -> None:
        """Returns on Ctrl-C, or after `stop`."""
        app.middleware("http")(Guard(self._token, f"stepweave-{self._port}"))
        options: dict[str, Any] = {"ws": "none", "lifespan": "off", "timeout_graceful_shutdown": 5}
        self._uvicorn = uvicorn.Server(uvicorn.Config(app, log_level="error", access_log=False, **options))
        with suppress(KeyboardInterrupt):
            self._uvicorn.run([self._socket])

    def stop(self) -> None:
        self._uvicorn.should_exit = True
