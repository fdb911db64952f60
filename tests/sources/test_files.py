"""Folders, videos and data set layouts."""

import os
import struct
import tracemalloc
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from tests.sources.reading import matrix, notes, picture, read
from vpr.errors import VprError
from vpr.sources.images import find_images, read_image, to_uint8


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), pixels)[1].tobytes())
    return path


def test_a_folder_as_it_really_comes(tmp_path):
    folder, grey, colour = tmp_path / "Fahrt \u00fc \u5199\u771f", picture(0), picture(1, (30, 20, 3))
    save(folder / "IMG_1.PNG", grey)
    save(folder / "img_2.png", np.dstack([colour, np.full((30, 20), 255, np.uint8)]))
    (folder / "img_3.jpg").write_bytes(b"")
    (folder / "img_4.jpg").symlink_to("gone")
    save(folder / "Img_10.Tiff", grey.astype(np.uint16) * 257)
    (folder / "img_11.png").symlink_to(save(tmp_path / "elsewhere.png", grey.astype(np.uint16) * 16))
    Image.fromarray(grey).convert("P").save(folder / "img_12 \u00e9.png")
    for stray in ("Thumbs.db", "notes.txt", "._IMG_1.PNG", ".DS_Store"):
        (folder / stray).write_text("x")
    save(folder / "sub.jpg/img_0.png", grey)

    frames, source = read(folder)
    assert [frame.id for frame in frames] == [0, 1, 4, 5, 6] and source.total == 7
    for frame, truth in zip(frames, [grey, colour, grey, grey, np.dstack([grey] * 3)], strict=True):
        np.testing.assert_array_equal(frame.image, truth)
        assert frame.stamp is None
    assert source.skipped == {"unreadable image": 2} and "img_3.jpg" in notes(source)
    (folder / "sub.jpg/loop").symlink_to(folder)
    assert len(find_images(folder, recursive=True)) == 8


@pytest.mark.parametrize(
    "names",
    [
        ["9.75.png", "10.png", "10.05.png", "10.125.png", "10.25.png", "10.5.png"],
        ["t_0.25s.png", "t_0.5s.png", "t_1s.png", "t_1.5s.png"],
        ["0.25/1.png", "0.5/1.png", "2/1.png"],
        ["1.2.png", "1.9.png", "1.10.png", "1.11.png", "2.1.png"],
        ["2024.3.5.png", "2024.3.15.png", "2024.11.1.png"],
    ],
)
def test_numbers_in_names_are_ordered_by_value(tmp_path, names):
    for name in names:
        save(tmp_path / name, picture(0))
    assert [frame.name for frame in read(tmp_path, recursive=True)[0]] == names


def test_exif_orientation_and_position(tmp_path):
    upright = np.zeros((40, 60), np.uint8)
    upright[:20, :20] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (33, 51, 36), 3: "W", 4: (70, 30, 0), 5: b"\1", 6: 12.5}
    for name in ("a.jpg", "b.png"):
        Image.fromarray(np.rot90(upright)).save(tmp_path / name, exif=exif)
    pillow_heif.from_pillow(Image.fromarray(np.rot90(upright))).save(tmp_path / "c.HEIC", exif=exif.tobytes())
    (tmp_path / "d.heic").symlink_to("a.jpg")
    frames, _ = read(tmp_path)
    assert len(frames) == 4
    for frame in frames:
        np.testing.assert_array_equal(frame.image > 127, upright > 127)
        assert (frame.gps.latitude, frame.gps.longitude, frame.gps.altitude) == pytest.approx(
            (-33.86, -70.5, -12.5)
        )


@pytest.mark.parametrize(("mode", "pixel"), [("RGB", (200, 100, 30)), ("RGBA", (200, 100, 30, 255))])
def test_heic_colours_and_damage(tmp_path, mode, pixel):
    path = tmp_path / "a.heic"
    pillow_heif.from_pillow(Image.new(mode, (101, 67), pixel)).save(path)
    np.testing.assert_allclose(read_image(path), np.full((67, 101, 3), (30, 100, 200)), atol=4)
    for size in (path.stat().st_size - 20, 40):
        os.truncate(path, size)
        with pytest.raises(VprError, match="cut short"):
            read_image(path)


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_a_deep_image_is_converted_in_little_more_than_its_own_memory(dtype):
    samples = np.tile((picture(0, (8, 4096)) + np.uint16(30_000)).astype(dtype), (1024, 1))
    tracemalloc.start()
    converted = to_uint8(samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * samples.nbytes and (converted[-8:] == converted[:8]).all()
    np.testing.assert_allclose(converted[:8], picture(0, (8, 4096)), atol=3)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [11_000, 60_000])
def test_an_oversized_image_is_refused_from_its_header(tmp_path, side):
    data = bytearray(cv2.imencode(".png", picture(0))[1])
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(VprError, match="120 megapixels"):
        read_image(tmp_path / "huge.png")


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_half_an_image_is_not_passed_off_as_whole(tmp_path, suffix):
    file = save(tmp_path / f"a{suffix}", picture(0, (200, 200)))
    os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(VprError, match="cut short"):
        read_image(file)


def test_only_large_photos_are_decoded_reduced(tmp_path):
    for shape, expected in (((1080, 1920), (1080, 1920)), ((3000, 4000), (1500, 2000))):
        assert read_image(save(tmp_path / "a.jpg", np.zeros(shape, np.uint8)), 320).shape[:2] == expected


def test_bad_paths_get_a_remedy(tmp_path):
    for name in ("empty", "phone", "two/a", "two/b"):
        (tmp_path / name).mkdir(parents=True)
    for name in ("two/a/1.png", "two/b/1.png"):
        save(tmp_path / name, picture(0))
    for name in ("notes.txt", "x.mp4", "x.bag", "two/b/1.png", "phone/a.DNG"):
        (tmp_path / name).write_text("text " * 400)
    for name, complaint in {
        "missing": "does not exist",
        "empty": "holds no images",
        "phone": "convert them to JPEG",
        "two": r"subfolders \(a, b\)",
        "two/a/1.png": "single image",
        "two/b": "no image .* can be read",
        "notes.txt": "not a bag or a video",
        "x.mp4": "damaged",
        "x.bag": "damaged",
    }.items():
        with pytest.raises(VprError, match=complaint):
            read(tmp_path / name)


def test_rate_stamps_plain_images_and_thins_stamped_ones(tmp_path):
    for index in range(30):
        save(tmp_path / f"plain/{index}.png", picture(0))
        save(tmp_path / f"stamped/{1_700_000_000 + index / 30 + index % 2 / 500}.png", picture(0))
    assert [frame.stamp for frame in read(tmp_path / "plain", rate=4)[0]] == [
        index / 4 for index in range(30)
    ]
    assert [frame.id for frame in read(tmp_path / "stamped", rate=10)[0]] == list(range(0, 30, 3))
    assert len(read(tmp_path / "stamped", rate=30)[0]) == 30


@pytest.mark.parametrize(("name", "codec"), [("a 100%d \u00e9.MP4", "mp4v"), ("a.avi", "MJPG")])
def test_video(tmp_path, name, codec):
    plain = tmp_path / f"plain{name[-4:].lower()}"
    writer = cv2.VideoWriter(str(plain), cv2.VideoWriter.fourcc(*codec), 20, (64, 48))
    for index in range(40):
        writer.write(np.dstack([picture(index) // 8 + 5 * index] * 3))
    writer.release()
    path = plain.rename(tmp_path / name)
    frames, source = read(path, rate=10)
    assert source.total == 40 and not source.notes
    assert [frame.stamp for frame in frames] == pytest.approx(np.arange(20) / 10)
    assert [frame.image.mean() for frame in frames] == pytest.approx(15.5 + 10 * np.arange(20), abs=4)
    (tmp_path / os.fsdecode(b"\xe9.avi")).symlink_to(path)
    with pytest.raises(VprError, match="rename"):
        read(tmp_path / os.fsdecode(b"\xe9.avi"))
    if codec == "MJPG":
        os.truncate(path, path.stat().st_size // 2)
        frames, source = read(path)
        assert len(frames) > 15 and "of the 40 frames" in notes(source)


def test_euroc(data):
    folder = data / "euroc_v1_01_sparse"
    frames, _ = read(folder, rate=0.1)
    first = frames[0]
    assert first.stamp == pytest.approx(1403715273.262143, abs=1e-6) and first.pose is None
    assert first.right.shape == first.image.shape == (480, 752) and (first.right != first.image).any()
    assert (first.camera.matrix[0, 0], first.camera.distortion[3]) == (458.654, 1.76187114e-05)
    assert first.camera.left_from_right[:3, 3] == pytest.approx((0.110, 0, 0), abs=1e-3)
    posed = read(folder / "mav0", folder / "groundtruth.txt", rate=0.1)[0][0]
    assert posed.pose[:3, 3] == pytest.approx((0.878895, 2.1834, 0.948427), abs=1e-5)


def test_tum(tmp_path):
    for kind, delay, pixels in (
        ("rgb", 0, picture(0, (480, 640))),
        ("depth", 0.01, np.full((480, 640), 7500, "u2")),
    ):
        stamps = [f"{1305031102 + index + delay:.6f}" for index in range(3 if kind == "rgb" else 2)]
        lines = [f"{stamp} {kind}/{save(tmp_path / kind / f'{stamp}.png', pixels).name}" for stamp in stamps]
        comments = ["# images", "# file: 'rgbd_dataset_freiburg1_xyz.bag'", "# timestamp filename"]
        (tmp_path / f"{kind}.txt").write_text("\n".join(comments + lines))
    (tmp_path / "groundtruth.txt").write_text("1305031102 1 2 3 0 0 0 1\n")
    frames, _ = read(tmp_path)
    assert [frame.depth is not None and frame.depth[0, 0] for frame in frames] == [1.5, 1.5, False]
    assert frames[0].camera.matrix[0, 0] == 517.3 and frames[0].pose is None
    camera = read(tmp_path, intrinsics=(525, 525, 319.5, 239.5))[0][0].camera
    assert camera.matrix[0, 0] == 525 and (camera.body_from_camera == np.eye(4)).all()


@pytest.mark.parametrize(("first", "offset"), [(0, 0.0), (2, -0.06)])
def test_kitti(tmp_path, first, offset):
    for number in (first, first + 1):
        for index in (0, 2):
            save(tmp_path / f"image_{number}/{index:06}.png", picture(number))
    (tmp_path / "times.txt").write_text("0.000000e+00\n1.036e-01\n2.072e-01\n")
    lines = [f"P{n}: 700 0 600 {-700 * x} 0 700 180 0 0 0 1 0" for n, x in enumerate((0, 0.54, -0.06, 0.48))]
    (tmp_path / "calib.txt").write_text("\n".join(lines))
    frames, _ = read(tmp_path)
    assert [frame.stamp for frame in frames] == [0, 0.2072]
    np.testing.assert_array_equal(frames[1].right, picture(first + 1))
    np.testing.assert_allclose(frames[0].camera.left_from_right, matrix((0.54, 0, 0)))
    np.testing.assert_allclose(frames[0].camera.body_from_camera, matrix((offset, 0, 0)))


ROS_CALIBRATION = """image_width: 128
image_height: 96
camera_matrix: {rows: 3, cols: 3, data: [200, 0, 63.5, 0, 200, 47.5, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [1e-1, 0, 0, 0, 0]}
"""
KALIBR_CALIBRATION = """cam0:
  intrinsics: [200, 200, 63.5, 47.5]
  resolution: [128, 96]
  distortion_model: radtan
  distortion_coeffs: [0.1, 0, 0, 0]
"""


@pytest.mark.parametrize("text", [ROS_CALIBRATION, KALIBR_CALIBRATION])
def test_a_calibration_file(tmp_path, text):
    save(tmp_path / "1.png", picture(0))
    file = tmp_path / "camera.yaml"
    file.write_text(text)
    camera = read(tmp_path, calibration=file, body_from_camera=(1, 2, 3, 0, 0, 0, 1))[0][0].camera
    np.testing.assert_allclose(camera.matrix, [[100, 0, 31.5], [0, 100, 23.5], [0, 0, 1]])
    assert (camera.distortion[0], camera.body_from_camera[2, 3]) == (0.1, 3)
    for old, new, complaint in (("96", "72", "is for 128x72 images"), ("200, ", "", "needs . numbers")):
        file.write_text(text.replace(old, new))
        with pytest.raises(VprError, match=complaint):
            read(tmp_path, calibration=file)
