"""The message decoders against their inverses."""

import gzip
import math
import struct
import zlib
from itertools import groupby

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.bags import Messages
from tests.sources.reading import picture
from vpr.errors import VprError
from vpr.sources import messages
from vpr.sources.bags.storage import zstd

make = Messages()
seeds, sides = st.integers(0, 1000), st.integers(4, 20).map(lambda half: 2 * half)


def encoded(suffix, pixels):
    return cv2.imencode(suffix, pixels)[1].tobytes()


def mosaic(bgr, pattern):
    cells = np.empty(bgr.shape[:2], bgr.dtype)
    for index, colour in enumerate(pattern):
        cells[index // 2 :: 2, index % 2 :: 2] = bgr[index // 2 :: 2, index % 2 :: 2, "bgr".index(colour)]
    return cells


@given(
    seeds,
    sides,
    sides,
    st.sampled_from(["mono", "bgr", "rgb", "bgra", "rgba"]),
    st.sampled_from([8, 10, 12, 14, 16]),
    st.integers(0, 7),
    st.booleans(),
)
@pytest.mark.parametrize("storage", ["ros1", "mcap"])
def test_raw_images_come_back_exactly(storage, seed, height, width, order, bits, padding, big_endian):
    truth = picture(seed, (height, width) if order == "mono" else (height, width, 3))
    stored = truth if bits == 8 else truth.astype(np.uint16) << (bits - 8)
    if order != "mono":
        planes = dict(zip("bgr", stored.transpose(2, 0, 1), strict=True))
        planes["a"] = np.full_like(planes["b"], np.iinfo(stored.dtype).max)
        stored = np.dstack([planes[name] for name in order])
    message = Messages(storage).image(1, stored, f"{order}{8 if bits == 8 else 16}", "c", padding, big_endian)
    image = messages.image_of(message)
    assert image.dtype == np.uint8 and image.flags.c_contiguous
    np.testing.assert_array_equal(image, truth)


@given(seeds, sides, sides, st.integers(0, 7))
@pytest.mark.parametrize("encoding", ["yuv422", "uyvy", "yuv422_yuy2", "yuyv", "nv21", "nv24", "8UC1"])
def test_yuv_gives_its_luma(encoding, seed, height, width, padding):
    luma, chroma = picture(seed, (height, width)), picture(seed + 1, (height, width))
    packed = {
        "yuv422": [chroma, luma],
        "uyvy": [chroma, luma],
        "yuv422_yuy2": [luma, chroma],
        "yuyv": [luma, chroma],
    }
    message = make.image(1, np.dstack(packed.get(encoding, [luma])), encoding, padding=padding)
    if encoding.startswith("nv"):
        message.data = np.append(message.data, chroma[: height // 2])
    np.testing.assert_array_equal(messages.image_of(message), luma)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_keeps_its_colours(pattern):
    truth = np.full((16, 16, 3), (30, 120, 220), np.uint8)
    cells = mosaic(truth, pattern)
    for message in (
        make.image(1, cells, f"bayer_{pattern}8"),
        make.image(1, cells.astype(np.uint16) * 16, f"bayer_{pattern}16", big_endian=True),
        make.compressed(1, encoded(".png", cells), f"bayer_{pattern}8; png compressed "),
    ):
        np.testing.assert_array_equal(messages.image_of(message), truth)
    grey = make.compressed(1, encoded(".png", cells), f"bayer_{pattern}8; jpeg compressed mono8")
    np.testing.assert_array_equal(messages.image_of(grey), cells)


@pytest.mark.parametrize(
    ("text", "swapped"),
    [
        *((text, False) for text in ("", "png", "jpg", "jpeg", "rgb8", "bgr8; png compressed ")),
        *((f"{raw}; tiff compressed bgr8", False) for raw in ("rgb8", "bgr8", "rgba8", "yuv422")),
        ("rgb8; png compressed ", True),
        ("rgb8; jpeg compressed rgb8", True),
    ],
)
@pytest.mark.parametrize("suffix", [".png", ".tiff"])
def test_compressed_format_strings(text, swapped, suffix):
    truth = picture(0, (8, 12, 3))
    message = make.compressed(1, encoded(suffix, truth[..., ::-1] if swapped else truth), text)
    np.testing.assert_array_equal(messages.image_of(message), truth)


@pytest.mark.parametrize(
    ("encoding", "convert"),
    [
        ("mono16", lambda grey: (29300 + 3 * grey).astype(np.uint16)),  # Hundredths of a kelvin.
        ("16UC1", lambda grey: (7900 + grey).astype(np.uint16)),
        ("16SC1", lambda grey: (5 * grey - 600).astype(np.int16)),
        ("32FC1", lambda grey: (290 + grey / 20).astype(np.float32)),
        ("32FC1", lambda grey: (18 + grey / 20).astype(np.float32)),
    ],
)
def test_thermal_images_fill_the_range_despite_dead_pixels(encoding, convert):
    grey = picture(0, (120, 160)).astype(int)
    stored = convert(grey)
    stored[0, :2] = (0, np.nan) if stored.dtype.kind == "f" else (0, np.iinfo(stored.dtype).max)
    image = messages.image_of(make.image(1, stored, encoding))
    assert np.abs(image - grey)[1:].max() <= 4


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress, zstd.compress])
def test_the_zstd_transport(compress):
    truth = picture(0, (8, 12, 3))
    data = struct.pack("<IIBII", 8, 12, 0, 36, 4) + b"rgb8" + compress(truth[..., ::-1].tobytes())
    np.testing.assert_array_equal(messages.image_of(make.compressed(1, data, "zstd")), truth)
    with pytest.raises(VprError):
        messages.image_of(make.compressed(1, data[:100], "zstd"))


def test_a_blank_thermal_image_stays_blank():
    noise = picture(0).astype(np.uint16) % 4 + 8000
    assert np.ptp(messages.image_of(make.image(1, noise, "mono16"))) <= 3


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"encoding": "h264"}, "h264"),
        ({"height": 49}, "bytes"),
        ({"width": 0}, "0x48"),
        ({"width": 50_000, "height": 50_000}, "megapixels"),
    ],
)
def test_impossible_images_are_refused(change, complaint):
    message = make.image(1, picture(0))
    vars(message).update(change)
    with pytest.raises(VprError, match=complaint):
        messages.image_of(message)


def rvl(depth):
    numbers, previous = [], 0
    runs = [list(run) for _, run in groupby(depth.ravel().tolist(), bool)]
    runs = [[]] * bool(runs[0][0]) + runs + [[]]
    for zeros, values in zip(runs[::2], runs[1::2], strict=False):
        numbers += [len(zeros), len(values)]
        for value in values:
            numbers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
    digits = ""
    for octal in (f"{number:o}" for number in numbers):
        digits += "".join(f"{int(digit) + 8:x}" for digit in octal[:0:-1]) + octal[0]
    words = [int(digits[at : at + 8].ljust(8, "0"), 16) for at in range(0, len(digits), 8)]
    return struct.pack(f"<{2 + len(words)}I", *depth.shape[::-1], *words)


@given(seeds, sides, sides)
def test_every_form_of_depth_gives_metres(seed, height, width):
    random = np.random.default_rng(seed)
    millimetres = (
        random.integers(300, 9000, (height, width)) * random.integers(0, 2, (height, width))
    ).astype("u2")
    known = millimetres > 0
    metres = np.where(known, millimetres / 1000, np.nan).astype(np.float32)
    scale, offset = 100 * 101, 1 - 100 * 101 / 10
    inverse = np.nan_to_num(scale / metres + offset).round().astype(np.uint16)
    header = struct.pack("<iff", 0, scale, offset)
    for message in (
        make.image(1, millimetres, "16UC1", padding=3, big_endian=True),
        make.image(1, metres, "32FC1"),
        make.compressed(1, encoded(".png", millimetres), "16UC1; png compressed "),
        make.compressed(1, header + encoded(".png", millimetres), "16UC1; compressedDepth"),
        make.compressed(1, header + rvl(millimetres), "16UC1; compressedDepth rvl"),
        make.compressed(1, header + encoded(".png", inverse), "32FC1; compressedDepth png"),
        make.compressed(1, header + rvl(inverse), "32FC1; compressedDepth rvl"),
    ):
        np.testing.assert_allclose(messages.depth_of(message), millimetres / 1000, rtol=1e-3)


@given(
    st.binary(max_size=60), st.sampled_from(["jpeg", "16UC1; compressedDepth rvl", "32FC1; compressedDepth"])
)
def test_random_bytes_are_refused_plainly(data, text):
    for decode in (messages.image_of, messages.depth_of):
        with pytest.raises(VprError):
            decode(make.compressed(1, bytes(12) + struct.pack("<II", 4000, 3000) + data[:2] + data[:1], text))
        with pytest.raises(VprError):
            decode(make.compressed(1, b"\xff\xd8\xff" + data, "jpeg"))


def test_fixes():
    fix = messages.fix_of(make.fix(1, 51.5, -0.1, status=2, variances=(4, 9, 25)))
    assert (fix.latitude, fix.longitude, fix.sigma, fix.vertical_sigma) == (51.5, -0.1, 3, 5)
    assert math.isnan(fix.altitude)
    assert math.isnan(messages.fix_of(make.fix(1, 51.5, -0.1)).sigma)
    for latitude, longitude, status in ((51, 1, -1), (51, 1, -2), (math.nan, 1, 0), (0, 0, 0), (91, 1, 0)):
        assert messages.fix_of(make.fix(1, latitude, longitude, status=status)) is None
