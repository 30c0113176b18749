"""Who may ask what. Every request to either server passes here first."""

import ipaddress
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

BODY_BYTES = 2_000_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def refusal(status: int, *reasons: str) -> Response:
    return JSONResponse({"reasons": reasons}, status)


@dataclass(frozen=True)
class Guard:
    token: str | None
    cookie: str  # its name. Browsers share cookies between ports, so each server needs its own

    async def __call__(self, request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        response = self._check_visitor(request) or _check_write(request) or await proceed(request)
        response.headers.update(_HEADERS)
        return response

    def _check_visitor(self, request: Request) -> Response | None:
        if self.token is None:
            # Another site can point its own name at this machine, and would then count as the same origin.
            host = request.headers.get("host", "")
            if is_loopback(host) or is_loopback(host.rpartition(":")[0]):
                return None
            return refusal(403, "Open this page as 127.0.0.1 or localhost, or start it with STEPWEAVE_TOKEN.")
        if self._is_token(request.query_params.get("token", "")):
            # Out of the address bar, and out of reach of scripts.
            welcome = RedirectResponse("/", 303)
            welcome.set_cookie(self.cookie, self.token, httponly=True, samesite="lax")
            return welcome
        if self._is_token(request.cookies.get(self.cookie, "")):
            return None
        return refusal(401, "Open the link that the command printed, with its token.")

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), str(self.token).encode())


def _check_write(request: Request) -> Response | None:
    if request.method in ("GET", "HEAD"):
        return None
    headers, host = request.headers, request.headers.get("host")
    is_own_origin = headers.get("origin") in (None, f"http://{host}", f"https://{host}")
    if not is_own_origin or headers.get("sec-fetch-site", "same-origin") != "same-origin":
        return refusal(403, "Another site cannot write here.")
    # No form can send this type, and another site's script cannot without a leave that is never given.
    if headers.get("content-type", "").partition(";")[0].strip() != "application/json":
        return refusal(415, "Send application/json.")
    length = headers.get("content-length", "")
    if "transfer-encoding" in headers or not length.isdecimal() or int(length) > BODY_BYTES:
        return refusal(413, f"Send at most {BODY_BYTES:,} bytes, with their Content-Length.")
    return None
