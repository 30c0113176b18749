"""Objects on S3, or on the server that `AWS_ENDPOINT_URL` names. Keys come from boto3's usual places."""

import io
import re
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, BinaryIO

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    IncompleteReadError,
    NoCredentialsError,
    ReadTimeoutError,
    ResponseStreamingError,
)

from stepweave.addresses import without_secrets
from stepweave.errors import InputError
from stepweave.storage.location import RECORDS, A, B, Location, StorageError, StoredFile

_THREADS = 16
_CHUNK = 2**19  # bytes that a stream asks for at least
_MULTIPART = 2**26  # bytes from which an upload goes in parts
_BODY_ATTEMPTS, _CONFLICT_ATTEMPTS = 3, 9
_FOOTER = 2**12  # bytes at the end of a Parquet file that are read first
# Each pause is random, up to 20 s. Together they outlast an outage of a minute or two.
_PATIENT = Config(
    retries={"mode": "standard", "total_max_attempts": 16}, connect_timeout=10, max_pool_connections=_THREADS
)
_HASTY = Config(retries={"mode": "standard", "total_max_attempts": 2}, connect_timeout=3, read_timeout=3)


@dataclass(frozen=True)
class S3Location(Location):
    bucket: str
    key: str

    @staticmethod
    def from_uri(uri: str) -> "S3Location":
        bucket, _, key = uri.removeprefix("s3://").partition("/")
        if not re.fullmatch(r"[\w.-]{3,255}", bucket):  # not shown: it may be a key and its secret
            raise InputError(
                "An s3:// address has no bucket's name after the slashes. Write s3://bucket/folder, and give "
                "a server as AWS_ENDPOINT_URL and keys as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        return S3Location(bucket, key.strip("/"))

    def __truediv__(self, name: str) -> "S3Location":
        return S3Location(self.bucket, f"{self._prefix}{name}")

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".rstrip("/")

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    @property
    def parent(self) -> "S3Location":
        return S3Location(self.bucket, self.key.rpartition("/")[0])

    @property
    def uri(self) -> str:
        return str(self)

    @property
    def _prefix(self) -> str:
        return self.key and f"{self.key}/"

    def check_reachable(self) -> None:
        try:
            client = _client(_HASTY)
            server = without_secrets(client.meta.endpoint_url)
            client.list_objects_v2(Bucket=self.bucket, Prefix=self._prefix, MaxKeys=1)
        except NoCredentialsError:
            raise InputError(
                f"{self}: there are no AWS keys. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY."
            ) from None
        except ClientError as error:
            code = error.response["Error"].get("Code")
            if code == "NoSuchBucket":
                raise InputError(
                    f"{self}: {server} has no such bucket. Correct its name, or create it."
                ) from None
            raise InputError(
                f"{self}: {server} refuses to list it ({code}). Check the AWS keys, their rights to this "
                "bucket, and AWS_ENDPOINT_URL."
            ) from None
        except (BotoCoreError, ValueError) as error:
            raise InputError(
                f"{self}: {without_secrets(str(error))}. Check AWS_ENDPOINT_URL and the network."
            ) from None

    def exists(self) -> bool:
        try:
            with self._translated():
                _client().head_object(Bucket=self.bucket, Key=self.key or "/")
        except FileNotFoundError:
            return self.is_folder()
        return True

    def is_folder(self) -> bool:
        with self._translated():
            page = _client().list_objects_v2(Bucket=self.bucket, Prefix=self._prefix, MaxKeys=1)
        return bool(page.get("Contents") or not self.key)

    def children(self, prefix: str = "") -> list[Location]:
        keys = set()
        for page in self._pages(prefix, Delimiter="/"):
            keys |= {each["Key"] for each in page.get("Contents", [])}
            keys |= {each["Prefix"] for each in page.get("CommonPrefixes", [])}
        # A console marks a folder with an empty object of the folder's own name.
        keys -= {self._prefix, f"{self._prefix}{RECORDS}/"}
        return [S3Location(self.bucket, key.rstrip("/")) for key in sorted(keys)]

    def walk(self) -> Iterator[StoredFile]:
        for each in (each for page in self._pages() for each in page.get("Contents", [])):
            location, parts = (
                S3Location(self.bucket, each["Key"]),
                each["Key"].removeprefix(self._prefix).split("/"),
            )
            yield StoredFile(location, tuple(parts), each["Size"], each["LastModified"].timestamp())

    def stamp(self) -> str:
        with self._translated():
            return str(_client().head_object(Bucket=self.bucket, Key=self.key)["ETag"])

    def stamps(self) -> Callable[[str], str | None]:
        objects = (each for page in self._pages() for each in page.get("Contents", []))
        return {each["Key"].removeprefix(self._prefix): each["ETag"] for each in objects}.get

    def open(self) -> BinaryIO:
        return io.BufferedReader(_Ranges(self))

    def read_bytes(self) -> bytes:
        return self.get()[0]

    def get(self, **options: str) -> tuple[bytes, dict[str, Any]]:
        """The content and the headers. boto3 repeats a failed request, but not one whose body broke off."""
        with self._translated():
            for attempts_left in reversed(range(_BODY_ATTEMPTS)):
                answer = _client().get_object(Bucket=self.bucket, Key=self.key, **options)
                try:
                    return answer["Body"].read(), answer
                except (ResponseStreamingError, IncompleteReadError, ReadTimeoutError):
                    if not attempts_left:
                        raise
        raise AssertionError("the last attempt returns or raises")

    def write_bytes(self, data: bytes) -> None:
        with self._translated():
            if len(data) < _MULTIPART:
                _client().put_object(Bucket=self.bucket, Key=self.key, Body=data)
            else:
                _client().upload_fileobj(io.BytesIO(data), self.bucket, self.key)

    def create(self, data: bytes) -> None:
        try:
            with self._translated():
                self._put_if_absent(data)
        except FileExistsError:
            if self.read_bytes() != data:  # else it is ours: boto3 repeats a request whose answer was lost
                raise

    def _put_if_absent(self, data: bytes) -> None:
        """While another such write is under way, S3 answers 409, which boto3 does not repeat."""
        for attempt in range(_CONFLICT_ATTEMPTS):
            try:
                _client().put_object(Bucket=self.bucket, Key=self.key, Body=data, IfNoneMatch="*")
                return
            except ClientError as error:
                if (
                    error.response["ResponseMetadata"]["HTTPStatusCode"] != 409
                    or attempt + 1 == _CONFLICT_ATTEMPTS
                ):
                    raise
            time.sleep(0.05 * 2**attempt)

    def remove(self) -> None:
        with self._translated():
            _client().delete_object(Bucket=self.bucket, Key=self.key)

    def map(self, work: Callable[[A], B], items: Iterable[A]) -> list[B]:
        with ThreadPoolExecutor(_THREADS) as pool:
            return list(pool.map(work, items))

    def _pages(self, prefix: str = "", **options: str) -> Iterator[dict[str, Any]]:
        with self._translated():
            paginator = _client().get_paginator("list_objects_v2")
            yield from paginator.paginate(Bucket=self.bucket, Prefix=self._prefix + prefix, **options)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (ClientError, BotoCoreError, Boto3Error) as error:
            code = error.response["Error"].get("Code") if isinstance(error, ClientError) else None
            if code in ("404", "NoSuchKey"):
                raise FileNotFoundError(f"{self} does not exist") from None
            if code == "PreconditionFailed" and getattr(error, "operation_name", "") == "PutObject":
                raise FileExistsError(f"{self} exists") from None
            if code == "InvalidRange":
                raise EOFError from None
            raise StorageError(
                f"{self}: {without_secrets(str(error))}. Once S3 works, the same command goes on from here."
            ) from None


class _Ranges(io.RawIOBase):
    """An object read a range at a time, so that one column of a shard does not cost the whole of it."""

    def __init__(self, location: S3Location) -> None:
        self._location = location
        self._position = self._held_from = 0
        # Parquet is read from its footer, and then in whole columns, so nothing is gained by reading ahead.
        self._read_ahead = 0 if location.key.endswith(".parquet") else _CHUNK
        try:
            self._held, first = location.get(
                Range=f"bytes=0-{_CHUNK - 1}" if self._read_ahead else f"bytes=-{_FOOTER}"
            )
            self._size = int(first.get("ContentRange", "").rpartition("/")[2] or len(self._held))
            self._held_from = 0 if self._read_ahead else self._size - len(self._held)
            self._version = first["ETag"]
        except EOFError:  # an empty object has no first byte
            self._held, self._size = b"", 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        if not 0 <= self._position - self._held_from < len(self._held):
            span = f"bytes={self._position}-{self._position + max(len(buffer), self._read_ahead) - 1}"
            self._held_from = self._position
            self._held = self._location.get(Range=span, IfMatch=self._version)[0]
        data = memoryview(self._held)[self._position - self._held_from :][: len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@cache
def _client(config: Config = _PATIENT) -> Any:
    return boto3.Session().client("s3", config=config)
