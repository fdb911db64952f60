#!/usr/bin/env python3
"""Map half of a real flight here, and check that another machine finds the same loops in that map."""

import argparse
import os
import platform
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import vpr
from vpr.config import Settings
from vpr.sources.opening import open_source
from vpr.sources.poses import read_poses

_SAME_VECTOR, _SAME_METRES = 0.9999, 0.02


def flight() -> list[vpr.Frame]:
    """EuRoC's left camera, whose 752x480 is no multiple of the working size, with its true poses."""
    folder = Path(os.environ["VPR_DATA"], "euroc_v1_01_sparse")
    trajectory = read_poses(folder / "groundtruth.txt")
    with open_source(folder, Settings().source) as source:
        return [replace(frame, right=None, pose=trajectory.at(frame.stamp)) for frame in source]


def localise(site: Path, out: Path) -> None:
    frames = flight()
    with vpr.LoopDetector(map_path=site, read_only=True) as detector:
        results = [detector.process_frame(frame) for frame in frames[len(frames) // 2 :]]
    constraints = [result.loop and result.loop.constraint for result in results]
    np.savez(
        out,
        machine=platform.machine(),
        vectors=[result.vector for result in results],
        matches=[result.loop.place.key if result.loop else -1 for result in results],
        positions=[one.pose[:3, 3] if one and one.has_scale else [np.nan] * 3 for one in constraints],
    )


def compare(python: str, folder: Path) -> bool:
    frames, site = flight(), folder / "site.map"
    with vpr.LoopDetector(map_path=site) as detector:
        for frame in frames[: len(frames) // 2]:
            detector.process_frame(frame)
    localise(site, folder / "here.npz")
    subprocess.run([python, __file__, "--localise", site, folder / "there.npz"], check=True)
    here, there = np.load(folder / "here.npz"), np.load(folder / "there.npz")
    for side in (here, there):
        loops, metric = np.sum(side["matches"] >= 0), np.isfinite(side["positions"][:, 0]).sum()
        print(f"{side['machine']}: {loops} loops in {len(side['matches'])} frames, {metric} metric")
    cosine = np.einsum("ij,ij->i", here["vectors"], there["vectors"], dtype=float).min()
    others = np.count_nonzero(here["matches"] != there["matches"])
    apart = np.nanmax(np.linalg.norm(here["positions"] - there["positions"], axis=1))
    print(f"lowest cosine {cosine:.6f}; {others} matches differ; positions within {1000 * apart:.2f} mm")
    close = np.allclose(here["positions"], there["positions"], 0, _SAME_METRES, equal_nan=True)
    return cosine > _SAME_VECTOR and not others and close


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    roles = parser.add_mutually_exclusive_group(required=True)
    roles.add_argument("python", nargs="?", help="the other machine's, as .ci/arm makes one")
    roles.add_argument("--localise", nargs=2, type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.localise:
        return localise(*arguments.localise)
    with TemporaryDirectory() as scratch:
        sys.exit(not compare(arguments.python, Path(scratch)))


if __name__ == "__main__":
    main()
