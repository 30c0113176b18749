"""The only door to corpora and workspaces, on a disk or on S3. Every write is whole or absent."""

from stepweave.storage.disk import DiskLocation
from stepweave.storage.location import Location, StorageError, StoredFile

__all__ = ["DiskLocation", "Location", "StorageError", "StoredFile"]
