"""Reading back the results of a run."""

import csv
import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vpr.errors import VprError
from vpr.geometry import as_pose

_NUMBERS = ("id", "stamp", "best_id", "score", "latitude", "longitude", "keyframe", "best_in_run")


@dataclass(frozen=True)
class RunRecord:
    """One entry a frame. NaN marks what is missing."""

    ids: np.ndarray
    stamps: np.ndarray
    fixes: np.ndarray  # Latitude and longitude.
    keyframes: np.ndarray
    matches: np.ndarray  # The row of the best candidate; -1 for none, or one from another run.
    scores: np.ndarray
    accepted: np.ndarray
    threshold: float
    metric: np.ndarray  # The rows whose loop has a metric pose, and for each ...
    cameras: np.ndarray  # ... that pose, between the cameras ...
    bodies: np.ndarray  # ... and between the bodies.


def is_run(folder: Path) -> bool:
    return (folder / "frames.csv").is_file() and (folder / "summary.json").is_file()


def read_run(folder: Path) -> RunRecord:
    if not is_run(folder):
        raise VprError(f"{folder} has no frames.csv and summary.json; give the --out folder of `vpr run`")
    try:
        threshold = float(json.loads((folder / "summary.json").read_bytes())["threshold"])
        with (folder / "frames.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = (
                [*(float(row[name] or math.nan) for name in _NUMBERS), row["gate"] == "loop"]
                for row in csv.DictReader(file)
            )
            table = np.fromiter(rows, np.dtype((float, len(_NUMBERS) + 1)))
        ids, stamps, best, scores, latitudes, longitudes, keyframes, in_run, accepted = table.T
        matches = np.where(in_run == 1, np.searchsorted(ids, best), -1)
        if not len(ids) or not (np.diff(ids) > 0).all() or (ids[matches] != best)[matches >= 0].any():
            raise ValueError("rows are missing or out of order")
        with (folder / "loops.csv").open(encoding="utf-8-sig", newline="") as file:
            loops = [row for row in csv.DictReader(file) if row["x"]]
        metric = np.searchsorted(ids, [float(row["query_id"]) for row in loops])
        is_own = matches[metric] >= 0
        cameras, bodies = (_poses(loops, prefix)[is_own] for prefix in ("", "body_"))
    except (KeyError, IndexError, ValueError, OSError, csv.Error) as error:
        raise VprError(
            f"the files in {folder} are not as `vpr run` wrote them ({error}); run it again"
        ) from error
    fixes = np.column_stack([latitudes, longitudes])
    columns = ids.astype(int), stamps, fixes, keyframes == 1, matches, scores, accepted == 1
    return RunRecord(*columns, threshold, metric[is_own], cameras, bodies)


def _poses(rows: list[dict[str, str]], prefix: str) -> np.ndarray:
    cells = ([row.get(prefix + name) for name in ("x", "y", "z", "qx", "qy", "qz", "qw")] for row in rows)
    poses = [as_pose(np.array(each, float)) if all(each) else np.full((4, 4), np.nan) for each in cells]
    return np.reshape(poses, (-1, 4, 4))
