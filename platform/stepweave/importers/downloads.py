"""Fetches photos over HTTP, a few at a time, trying again where the fault may pass."""

import time
from collections import Counter
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import HTTPError

from stepweave.corpus import limits
from stepweave.corpus.paths import BadFile

DOWNLOAD_SECONDS = 120  # for one photo
DOWNLOAD_TRIES = 4
DOWNLOADS_AT_ONCE = 4

_TRANSIENT = (408, 429, 500, 502, 503, 504)
_FIRST_WAIT = 0.5  # seconds; it doubles
_SILENCE = 20  # seconds
_FAILURES_OF_A_HOST = 20  # in a row, after which a million further URLs need not each wait for it


class _Transient(Exception):
    def __init__(self, cause: str, retry_after: str = "") -> None:
        super().__init__(cause)
        self.seconds = min(int(retry_after[:9]), DOWNLOAD_SECONDS) if retry_after.isdecimal() else 0


class Downloader:
    def __init__(self) -> None:
        self._session = requests.Session()
        self._session.headers["User-Agent"] = "stepweave"
        self._failures = Counter[str]()
        self._refused: dict[str, str] = {}

    def close(self) -> None:
        self._session.close()

    def fetch(self, url: str) -> bytes:
        if url not in self._refused:
            try:
                return self._with_retries(url)
            except (BadFile, ValueError, requests.RequestException) as error:
                self._refused[url] = str(error)
        raise BadFile(self._refused[url])

    def _with_retries(self, url: str) -> bytes:
        host = urlsplit(url).netloc
        if self._failures[host] >= _FAILURES_OF_A_HOST:
            raise BadFile(f"not tried, after {_FAILURES_OF_A_HOST} failures of its host in a row.")
        tries = 0
        while True:
            try:
                data = self._once(url)
            except _Transient as fault:
                if (tries := tries + 1) == DOWNLOAD_TRIES:
                    self._failures[host] += 1
                    raise BadFile(f"{fault}, in {tries} tries.") from None
                time.sleep(fault.seconds or _FIRST_WAIT * 2 ** (tries - 1))
            else:
                self._failures[host] = 0
                return data

    def _once(self, url: str) -> bytes:
        """urllib3's own retries end at the headers, and most transfers break after them."""
        deadline, data = time.monotonic() + DOWNLOAD_SECONDS, bytearray()
        try:
            with self._session.get(url, stream=True, timeout=_SILENCE) as response:
                if response.status_code in _TRANSIENT:
                    raise _Transient(f"HTTP {response.status_code}", response.headers.get("Retry-After", ""))
                if not response.ok:
                    raise BadFile(f"HTTP {response.status_code}.")
                # read1 returns what has come, so that a trickle meets the deadline too.
                while chunk := response.raw.read1(2**16, decode_content=True):
                    data += chunk
                    if len(data) > limits.FILE_BYTES:
                        raise BadFile(f"it has more than {limits.FILE_BYTES:,} bytes.")
                    if time.monotonic() > deadline:
                        raise BadFile(f"it takes more than {DOWNLOAD_SECONDS} seconds.")
        except (requests.ConnectionError, requests.Timeout, HTTPError) as error:
            raise _Transient(f"the connection failed ({type(error).__name__})") from None
        return bytes(data)
