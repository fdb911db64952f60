import cv2
import numpy as np
import pytest
from pyproj import Geod

from vpr.demo.drive import BASELINE, GPS_SIGMA, Drive
from vpr.demo.recording import record_bag
from vpr.sources.opening import open_source


def grey(image):
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32)


def warp_error(frame, other_image, other_from_camera):
    """The mean grey-level difference after carrying every pixel into another view by its depth."""
    matrix, depth = frame.camera.matrix, frame.depth
    rows, columns = np.indices(depth.shape)
    points = np.dstack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(matrix).T * depth[..., None]
    seen = (points @ other_from_camera[:3, :3].T + other_from_camera[:3, 3]) @ matrix.T
    with np.errstate(invalid="ignore", divide="ignore"):
        pixels = (seen[..., :2] / seen[..., 2:]).astype(np.float32)
    valid = (depth > 0) & (pixels > 1).all(axis=2) & (pixels < np.array(depth.shape[::-1]) - 2).all(axis=2)
    warped = cv2.remap(grey(other_image), pixels, None, cv2.INTER_LINEAR)
    return np.abs(warped - grey(frame.image))[valid].mean()


@pytest.mark.parametrize("index", [0, 60, 300])
def test_images_agree_with_depth_poses_and_intrinsics(index):
    drive = Drive(stereo=True)
    frame, cameras = drive[index], drive.truth @ drive.camera.body_from_camera
    motion = np.linalg.inv(cameras[index + 1]) @ cameras[index]
    to_right = np.linalg.inv(drive.camera.left_from_right)
    assert to_right[0, 3] == -BASELINE
    for image, exact in ((drive[index + 1].image, motion), (frame.right, to_right)):
        error = warp_error(frame, image, exact)
        assert error < 3  # Sensor noise alone gives about 1.1.
        for axis in np.vstack([np.eye(3)[:2], -np.eye(3)[:2]]):
            turned = np.eye(4)
            turned[:3, :3] = cv2.Rodrigues(axis * 0.5 / drive.camera.matrix[0, 0])[0]  # Half a pixel.
            assert warp_error(frame, image, turned @ exact) > error


def test_a_small_image_is_a_large_one_averaged():
    pose = Drive().truth[100]
    small, large = (Drive(size=size).view(pose)[0] for size in ((160, 120), (1280, 960)))
    averaged = cv2.resize(large, (160, 120), interpolation=cv2.INTER_AREA)
    assert (
        np.abs(grey(small) - grey(averaged)).mean()
        < 0.6 * np.abs(grey(large[4::8, 4::8]) - grey(averaged)).mean()
    )


def test_the_frame_rate_changes_nothing_else():
    slow, fast = Drive(2, (64, 48)), Drive(30, (64, 48))
    np.testing.assert_allclose(fast.truth[::15][:-1], slow.truth[:-1], atol=1e-9)
    np.testing.assert_allclose(fast.odometry[::15][:-1], slow.odometry[:-1], atol=1e-9)
    np.testing.assert_array_equal(slow[7].image, Drive(2, (64, 48))[7].image)


def test_the_second_lap_is_darker_and_on_another_line_and_the_sensors_err():
    drive = Drive(size=(64, 48))
    second = drive.travelled > drive.lap_length
    positions = drive.truth[:, :3, 3]
    apart = np.linalg.norm(positions[second, None] - positions[~second], axis=2).min(axis=1)
    assert apart.mean() > 0.3 and apart.max() < 1.5
    assert drive[int(second.argmax())].image.mean() < 0.75 * drive[0].image.mean()
    assert np.linalg.norm(drive.odometry[:, :3, 3] - positions, axis=1).max() > 5

    fixes = np.array([(frame.gps.longitude, frame.gps.latitude) for frame in drive])
    bearing, _, metres = Geod(ellps="WGS84").inv(*np.broadcast_to((8.0, 47.0), fixes.shape).T, *fixes.T)
    local = metres[:, None] * np.column_stack([np.sin(np.radians(bearing)), np.cos(np.radians(bearing))])
    assert 0.5 * GPS_SIGMA < np.sqrt(np.mean((local - positions[:, :2]) ** 2)) < 1.2 * GPS_SIGMA


@pytest.mark.parametrize(("storage", "compressed"), [("ros1", True), ("sqlite3", False), ("mcap", True)])
def test_a_recorded_bag_reads_back(tmp_path, storage, compressed):
    drive = Drive(size=(160, 120), laps=0.02)
    record_bag(drive, tmp_path / "drive.bag", storage, compressed)
    with open_source(tmp_path / "drive.bag") as source:
        frames = list(source)
    for read, made in zip(frames, drive, strict=True):
        assert read.stamp == pytest.approx(made.stamp, abs=1e-6)
        assert np.abs(grey(read.image) - grey(made.image)).mean() <= 3 * compressed
        near = (made.depth > 0) & (made.depth < 65)
        np.testing.assert_allclose(read.depth[near], made.depth[near], atol=6e-4)
        np.testing.assert_allclose(read.pose, made.pose, atol=1e-9)
        np.testing.assert_allclose(read.camera.matrix, made.camera.matrix)
        np.testing.assert_allclose(read.camera.body_from_camera, made.camera.body_from_camera, atol=1e-9)
        assert (read.gps.latitude, read.gps.sigma) == pytest.approx((made.gps.latitude, made.gps.sigma))
