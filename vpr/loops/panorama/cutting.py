"""A wide image as overlapping pinhole views."""

import math
import re
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

import cv2
import numpy as np

from vpr.camera import Camera
from vpr.database.places import PlaceDatabase
from vpr.frame import Frame
from vpr.geometry import camera_matrix
from vpr.loops.place_cache import NOTES, PlaceNotes
from vpr.matching.lenses import project
from vpr.matching.views import Lens, lens_of

_AROUND = 6  # Views of a whole panorama, so that one is within 30 degrees of any heading.
_HALF_VIEW = 45.0  # Degrees.
_WIDE, _WIDEST = 75.0, 95.0  # Half a lens's field. Beyond the second, its image circle has ended.
_LONGEST_FOCAL = 320  # Pixels, of a view.
_STEEP = 0.87  # A lens that looks up or down sees a change of heading as a roll.
_LOOKED_AT = 16  # Recordings, and places of each.
_VIEW_NAME = re.compile(r"(.*?) ?at (-?\d+) degrees")


class _Cut(NamedTuple):
    yaw: int  # Degrees to the right.
    matrix: np.ndarray
    pixels: tuple[np.ndarray, np.ndarray]  # In the reduced image, as `cv2.remap` takes them.


def takes_views(database: PlaceDatabase) -> bool:
    """Whether a fisheye's frames are to be cut. In a map of whole images, they match better whole."""
    newest = (islice(database.newest(name), _LOOKED_AT) for name in database.recordings[-_LOOKED_AT:])
    notes = (PlaceNotes.from_bytes(database.attachment(place.key, NOTES)) for place in chain(*newest))
    return not len(database) or any(_VIEW_NAME.fullmatch(one.sensor) for one in notes)


def cut(frame: Frame, fisheyes: bool = True) -> list[Frame]:
    """Its views, each a pinhole camera with a name and a mount of its own. None for an ordinary frame."""
    camera = frame.camera
    if camera is None or camera.model == "pinhole":
        return []
    mount, is_panorama = camera.body_from_camera, camera.model == "equirectangular"
    looks_steeply = mount is not None and abs(mount[2, 2]) > _STEEP
    has_range = frame.right is not None or frame.depth is not None
    if not is_panorama and (looks_steeply or has_range or not fisheyes):
        return []
    factor = max(1, int(camera.matrix[0, 0] * _gain(lens_of(camera, 1)) / _LONGEST_FOCAL))
    height, width = (max(1, side // factor) for side in frame.image.shape[:2])
    if not (cuts := _cuts(lens_of(camera, factor), width, height)):
        return []
    image = frame.image
    if factor > 1:
        image = cv2.resize(
            image[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA
        )
    border = cv2.BORDER_WRAP if is_panorama else cv2.BORDER_REPLICATE
    views = []
    for one in cuts:
        turn = turn_of(one.yaw)
        view = Frame(
            cv2.remap(image, *one.pixels, cv2.INTER_LINEAR, borderMode=border),
            frame.stamp,
            frame.id,
            frame.pose,
            frame.gps,
            depth=None if frame.depth is None else _depth(frame.depth, one, width, height),
            camera=Camera(one.matrix, body_from_camera=None if mount is None else mount @ turn),
            name=frame.name,
            sensor=f"{frame.sensor} at {one.yaw} degrees".lstrip(),
            points=None if frame.points is None else frame.points @ turn[:3, :3],
        )
        views.append(view)
    return views


def _gain(lens: Lens) -> float:
    """The focal length on the axis, over the matrix's."""
    return float(project(lens.model, lens.distortion, np.array([[1e-4, 0, 1]]))[0, 0] / 1e-4)


def _half_field(lens: Lens, axis: int, side: int) -> float:
    """Degrees from the optical axis to the nearer edge of the image, or to where the lens folds back."""
    degrees, rays = np.arange(180.0), np.zeros((180, 3))
    rays[:, axis], rays[:, 2] = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    with np.errstate(all="ignore"):
        reach = lens.pinhole[axis] * project(lens.model, lens.distortion, rays)[:, axis]
    centre = lens.pinhole[2 + axis] + 0.5
    is_inside = (reach[1:] > reach[:-1]) & (reach[1:] <= min(centre, side - centre))
    return float(np.logical_and.accumulate(is_inside).sum())


@lru_cache(maxsize=8)
def _cuts(lens: Lens, width: int, height: int) -> list[_Cut]:
    across, down = _half_field(lens, 0, width), _half_field(lens, 1, height)
    if lens.model == "equirectangular" and across > 175:
        yaws = [(360 * index // _AROUND + 179) % 360 - 179 for index in range(_AROUND)]
    elif across >= _WIDE:
        aside = round(min(across, _WIDEST) - _HALF_VIEW)
        yaws = [0, -aside, aside]
    else:
        return []
    focal = min(lens.pinhole[0] * _gain(lens), _LONGEST_FOCAL)
    half_width = focal * math.tan(math.radians(_HALF_VIEW))
    half_height = min(0.75 * half_width, focal * math.tan(math.radians(down)))
    columns, rows = (max(2, 2 * int(half)) for half in (half_width, half_height))
    matrix = camera_matrix(focal, focal, (columns - 1) / 2, (rows - 1) / 2)
    rays, cuts = _rays(matrix, columns, rows).reshape(-1, 3), []
    for yaw in yaws:
        flat = project(lens.model, lens.distortion, rays @ turn_of(yaw)[:3, :3].T)
        pixels = (flat * lens.pinhole[:2] + lens.pinhole[2:]).reshape(rows, columns, 2).astype(np.float32)
        cuts.append(_Cut(yaw, matrix, cv2.convertMaps(pixels, None, cv2.CV_16SC2)))  # type: ignore[call-overload]
    return cuts


def _rays(matrix: np.ndarray, columns: int, rows: int) -> np.ndarray:
    x, y = np.meshgrid(*((np.arange(n) - matrix[i, 2]) / matrix[i, i] for i, n in enumerate((columns, rows))))
    return np.dstack([x, y, np.ones_like(x)])


def _depth(ranges: np.ndarray, view: _Cut, width: int, height: int) -> np.ndarray:
    """A panorama has no optical axis, so its depths are along the rays."""
    ranges = cv2.resize(ranges, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    seen = cv2.remap(ranges, *view.pixels, cv2.INTER_NEAREST, borderMode=cv2.BORDER_WRAP)
    return seen * _cosines(float(view.matrix[0, 0]), *seen.shape)


@lru_cache(maxsize=8)
def _cosines(focal: float, rows: int, columns: int) -> np.ndarray:
    rays = _rays(camera_matrix(focal, focal, (columns - 1) / 2, (rows - 1) / 2), columns, rows)
    return 1 / np.linalg.norm(rays, axis=2).astype(np.float32)


def turn_of(yaw: int) -> np.ndarray:
    """A view's pose in its camera's optical frame."""
    cos, sin = math.cos(math.radians(yaw)), math.sin(math.radians(yaw))
    return np.array([[cos, 0, sin, 0], [0, 1, 0, 0], [-sin, 0, cos, 0], [0, 0, 0, 1]])


def camera_of(sensor: str) -> tuple[str, int]:
    """The real camera's name, and the yaw of this view of it."""
    found = _VIEW_NAME.fullmatch(sensor)
    return (found[1], int(found[2])) if found else (sensor, 0)
