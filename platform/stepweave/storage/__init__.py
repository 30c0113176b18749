"""The only door to corpora and workspaces, on a disk or on S3. Every write is whole or absent."""

import os
import re
from typing import Annotated, Any

from stepweave.errors import InputError
from stepweave.storage.disk import DiskLocation
from stepweave.storage.location import DamagedFile, Location, StorageError, StoredFile

__all__ = [
    "DamagedFile",
    "DiskLocation",
    "Location",
    "LocationInJson",
    "StorageError",
    "StoredFile",
    "location_of",
    "parse_location",
]


def location_of(text: str | os.PathLike[str]) -> Location:
    scheme = re.match(r"(\w+)://", str(text))
    if scheme is None:
        return DiskLocation.resolve(text)
    if scheme[1] != "s3":
        raise InputError(f"{scheme[0]} is not supported. Give a folder on a disk, or s3://bucket/folder.")
    from stepweave.storage.s3 import S3Location  # boto3 is slow to import

    return S3Location.from_uri(str(text))


def parse_location(text: str | os.PathLike[str]) -> Location:
    """For what a user typed: a wrong address is refused at once, where later calls wait out an outage."""
    location = location_of(text)
    location.check_reachable()
    return location


class _AsText:
    @staticmethod
    def __get_pydantic_core_schema__(*_: object) -> Any:
        from pydantic_core import core_schema

        as_text = core_schema.to_string_ser_schema()
        return core_schema.no_info_plain_validator_function(location_of, serialization=as_text)


LocationInJson = Annotated[Location, _AsText]  # for a field that pydantic reads and writes
