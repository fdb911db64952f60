#!/usr/bin/env python3
"""What each stage of the detector adds, on Lip6, Gardens Point and the tower. Prints a Markdown table."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.io
from scipy.ndimage import maximum_filter

import vpr
from vpr.sources.images import find_images, read_image

SLACK = 8  # Frames by which a match may miss the truth.
NEIGHBOURS = 30  # A match this close in the stream shares the view: no loop, but no error either.
STAGES = {  # Each row switches one more stage on; these are the values that switch them off.
    "+ landmark verification": {},
    "+ running mean": {"loops.adaptation": 0},
    "+ rivals": {"loops.judge_rivals": False},
    "+ sequences": {"loops.memory": 0},
    "+ roll": {"loops.max_roll": 0},
}


class Stream(NamedTuple):
    name: str
    paths: list[Path]
    right: np.ndarray  # right[query, match]
    revisits: np.ndarray


def streams(data: Path) -> Iterator[Stream]:
    truth = scipy.io.loadmat(data / "lip6_outdoor/truth.mat")["truth"] > 0
    paths = find_images(data / "lip6_outdoor/images", recursive=False)
    yield Stream("Lip6", paths, maximum_filter(truth, 2 * SLACK + 1), np.flatnonzero(truth.any(axis=1)))
    place = np.r_[:150, :200]
    for name, *traverses in (
        ("Day", "day_right", "day_left"),
        ("Night", "day_right", "night_right"),
        ("Night, other side", "day_left", "night_right"),
    ):
        first, second = (find_images(data / "gardens_point" / t, recursive=False) for t in traverses)
        yield Stream(name, first[:150] + second, abs(place[:, None] - place) <= SLACK, np.r_[150:300])
    paths = find_images(data / "tower", recursive=True)
    floor = np.array([path.parent.name for path in paths])
    yield Stream("Tower", paths, floor[:, None] == floor, np.r_[:0])


def by_similarity(stream: Stream) -> np.ndarray:
    """Rows of query, match and score."""
    encoder = vpr.Encoder.from_preset()
    vectors = np.array([encoder.encode(read_image(path)) for path in stream.paths])
    scores = np.tril(vectors @ vectors.T, -NEIGHBOURS)
    return np.column_stack([np.arange(len(scores)), scores.argmax(axis=1), scores.max(axis=1)])[NEIGHBOURS:]


def by_detector(stream: Stream, overrides: dict[str, Any]) -> np.ndarray:
    with vpr.LoopDetector.from_preset("fast", overrides) as detector:
        results = map(detector.process, map(read_image, stream.paths))
        return np.array([(r.id, r.best.match_id, r.best.score) for r in results if r.best]).reshape(-1, 3)


def row(name: str, cases: list[Stream], answers: list[np.ndarray]) -> str:
    """Recall at the lowest threshold that gives no false loop on any stream."""
    threshold, found = 0.0, []
    for stream, answer in zip(cases, answers, strict=True):
        query, match = answer[:, :2].T.astype(int)
        right = stream.right[query, match]
        threshold = answer[~right & (query - match >= NEIGHBOURS), 2].max(initial=threshold)
        found.append(answer[right & np.isin(query, stream.revisits), 2])
    recalls = (
        f"{(scores > threshold).sum() / len(s.revisits):.0%}"
        for s, scores in zip(cases[:-1], found, strict=False)
    )
    return f"| {name} | {' | '.join(recalls)} | {threshold:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    cases = list(streams(parser.parse_args().data))
    print(f"| Stage | {' | '.join(s.name for s in cases[:-1])} | Threshold |\n" + "| --- " * 6 + "|")
    print(row("VLAD similarity", cases, [by_similarity(stream) for stream in cases]), flush=True)
    for done, name in enumerate(STAGES, 1):
        off = {key: value for later in list(STAGES.values())[done:] for key, value in later.items()}
        print(row(name, cases, [by_detector(stream, off) for stream in cases]), flush=True)


if __name__ == "__main__":
    main()
