"""A request as a frame, and a result as a reply."""

import math
from typing import Any

import numpy as np

from vpr.camera import Camera
from vpr.errors import VprError
from vpr.frame import Frame
from vpr.geometry import camera_matrix, pose_vector
from vpr.loops.result import Candidate, Result
from vpr.report.fields import match_fields
from vpr.serve.protocol import Block

_LENS_KEYS = ("distortion", "model", "body_from_camera")
FRAME_KEYS = ("image", "depth", "stamp", "id", "pose", "gps", "sensor", "intrinsics", *_LENS_KEYS)


def frame_of(fields: dict[str, str], pixels: np.ndarray, memory: np.ndarray | None) -> Frame:
    shape, depth_shape = numbers(fields, "image", (3,), int), numbers(fields, "depth", (2,), int)
    if shape is None:
        raise VprError("a frame needs `image ROWS COLUMNS CHANNELS`")
    start = 4 * math.prod(depth_shape) if depth_shape else 0
    if memory is not None and not len(pixels):
        pixels = memory[: start + math.prod(shape)]
    if min(shape + (depth_shape or [])) < 1 or len(pixels) != start + math.prod(shape):
        raise VprError(f"the sizes of image and depth do not fit the {len(pixels)} bytes of pixels")
    image = pixels[start:].reshape(shape if shape[2] > 1 else shape[:2])
    depth = pixels[:start].view("<f4").reshape(depth_shape) if depth_shape else None
    (stamp,), (id,) = numbers(fields, "stamp", (1,)) or [None], numbers(fields, "id", (1,), int) or [None]
    if stamp is not None and math.isnan(stamp):  # A client built with -ffast-math cannot test for it.
        stamp = None
    pose, gps = _pose(fields, "pose"), numbers(fields, "gps", (2, 3, 4))
    camera, sensor = _camera(fields, shape), fields.get("sensor", "")
    return Frame(image, stamp, id, pose, gps, depth, None, camera, sensor=sensor)  # type: ignore[arg-type]


def numbers(
    fields: dict[str, str], key: str, counts: tuple[int, ...], kind: type = float
) -> list[Any] | None:
    if key not in fields:
        return None
    try:
        if len(found := list(map(kind, fields[key].split()))) in counts or not counts:
            return found
    except ValueError:
        pass
    wanted = f"{' or '.join(map(str, counts))} {'whole ' * (kind is int)}number(s)".lstrip()
    raise VprError(f"{key} takes {wanted}; got {fields[key]!r:.60}")


def _pose(fields: dict[str, str], key: str) -> np.ndarray | None:
    found = numbers(fields, key, (7, 12, 16))
    return None if found is None else np.reshape(found, (7,) if len(found) == 7 else (-1, 4))


def _camera(fields: dict[str, str], shape: list[int]) -> Camera | None:
    if fields.get("model") == "equirectangular" and "intrinsics" not in fields:
        return Camera.panorama(shape[1], shape[0], _pose(fields, "body_from_camera"))
    if (intrinsics := numbers(fields, "intrinsics", (4,))) is None:
        if stray := [key for key in _LENS_KEYS if key in fields]:
            raise VprError(f"{stray[0]} needs intrinsics too")
        return None
    distortion, model = (
        np.array(numbers(fields, "distortion", ()) or [0.0] * 4),
        fields.get("model", "pinhole"),
    )
    return Camera(camera_matrix(*intrinsics), distortion, model, _pose(fields, "body_from_camera"))  # type: ignore[arg-type]


def reply_of(result: Result, recording: str) -> list[Block]:
    head = {
        "id": result.id,
        "loop": str(result.loop is not None).lower(),
        "reason": result.reason,
        "map_pose": _vector(result.map_pose),
    }
    return [head, *(_match(result, recording, match) for match in result.candidates)]


def _match(result: Result, recording: str, match: Candidate) -> Block:
    fields = {
        key: value for key, value in match_fields(result, recording, match).items() if "query" not in key
    }
    if edge := match.constraint and match.constraint.body:
        fields |= {"body_pose": pose_vector(edge.pose), "body_information": edge.information}
    return fields | {"map_pose": _vector(match.map_pose)}


def _vector(pose: np.ndarray | None) -> np.ndarray | None:
    return None if pose is None else pose_vector(pose)
