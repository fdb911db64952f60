from types import SimpleNamespace

import pytest

from tests.sources.test_calibration import CHAIN
from vpr.config.source import SourceSettings
from vpr.ros.topics import choose_inputs


def topics(remappings, **settings):
    def resolve(name, remap=True):
        return "/" + (remappings.get(name, name) if remap else name).lstrip("/")

    return choose_inputs(SimpleNamespace(resolve=resolve), SourceSettings(**settings), print).topics


@pytest.mark.parametrize("transport", ["", "/compressed", "/zstd"])
def test_camera_info_is_beside_the_image_whatever_its_transport(transport):
    found = topics({"image": f"/left/image_raw{transport}", "right": f"/right/image_raw{transport}"})
    assert (found["camera_info"], found["right_camera_info"]) == ("/left/camera_info", "/right/camera_info")


def test_a_calibration_file_names_the_topics_unless_the_user_does(tmp_path):
    (file := tmp_path / "chain.yaml").write_text(CHAIN)
    for remappings, expected in (
        ({"image": "/b/image_raw/zstd"}, ("/b/image_raw/zstd", "/a/image_raw/zstd")),
        ({"image": "/x", "right": "/y"}, ("/x", "/y")),
    ):
        found = topics(remappings, calibration=file)
        assert (found["image"], found["right"]) == expected
    found = topics({"default_image": "/camera/image_raw"}, calibration=file)
    assert [found[name] for name in ("a image", "a right", "rear image", "rear camera_info")] == [
        *("/a/image_raw", "/b/image_raw", "/rear/image_raw", "/rear/camera_info")
    ]


def test_each_camera_of_a_rig_has_its_own_companions():
    found = topics({}, image_topic="front/image,rear/image", depth_topic=",rear/depth", right_topic="none")
    assert found == {
        "front image": "/front/image",
        "front camera_info": "/front/camera_info",
        "front depth": "/depth",
        "rear image": "/rear/image",
        "rear camera_info": "/rear/camera_info",
        "rear depth": "/rear/depth",
    } | {"odometry": "/odom", "gps": "/gps/fix", "tf": "/tf", "tf_static": "/tf_static"}
