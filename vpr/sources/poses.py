"""Pose lists: TUM, KITTI, EuRoC, or a CSV with column titles."""

import math
import re
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vpr.errors import VprError
from vpr.geometry import as_pose
from vpr.sources.tables import NAME, TIME, Row, Table, check_times, read_table
from vpr.sources.timeline import blend_poses, bracket

_TITLES = {
    "time": TIME,
    "name": NAME,
    **{a: rf"(t|p|pos|prsr|trans|translation|.*position)?{a}m?|{a}pos(ition)?" for a in "xyz"},
    **{f"q{a}": rf"(q|qrs|quat|quaternion|rot|rotation|.*orientation){a}" for a in "xyzw"},
    **{a: rf"{a}(rad|deg|degrees|radians)?" for a in ("roll", "pitch")},
    "yaw": r"(yaw|theta)(rad|deg|degrees|radians)?",
}
_TITLES["x"] += "|east(ing)?"
_TITLES["y"] += "|north(ing)?"
_HEADING = re.compile(r"(?i)heading|hdg|bearing|course|azimuth|compass|angle|orientation|rotation|psi|phi")
_QUATERNION = ("qx", "qy", "qz", "qw")

# Without titles, the number of columns tells the layout: whether a time comes first, and where the pose is.
_LAYOUTS = {
    7: (False, range(7)),
    8: (True, range(1, 8)),  # TUM
    12: (False, range(12)),  # KITTI
    13: (True, range(1, 13)),
    16: (False, range(12)),
    17: (True, (1, 2, 3, 5, 6, 7, 4)),  # EuRoC
}


@dataclass(frozen=True, eq=False)
class Trajectory:
    stamps: np.ndarray | None  # Seconds, rising. None: one pose for each frame, in order or by name.
    poses: np.ndarray  # N x 4 x 4
    names: list[str] | None = None

    def at(self, stamp: float, max_gap: float = 2.0, tolerance: float = 0.1) -> np.ndarray | None:
        found = None if self.stamps is None else bracket(self.stamps, stamp, max_gap, tolerance)
        return None if found is None else blend_poses(self.poses[found[0]], self.poses[found[1]], found[2])


def read_poses(path: Path) -> Trajectory:
    table = read_table(path, _TITLES)
    time, numbers_of = _layout(table)
    stamps, poses, names = array("d"), array("d"), []
    for row in table:
        numbers = numbers_of(row)
        if (time is not None or "name" in table.columns) and all(map(math.isnan, numbers[:2])):
            continue  # The tracker was lost.
        stamp = 0.0 if time is None else row.seconds(time)
        if not all(map(math.isfinite, [stamp, *numbers])):
            raise row.error("a value is missing or not finite; complete the line or remove it")
        stamps.append(stamp)
        poses.frombytes(_pose(row, numbers).tobytes())
        if "name" in table.columns:
            names.append(row.text("name"))
    if not stamps:
        raise VprError(f"{path} holds no poses")
    matrices = np.array(poses).reshape(-1, 4, 4)
    if time is None:
        return Trajectory(None, matrices, names or None)
    check_times(path, stamps)
    distinct, order = np.unique(stamps, return_index=True)
    return Trajectory(distinct, matrices[order], [names[index] for index in order] if names else None)


def _layout(table: Table) -> tuple[str | int | None, Callable[[Row], list[float]]]:
    """The time column, and how to get a row's 7 or 12 numbers."""
    columns = table.columns
    if "x" in columns and "y" in columns and not (table.width >= 12 and len(columns) <= 4):
        turned = [key in columns for key in _QUATERNION]
        if any(turned) and not all(turned):
            raise VprError(f"{table.path}: a quaternion needs the four columns qx, qy, qz and qw")
        if not any(turned) and "yaw" not in columns:
            _refuse_unknown_rotation(table)

        def titled(row: Row) -> list[float]:
            position = [row.number(key) if key in columns else 0.0 for key in "xyz"]
            return position + ([row.number(key) for key in _QUATERNION] if all(turned) else _from_angles(row))

        return "time" if "time" in columns else None, titled
    if table.width == 0:
        raise VprError(f"{table.path} holds no poses")
    if table.width not in _LAYOUTS or (table.header and table.width < 12):
        raise VprError(
            f"{table.path}: cannot tell what its {table.width} columns are; "
            "give TUM (time x y z qx qy qz qw), KITTI (12 numbers), or titles such as time,x,y,yaw"
        )
    stamped, positions = _LAYOUTS[table.width]

    def untitled(row: Row) -> list[float]:
        if (count := sum(map(bool, row.cells))) != table.width:
            raise row.error(
                f"{count} values where other lines have {table.width}; mend the line or remove it"
            )
        return [row.number(index) for index in positions]

    return 0 if stamped else None, untitled


def _refuse_unknown_rotation(table: Table) -> None:
    if title := next(filter(_HEADING.match, table.header), None):
        raise VprError(
            f"{table.path}: {title!r} may turn either way, from x or from north; "
            "give it as yaw or yaw_deg, anticlockwise from x, or remove the column"
        )
    if len(table.header) - len(table.columns) >= 4:
        raise VprError(f"{table.path}: no column is known as a rotation; use qx, qy, qz, qw, or yaw")


def _from_angles(row: Row) -> list[float]:
    halves = []
    for key in ("roll", "pitch", "yaw"):
        index = row.table.columns.get(key)
        angle, title = (0.0, "") if index is None else (row.number(key), row.table.header[index].lower())
        if "deg" in title or "\u00b0" in title:
            angle = math.radians(angle)
        elif abs(angle) > 2 * math.pi + 0.01 and "rad" not in title:
            raise row.error(f"{key} {angle:g} may be in degrees; title the column {key}_deg or {key}_rad")
        halves.append(angle / 2)
    (sr, sp, sy), (cr, cp, cy) = np.sin(halves), np.cos(halves)
    return [
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
        cr * cp * cy + sr * sp * sy,
    ]


def _pose(row: Row, numbers: list[float]) -> np.ndarray:
    """A rotation that is none shows that the columns are not what they seem."""
    if len(numbers) == 7:
        if abs(math.hypot(*numbers[3:]) - 1) > 0.05:
            raise row.error("qx qy qz qw is not a unit quaternion; check the order of the columns")
        return as_pose(numbers)
    pose = np.vstack([np.reshape(numbers, (3, 4)), [0, 0, 0, 1]])
    left, scales, right = np.linalg.svd(pose[:3, :3])
    if np.abs(scales - 1).max() > 0.05 or np.linalg.det(pose) < 0:
        raise row.error("the 12 numbers are not a 3x4 pose matrix by rows; check the order of the columns")
    pose[:3, :3] = left @ right
    return pose
