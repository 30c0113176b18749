"""A step's photo or ready feature vector, from the corpus folder to pixels or numbers."""

import io
import math
import re
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, PngImagePlugin, UnidentifiedImageError
from pillow_heif import register_heif_opener

from stepweave.corpus import limits
from stepweave.corpus.paths import BadFile, path_inside_corpus
from stepweave.storage import Location, StorageError

__all__ = ["BadFile", "decode_features", "decode_photo", "probe_photo", "read_file"]

register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)  # HEIC, as phones save
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # a printer's colour profile has megabytes

# Pillow knows more formats, but some of them (EPS) start other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM")
_SMALL_FILE = 2**16  # bytes
_REPLACE = "Replace the file, or set its path to null to count the photo as missing."
_TOO_MANY_PIXELS = f"the photo has more than {limits.PIXELS:,} pixels. Scale it down."
_LOOKALIKES = (
    (rb"\Z", f"the file is empty. {_REPLACE}"),
    (rb"version https://git-lfs", "the file is a Git LFS pointer. Run `git lfs pull` to fetch its content."),
    (rb"\x93NUMPY", 'the file is a .npy array. Give its path as "features", not as "image".'),
    (rb"\s*<", f"the file is a web page or an SVG drawing, as a failed download leaves. {_REPLACE}"),
)


def read_file(corpus: Location, relative_path: str) -> bytes:
    try:
        with _open_any_spelling(corpus, path_inside_corpus(relative_path)) as stream:
            data = stream.read(_SMALL_FILE)  # A read reserves as much memory as it asks for.
            if len(data) == _SMALL_FILE:
                data += stream.read(limits.FILE_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        raise BadFile(
            "no such file. Paths are relative to the corpus folder, and case matters. "
            "Correct the path, or set it to null to count the photo as missing."
        ) from None
    except IsADirectoryError:
        raise BadFile("this is a folder. Give the path of one file in it.") from None
    except UnicodeEncodeError:
        raise BadFile("this system's locale cannot spell the file's name. Set PYTHONUTF8=1.") from None
    except StorageError:
        raise
    except OSError as error:
        raise BadFile(f"the file cannot be read ({error.strerror}). {_REPLACE}") from None
    if len(data) > limits.FILE_BYTES:
        raise BadFile(f"the file has more than {limits.FILE_BYTES:,} bytes. Replace it with a smaller one.")
    return data


def _open_any_spelling(corpus: Location, path: str) -> BinaryIO:
    """Files from a Mac often have é or ご in their names as two characters, where the typed path has one."""
    for spelling in dict.fromkeys([path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD"))]):
        with suppress(FileNotFoundError):
            return (corpus / spelling).open()
    raise FileNotFoundError(path)


def probe_photo(data: bytes) -> None:
    """Raise BadFile if the header shows that this is no usable photo. Damage further on goes unseen."""
    with _opened(data):
        pass


def decode_photo(data: bytes, at_least: int | None = None) -> Image.Image:
    """The photo as a viewer shows it: upright, in 8-bit RGB, and on white where it is transparent.

    With `at_least`, a JPEG may come reduced, which is quicker, while both edges keep that many pixels.
    """
    with _opened(data) as photo:
        if at_least:
            photo.draft(None, (at_least, at_least))
        photo.load()
        with suppress(Exception):  # Damaged metadata leaves the pixels usable, and fails in many ways.
            ImageOps.exif_transpose(photo, in_place=True)
        if photo.mode.startswith(("I", "F")):
            photo = _to_eight_bits(photo)
        if photo.has_transparency_data:
            photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
        return photo.convert("RGB")


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    try:
        # Pillow warns of odd metadata, and of sizes that are within our own limit.
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(data), formats=_FORMATS) as photo,
        ):
            if photo.width * photo.height > limits.PIXELS:
                raise Image.DecompressionBombError
            yield photo
    except Image.DecompressionBombError:
        raise BadFile(_TOO_MANY_PIXELS) from None
    except UnidentifiedImageError:
        unknown = f"the file is damaged, or in none of the formats {', '.join(_FORMATS)}. {_REPLACE}"
        raise BadFile(_lookalike(data) or unknown) from None
    except Exception as error:  # On damaged data, Pillow's decoders raise errors of many kinds.
        raise BadFile(f"the photo is damaged or cut short ({error}). {_REPLACE}") from None


def _to_eight_bits(grey: Image.Image) -> Image.Image:
    """Scale deep grey levels, which Pillow's own conversion would clip to white."""
    levels = np.nan_to_num(np.asarray(grey, dtype=np.float32))
    # Only 16-bit files state their range. For 32-bit ones it is judged from the values.
    if grey.mode.startswith("I;16") or levels.max() > 255:
        levels /= 257
    elif levels.max() <= 1:
        levels *= 255
    return Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))


def decode_features(data: bytes) -> NDArray[np.float32]:
    """The one vector in a .npy file. The header is checked first, so no pickle or false size is acted on."""
    save_again = "Save one vector of numbers with numpy.save."
    stream = io.BytesIO(data)
    try:
        if np.lib.format.read_magic(stream) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
    except Exception:  # The header is Python source, and its parser fails in many ways.
        if data.startswith((b"\xff\xd8\xff", b"\x89PNG")):
            raise BadFile('the file is a photo. Give its path as "image", not as "features".') from None
        raise BadFile(
            f"the file is not a .npy array (.npz, .pt and pickles are not read). {save_again}"
        ) from None
    if dtype.kind not in "fiub":
        raise BadFile(f"the array holds {dtype.name} values, not real numbers. {save_again}")
    width = math.prod(shape)
    if not shape or min(shape) < 1 or max(shape) != width:
        raise BadFile(f"the array has shape {shape}, which is not one vector. {save_again}")
    if len(data) - stream.tell() < width * dtype.itemsize:
        raise BadFile(f"the file is cut short. {save_again}")
    with np.errstate(over="ignore", invalid="ignore"):
        vector = np.frombuffer(data, dtype, count=width, offset=stream.tell()).astype(np.float32)
    if not np.isfinite(vector).all():
        raise BadFile("the vector holds NaN, infinity or a number too large for float32. Compute it again.")
    if (largest := np.abs(vector).max()) > limits.VECTOR_VALUE:
        raise BadFile(
            f"the vector holds {largest:.0e}, and a model's sums overflow beyond {limits.VECTOR_VALUE:.0e}. "
            "Scale the vectors down."
        )
    return vector


def _lookalike(data: bytes) -> str | None:
    return next((reason for start, reason in _LOOKALIKES if re.match(start, data, re.DOTALL)), None)
