from types import SimpleNamespace

import pytest

from tests.sources.test_calibration import CHAIN
from vpr.config.source import SourceSettings
from vpr.ros.topics import input_topics
from vpr.sources.calibration import Calibration


def topics(remappings, **settings):
    def resolve(name, remap=True):
        return "/" + (remappings.get(name, name) if remap else name).lstrip("/")

    return input_topics(SimpleNamespace(resolve=resolve), Calibration(SourceSettings(**settings)))


@pytest.mark.parametrize("transport", ["", "/compressed", "/zstd"])
def test_camera_info_is_beside_the_image_whatever_its_transport(transport):
    found = topics({"image": f"/left/image_raw{transport}", "right": f"/right/image_raw{transport}"})
    assert (found["camera_info"], found["right_camera_info"]) == ("/left/camera_info", "/right/camera_info")


def test_a_calibration_file_names_the_topics_unless_the_user_does(tmp_path):
    (file := tmp_path / "chain.yaml").write_text(CHAIN)
    for remappings, expected in (
        ({}, ("/a/image_raw", "/b/image_raw")),
        ({"image": "/b/image_raw/zstd"}, ("/b/image_raw/zstd", "/a/image_raw/zstd")),
        ({"image": "/x", "right": "/y"}, ("/x", "/y")),
    ):
        found = topics(remappings, calibration=file)
        assert (found["image"], found["right"]) == expected
