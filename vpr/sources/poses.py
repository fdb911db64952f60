"""Pose lists: TUM, KITTI, EuRoC, or a CSV with column titles."""

import math
import re
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vpr.errors import VprError
from vpr.geometry import as_pose
from vpr.sources.tables import Row, TextTable, check_times, read_table
from vpr.sources.timeline import blend_poses, bracket
from vpr.sources.titles import HEIGHT, METRES, NAME, RADIANS, TIME, Column, directed, units

_AXIS = r"(t|p|pos|pose|prsr|trans|translation|.*position)?{0}|{0}pos(ition)?|"
_ANGLES, _QUATERNION = ("roll", "pitch", "yaw"), ("qx", "qy", "qz", "qw")
_COLUMNS = {
    "time": TIME,
    "date": Column("date"),
    "name": NAME,
    "x": Column(_AXIS.format("x") + "east(ing)?", directed(METRES, "e east forward")),
    "y": Column(_AXIS.format("y") + "north(ing)?", directed(METRES, "n north left")),
    "z": Column(_AXIS.format("z") + f"up|{HEIGHT}", directed(METRES, "up")),
    **{
        q: Column(rf"(q|qrs|quat|quaternion|.*rot|.*rotation|.*orientation){q[1]}", units())
        for q in _QUATERNION
    },
    "roll": Column("roll", RADIANS),
    "pitch": Column("pitch", RADIANS),
    "yaw": Column("yaw|theta", RADIANS),
}
# Beside a pose that lacks its height or an angle, only a column with one of these words is passed over.
_NO_POSE = re.compile(
    r"^(row|frame|keyframe|key|step|lap|run|robot|camera|state|floor|zone|no|[vw]|[vwa][xyz]|vth|)$"
    r"|\b(ids?|idx|index|unnamed|seq|sequence|nr|num|number|count|speed|vel|velocity|omega|rate|twist|linear"
    r"|angular|acc|accel|acceleration|gyro|cov|covariance|sigma|std|var|err|error|accuracy|quality|confidence"
    r"|score|inliers|status|valid|dist|distance|ticks|encoder|steering|throttle|battery|voltage|temp"
    r"|temperature|exposure|gain|lat|latitude|lon|longitude|notes?|comments?|remarks?)\b"
)

# Without titles, the number of columns tells the layout: whether a time comes first, and where the pose is.
Layout = tuple[bool, Sequence[int]]
_W_FIRST: Layout = True, (1, 2, 3, 5, 6, 7, 4)
_MATRICES = {12: (False, range(12)), 13: (True, range(1, 13)), 16: (False, range(12))}
_LAYOUTS = {7: (False, range(7)), 8: (True, range(1, 8)), 17: _W_FIRST, **_MATRICES}


@dataclass(frozen=True, eq=False)
class Trajectory:
    stamps: np.ndarray | None  # Seconds, rising. None: one pose for each frame, in order or by name.
    poses: np.ndarray  # N x 4 x 4
    names: list[str] | None = None

    def at(self, stamp: float, max_gap: float = 2.0, tolerance: float = 0.1) -> np.ndarray | None:
        found = None if self.stamps is None else bracket(self.stamps, stamp, max_gap, tolerance)
        return None if found is None else blend_poses(self.poses[found[0]], self.poses[found[1]], found[2])


def read_poses(path: Path) -> Trajectory:
    table = read_table(path, _COLUMNS)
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


def _layout(table: TextTable) -> tuple[str | int | None, Callable[[Row], list[float]]]:
    """The time column, and how to get a row's 7 or 12 numbers."""
    if table.width == 0:
        raise VprError(f"{table.path} holds no poses")
    if table.header and not _titles_a_matrix(table):
        return "time" if "time" in table.columns else None, _titled(table)
    if _is_from_vins(table):
        stamped, positions = _W_FIRST
    elif table.width in _LAYOUTS:
        stamped, positions = _LAYOUTS[table.width]
    else:
        raise _unknown_layout(table)
    table.check_alike("x", "y", "z")
    scales = {table.columns[key]: table.scale(key) for key in "xyz" if key in table.columns}

    def untitled(row: Row) -> list[float]:
        if (count := sum(map(bool, row.cells))) != table.width:
            raise row.error(
                f"{count} values where other lines have {table.width}; mend the line or remove it"
            )
        return [row.number(index) * scales.get(index, 1.0) for index in positions]

    return 0 if stamped else None, untitled


def _unknown_layout(table: TextTable) -> VprError:
    titles = f" ({', '.join(filter(None, table.header))[:200]})" if table.header else ""
    return VprError(
        f"{table.path}: cannot tell what its {table.width} columns are{titles}; "
        "give TUM (time x y z qx qy qz qw), KITTI (12 numbers), or titles such as time,x,y,yaw"
    )


def _titles_a_matrix(table: TextTable) -> bool:
    """As in `r11 r12 r13 x r21 ...`, or with entries that are only numbered."""
    if table.width not in _MATRICES:
        return False
    positions = _MATRICES[table.width][1]
    numbered = all(table.header[index][-1:].isdigit() for index in positions if index < len(table.header))
    return numbered or [table.columns.get(key) for key in "xyz"] == list(positions[3::4])


def _is_from_vins(table: TextTable) -> bool:
    """VINS writes nanoseconds, the position, qw qx qy qz and a last comma. TUM has qw last."""
    if table.width not in (8, 11) or table.separator == " " or (first := next(iter(table), None)) is None:
        return False
    time, last_comma = first.text(0), table.separator == "," and not first.cells[-1]
    nanoseconds = ":" not in time and first.number(0) > 1e17
    if nanoseconds and last_comma:
        return True
    if table.width == 8 and (nanoseconds or (last_comma and time.isdigit() and len(time) > 7)):
        raise VprError(
            f"{table.path}: the quaternion may be qw qx qy qz, as from VINS, or qx qy qz qw; "
            "add a line of titles such as time_ns,x,y,z,qw,qx,qy,qz"
        )
    return False


def _titled(table: TextTable) -> Callable[[Row], list[float]]:
    keys = table.columns.keys()
    if not keys >= {"x", "y"}:
        raise _unknown_layout(table)
    quaternion = keys >= set(_QUATERNION)
    if not quaternion and (part := next((key for key in _QUATERNION if key in keys), None)):
        raise table.error(table.title(part), "needs the rest of its quaternion: qx, qy, qz and qw")
    if "z" not in keys or not (quaternion or keys >= set(_ANGLES)):
        table.refuse_unread(
            lambda words: not _NO_POSE.search(words),
            "is not known, and may be a height or a rotation; remove it, or give it as z (up), "
            "as qx, qy, qz, qw, or as roll, pitch, yaw (anticlockwise from x)",
        )
    table.check_alike("x", "y", "z")
    if not quaternion:
        table.check_alike(*_ANGLES)

    def titled(row: Row) -> list[float]:
        position = [row.number(key) if key in keys else 0.0 for key in "xyz"]
        return position + ([row.number(key) for key in _QUATERNION] if quaternion else _from_angles(row))

    return titled


def _from_angles(row: Row) -> list[float]:
    halves = []
    for key in _ANGLES:
        angle = row.number(key) if key in row.table.columns else 0.0
        if abs(angle) > 2 * math.pi + 0.01 and not row.table.unit(key):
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
