import io
import pickle
import unicodedata
from random import Random

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from stepweave.corpus import limits
from stepweave.corpus.photos import BadFile, decode_features, decode_photo, probe_photo, read_file
from stepweave.storage import DiskLocation
from tests.corpus.samples import noise, npy, saved

# Smooth, so that lossy formats keep it, and different under every turn and flip.
ROWS, COLUMNS = np.mgrid[:32, :48]
PIXELS = np.dstack([ROWS * 8, COLUMNS * 5, ROWS + COLUMNS]).astype(np.uint8)
PHOTO = Image.fromarray(PIXELS)
GREY = PIXELS[..., 0]


def mean_error(data, expected):
    photo = decode_photo(data)
    assert photo.mode == "RGB"
    return np.abs(np.asarray(photo, float) - expected).mean()


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *((kind, "RGB") for kind in ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM")),
        ("JPEG", "CMYK"),
        ("TIFF", "CMYK"),
        *((kind, "RGBA") for kind in ("PNG", "WEBP", "HEIF")),
    ],
)
def test_every_format_gives_the_same_picture(kind, mode):
    assert mean_error(saved(PHOTO.convert(mode), kind), PIXELS) < 5


@pytest.mark.parametrize(
    ("kind", "levels"),
    [
        ("PNG", GREY),
        ("PNG", GREY.astype(np.uint16) * 257),
        ("PPM", GREY.astype(np.uint16) * 257),
        ("TIFF", GREY.astype(np.int32)),
        ("TIFF", GREY.astype(np.float32) / 255),
    ],
)
def test_deep_grey_levels_are_scaled(kind, levels):
    assert mean_error(saved(Image.fromarray(levels), kind), GREY[..., None]) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_a_photo_taken_sideways_is_set_upright(kind, orientation, turns):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    assert mean_error(saved(Image.fromarray(np.rot90(PIXELS, turns)), kind, exif=exif.tobytes()), PIXELS) < 5


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_damaged_metadata_does_not_cost_the_photo(kind):
    assert mean_error(saved(PHOTO, kind, exif=b"Exif\0\0not metadata"), PIXELS) < 5


def test_a_ten_bit_heic_is_scaled():
    heic = pillow_heif.from_bytes("RGB;16", PHOTO.size, (PIXELS.astype(np.uint16) * 257).tobytes())
    heic.save(file := io.BytesIO())
    assert mean_error(file.getvalue(), PIXELS) < 5


def test_transparent_parts_are_white():
    assert mean_error(saved(Image.new("RGBA", (4, 4), (0, 0, 0, 0))), 255) == 0
    assert mean_error(saved(Image.new("P", (4, 4)), transparency=0), 255) == 0


@pytest.mark.parametrize("read", [probe_photo, decode_photo])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><title>404</title>", "web page"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "damaged"),
        pytest.param(npy(np.ones(3)), '"features"', id="npy"),
        pytest.param(saved(PHOTO, "EPS"), "none of the formats", id="eps"),
    ],
)
def test_what_is_no_photo_is_called_by_its_name(read, data, cause):
    with pytest.raises(BadFile, match=cause):
        read(data)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_only_decoding_finds_a_photo_that_is_cut_short(kind):
    data = saved(noise(), kind)[:-200]
    probe_photo(data)
    with pytest.raises(BadFile, match="cut short"):
        decode_photo(data)


def test_limits_hold_to_the_pixel_and_the_byte(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PIXELS", 100)
    monkeypatch.setattr(limits, "FILE_BYTES", 3)
    probe_photo(saved(Image.new("L", (100, 1))))
    with pytest.raises(BadFile, match="Scale it down"):
        probe_photo(saved(Image.new("L", (101, 1))))
    (tmp_path / "three").write_bytes(b"123")
    (tmp_path / "four").write_bytes(b"1234")
    assert read_file(DiskLocation(tmp_path), "three") == b"123"
    with pytest.raises(BadFile, match="more than 3 bytes"):
        read_file(DiskLocation(tmp_path), "four")


@pytest.mark.parametrize(("stored", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_a_file_name_from_a_mac_is_found(tmp_path, stored, typed):
    (tmp_path / unicodedata.normalize(stored, "ごぼう.jpg")).write_bytes(b"photo")
    assert read_file(DiskLocation(tmp_path), unicodedata.normalize(typed, "ごぼう.jpg")) == b"photo"


@pytest.mark.parametrize(
    ("path", "cause"), [("b.jpg", "no such file"), (".", "a folder"), ("../a.jpg", "leaves the corpus")]
)
def test_a_path_that_is_no_file_of_the_corpus(tmp_path, path, cause):
    (tmp_path / "corpus").mkdir()
    (tmp_path / "a.jpg").write_bytes(b"photo")
    with pytest.raises(BadFile, match=cause):
        read_file(DiskLocation(tmp_path / "corpus"), path)


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f8", "<i8", "u1"])
@pytest.mark.parametrize("shape", [(4,), (1, 4), (1, 4, 1, 1)])
def test_one_vector_is_read_whatever_its_type_and_spare_axes(dtype, shape):
    vector = decode_features(npy(np.arange(4).astype(dtype).reshape(shape)))
    assert (vector.dtype, vector.tolist()) == (np.float32, [0, 1, 2, 3])


BAD_VECTORS = {
    r"shape \(2, 3\)": npy(np.ones((2, 3))),
    r"shape \(0,\)": npy(np.ones(0)),
    "NaN": npy(np.array([1, np.nan])),
    "too large for float32": npy(np.array([1e300])),
    "object values": npy(np.array([{}], dtype=object)),
    "cut short": npy(np.ones(8))[:-1],
    "pickles are not read": pickle.dumps([1.0]),
    "is a photo": saved(PHOTO),
}


@pytest.mark.parametrize("cause", BAD_VECTORS)
def test_what_is_no_vector_is_called_by_its_name(cause):
    with pytest.raises(BadFile, match=cause):
        decode_features(BAD_VECTORS[cause])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "HEIF", "npy"])
def test_damage_is_a_bad_file_and_never_another_error(kind):
    decode, whole = (
        (decode_features, npy(np.ones(8))) if kind == "npy" else (decode_photo, saved(PHOTO, kind))
    )
    random = Random(0)
    refused = 0
    for _ in range(100):
        data = bytearray(whole)
        start = random.randrange(len(data))
        data[start : start + random.choice([1, 40, len(data)])] = random.randbytes(1)
        try:
            decode(bytes(data))
        except BadFile:
            refused += 1
    assert refused > 20
