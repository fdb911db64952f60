"""Models that pycolmap wrote, against its own poses and projections."""

import os
from importlib import import_module
from importlib.util import find_spec

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.scenes import walk
from tests.sources.reading import notes, picture, read
from vpr import LoopDetector, VprError
from vpr.camera import COEFFICIENTS
from vpr.matching import lenses

OPENCV = [300, 310, 160, 120, 0.1, -0.05, 0.01, 0.02]
LENSES = {
    "SIMPLE_PINHOLE": [300, 160, 120],
    "PINHOLE": OPENCV[:4],
    "SIMPLE_RADIAL": [300, 160, 120, 0.1],
    "RADIAL": [300, 160, 120, 0.1, -0.05],
    "OPENCV": OPENCV,
    "FULL_OPENCV": [*OPENCV, 0.03, 0.04, 0.05, 0.06],
    "OPENCV_FISHEYE": OPENCV,
    "SIMPLE_RADIAL_FISHEYE": [300, 160, 120, 0.1],
    "RADIAL_FISHEYE": [300, 160, 120, 0.1, -0.05],
    "FISHEYE": OPENCV[:4],
    "FOV": [*OPENCV[:4], 0.9],
    "EUCM": [*OPENCV[:4], 0.6, 1.1],
}


@pytest.fixture
def project(require, tmp_path):
    """Writes a model of two rigs of two cameras, with its images; returns pycolmap's images by name."""
    require(find_spec("pycolmap"), "pycolmap")
    colmap = import_module("pycolmap")

    def write(kind="binary", lens="OPENCV", parameters=None, folder="sparse/0"):
        colmap.set_random_seed(0)
        options = colmap.SyntheticDatasetOptions(
            num_cameras_per_rig=2, num_frames_per_rig=2, num_points3D=20, camera_width=320, camera_height=240
        )
        options.camera_model_id, options.camera_params = lens, parameters or LENSES[lens]
        model = colmap.synthesize_dataset(options)
        (tmp_path / "images/left side").mkdir(parents=True, exist_ok=True)
        for image, pixels in zip(model.images.values(), walk(0, 8), strict=True):
            image.name = f"left side/{image.image_id * 5}.png"
            cv2.imwrite(str(tmp_path / "images" / image.name), pixels)
        (tmp_path / folder).mkdir(parents=True)
        getattr(model, f"write_{kind}")(tmp_path / folder)
        return model

    return write


@pytest.mark.parametrize("kind", ["text", "binary"])
@pytest.mark.parametrize("lens", LENSES)
def test_points_project_where_colmap_puts_them(tmp_path, project, kind, lens):
    model = project(kind, lens)
    frames, _ = read(tmp_path)
    assert [frame.name for frame in frames] == [f"left side/{5 * n}.png" for n in range(1, 9)]
    points = np.array([point.xyz for point in model.points3D.values()])
    for frame in frames:
        image, camera = model.find_image_with_name(frame.name), frame.camera
        world_from_camera = frame.pose @ camera.body_from_camera
        seen = (points - world_from_camera[:3, 3]) @ world_from_camera[:3, :3]
        coefficients = np.pad(camera.distortion, (0, COEFFICIENTS[camera.model] - len(camera.distortion)))
        pixels = (
            lenses.project(camera.model, coefficients, seen) * camera.matrix.diagonal()[:2]
            + camera.matrix[:2, 2]
        )
        expected = [image.project_point(point) - 0.5 for point in points]
        np.testing.assert_allclose(pixels, expected, atol=1e-6)


def test_images_as_they_are_kept(tmp_path, project):
    project(folder="a/b/c/model")
    with pytest.raises(VprError, match=r"source\.images"):
        read(tmp_path / "a/b/c/model")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(picture(0, (120, 160))).save(tmp_path / "images/left side/5.png", exif=exif)
    (tmp_path / "images/left side/10.png").unlink()
    frames, source = read(tmp_path / "a/b/c/model", images=tmp_path / "images")
    assert len(frames) == 7 and "10.png" in notes(source)
    assert frames[0].image.shape == (120, 160) and frames[0].camera.matrix[0].tolist() == [150, 0, 79.5]


def test_what_cannot_be_used_is_named(tmp_path, project):
    project(lens="THIN_PRISM_FISHEYE", parameters=[*OPENCV, 0, 0, 0, 0])
    frames, source = read(tmp_path)
    assert frames[0].camera is None and frames[0].pose is not None and "THIN_PRISM_FISHEYE" in notes(source)
    project(folder="sparse/1")
    with pytest.raises(VprError, match="several COLMAP models"):
        read(tmp_path)
    os.truncate(tmp_path / "sparse/1/images.bin", 900)
    with pytest.raises(VprError, match="damaged"):
        read(tmp_path / "sparse/1")


def test_a_map_is_built_from_a_model(tmp_path, project, cli):
    model = project()
    cli("map", "build", tmp_path / "sparse/0", "--map", tmp_path / "site.map")
    with LoopDetector(map_path=tmp_path / "site.map", read_only=True) as detector:
        place = detector.locate(cv2.imread(str(tmp_path / "images/left side/15.png")))[0].place
        assert len(detector.database) == 8 and detector.database.attachment(place.key, "keypoints")
    assert place.name == "left side/15.png"
    np.testing.assert_allclose(place.pose[:3, 3], model.find_image_with_name(place.name).projection_center())


def test_degrees_in_names_do_not_become_a_maps_metres(tmp_path, cli):
    for index in range(3):
        cv2.imwrite(str(tmp_path / f"@120.400{index}@36.6@.png"), picture(index))
    assert "look like degrees" in cli("map", "build", tmp_path, "--map", tmp_path / "a.map", fails=True)
