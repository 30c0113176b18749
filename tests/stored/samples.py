import functools
import io
import lzma
import tarfile
from pathlib import Path

from tests.commands import Project


@functools.cache
def _decompressed(name):
    return lzma.decompress(Path(__file__).with_name(name).read_bytes())


def unpacked(name, folder):
    with tarfile.open(fileobj=io.BytesIO(_decompressed(name))) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Python 3.11.4 brought it
        archive.extractall(folder)
    return Project(folder)
