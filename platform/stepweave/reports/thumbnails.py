"""Photos at the size that a page needs."""

import base64
import io

from PIL import Image


def small_jpeg(photo: Image.Image, longest: int) -> bytes:
    """Pixels alone: where and when the photo was taken is left behind."""
    small = photo.convert("RGB")
    small.thumbnail((longest, longest))
    small.info.clear()
    small.save(jpeg := io.BytesIO(), "JPEG", quality=82)
    return jpeg.getvalue()


def inline_jpeg(photo: Image.Image, longest: int) -> str:
    """In base64, for a page that must stand alone."""
    return base64.b64encode(small_jpeg(photo, longest)).decode()
