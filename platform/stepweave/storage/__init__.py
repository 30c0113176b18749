"""The only door to corpora and workspaces, on a disk or on S3. Every write is whole or absent."""

from stepweave.storage.disk import DiskLocation
from stepweave.storage.location import DamagedFile, Location, StorageError, StoredFile

__all__ = ["DamagedFile", "DiskLocation", "Location", "StorageError", "StoredFile"]
