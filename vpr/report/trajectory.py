"""Poses as TUM files."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from vpr.geometry import pose_vector

_POSE = "{:.6f} {:.6f} {:.6f} {:.9f} {:.9f} {:.9f} {:.9f}"


def pose_texts(poses: np.ndarray) -> Iterator[str]:
    return (_POSE.format(*numbers) for numbers in pose_vector(poses).reshape(-1, 7).tolist())


def tum_lines(stamps: Iterable[object], poses: np.ndarray) -> Iterator[str]:
    return (f"{stamp} {text}\n" for stamp, text in zip(stamps, pose_texts(poses), strict=True))


def write_tum(path: Path, stamps: Iterable[object], poses: Iterable[np.ndarray]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(tum_lines(stamps, np.array(list(poses))))
