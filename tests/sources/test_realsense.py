"""Bags laid out as the RealSense SDK's writer does it, of a ray-cast room."""

import struct

import numpy as np
import pytest

from tests.bags import Messages, write_bag
from tests.matching.room import BARREL, MATRIX, ROOM, photograph, pose
from tests.sources.reading import notes, read
from vpr import Camera
from vpr.geometry import pose_vector

make = Messages("ros1")
WIDE = Camera(MATRIX * [[0.8, 1, 1], [1, 0.8, 1], [1, 1, 1]])
STREAMS = {  # Each with its camera, and its pose in the depth camera.
    "sensor_0/Depth_0": (WIDE, pose()),
    "sensor_0/Infrared_1": (WIDE, pose()),
    "sensor_0/Infrared_2": (WIDE, pose((0.05, 0, 0))),
    "sensor_1/Color_0": (BARREL, pose((0.06, 0.01, 0), (1, -1, 0.5))),
}


def record(path, streams=tuple(STREAMS), unit_in="image", extrinsics=True):
    messages, tails = [], {}
    if unit_in == "option":
        messages += [
            ("/device_0/sensor_0/option/Depth Units/value", 0, make.make("std_msgs/Float32", data=0.00025))
        ]
    for name in streams:
        (camera, where), stream = STREAMS[name], f"/device_0/{name}"
        image, depth = photograph(where, camera, ROOM, 0)
        fields = {"k": camera.matrix.ravel(), "d": camera.distortion, "p": np.zeros(12), "r": np.zeros(9)}
        info = make.camera_info(0, image.shape, frame="", distortion_model="Brown Conrady", **fields)
        messages += [(f"{stream}/info/camera_info", 0, info)]
        if extrinsics:
            transform = make.tf(0, ("", "", pose_vector(np.linalg.inv(where)))).transforms[0].transform
            messages += [(f"{stream}/tf/0", 0, transform)]
        pixels, encoding = (
            ((4000 * depth).astype(np.uint16), "mono16") if "Depth" in name else (image, "8UC1")
        )
        for index in range(2):
            stamp = 1.7e9 + index / 30 + 0.008 * ("Color" in name)
            messages += [(f"{stream}/image/data", 0.1 + index / 30, make.image(stamp, pixels, encoding, "1"))]
        if unit_in == "image":
            tails[f"{stream}/image/data"] = struct.pack("<f", 0.00025 * ("Depth" in name))
    return write_bag(path / "viewer.bag", "ros1", sorted(messages, key=lambda item: item[1]), "lz4", tails)


@pytest.mark.parametrize("unit_in", ["image", "option"])
def test_depth_is_scaled_and_registered_to_the_colour_camera(tmp_path, unit_in):
    frames, source = read(record(tmp_path, unit_in=unit_in))
    image, depth = photograph(STREAMS["sensor_1/Color_0"][1], BARREL, ROOM, 0)
    assert len(frames) == 2 and (frames[1].image == image).all()
    np.testing.assert_allclose(frames[1].camera.distortion, BARREL.distortion)
    assert np.percentile(np.abs(frames[1].depth / depth - 1), 95) < 0.015
    assert "missing or damaged" not in notes(source)


def test_the_infrared_pair(tmp_path):
    frames, _ = read(record(tmp_path, ["sensor_0/Infrared_1", "sensor_0/Infrared_2"]))
    np.testing.assert_allclose(frames[0].camera.left_from_right, pose((0.05, 0, 0)))
    assert frames[0].right is not None


def test_depth_that_cannot_be_registered_is_left_out(tmp_path):
    frames, source = read(record(tmp_path, extrinsics=False))
    assert frames[0].depth is None and "Depth_0/image/data is not used" in notes(source)
