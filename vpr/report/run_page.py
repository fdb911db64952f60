"""report.html of a run."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vpr.geometry import east_north_up, rotation_angle
from vpr.report.chart import Chart, Series
from vpr.report.page import heat_map, image_uri, render
from vpr.report.samples import Pair, RunSamples
from vpr.sampling import spread

_ID, _POSITION, _FIX = 0, slice(1, 4), slice(4, 6)  # The columns of a Spot.
_MOST_PAIRS, _MOST_LINKS = 9, 80


class Correction(NamedTuple):
    """Positions in the map's frame."""

    own: np.ndarray
    others: list[np.ndarray]  # For each recording that the run is joined to.
    loops: np.ndarray  # Both ends of each.


def write_run_page(
    path: Path,
    summary: dict[str, Any],
    samples: RunSamples,
    score: Callable[[np.ndarray, np.ndarray], np.ndarray],
    correction: Correction | None,
    truth: np.ndarray | None = None,
) -> None:
    """`score` compares two stacks of vectors. `truth` holds the true position of every frame, if known."""
    track = np.array(samples.track.items, float).reshape(-1, 6)
    loops = np.array(samples.loops.items, float).reshape(-1, 2, 6)
    links = spread(loops, _MOST_LINKS)
    odometry, corrected = _odometry_charts(track, links, correction, truth)
    render(
        "run.html",
        path,
        title="Loop closures",
        subtitle=summary["source"],
        summary=summary,
        odometry=odometry,
        corrected=corrected,
        gps=_gps_chart(track, links),
        similarity=_similarity_chart(samples, score, loops),
        scores=_score_chart(samples, track, summary["threshold"]),
        pairs=[(pair, _geometry(pair)) for pair in spread(samples.pairs.items, _MOST_PAIRS)],
        gates=[(gate, count, samples.reasons[gate]) for gate, count in samples.gates.most_common()],
    )


def _links(links: np.ndarray) -> list[Series]:
    """`links` is N x 2 x 2: both ends of each loop. The far end is NaN if it lies in an earlier run."""
    return [Series("", links, "segments", "orange"), Series("loops", links[:, 0], "dots", "orange")]


def _odometry_charts(
    track: np.ndarray, links: np.ndarray, correction: Correction | None, truth: np.ndarray | None
) -> tuple[Chart | None, Chart | None]:
    positions = track[np.isfinite(track[:, 1]), _POSITION]
    if not len(positions):
        return None, None
    # A camera's poses have y down, so their ground plane is x-z.
    plane = [0, 2] if np.ptp(positions[:, 1]) < 0.5 * np.ptp(positions[:, 2]) else [0, 1]
    labels = "x (m)", f"{'xyz'[plane[1]]} (m)"
    known = [] if truth is None else [Series("truth", spread(truth, len(track))[:, plane], "dashed", "grey")]
    before = [*known, Series("odometry", positions[:, plane]), *_links(links[..., _POSITION][..., plane])]
    if correction is None:
        return Chart(before, *labels, equal=True), None
    gap, share = np.full((1, 3), np.nan), max(2, 2 * len(track) // max(len(correction.others), 1))
    if correction.others:
        lines = np.concatenate([np.concatenate([spread(line, share), gap]) for line in correction.others])
        behind = [Series("the map's other recordings", lines[:, plane], colour="grey")]
    else:
        behind = known or [Series("odometry", positions[:, plane], "dashed", "grey")]
    corrected = Series("corrected", spread(correction.own, len(track))[:, plane], colour="green")
    after = [*behind, corrected, *_links(spread(correction.loops, _MOST_LINKS)[..., plane])]
    if correction.others:  # The two have different frames.
        return Chart(before, *labels, equal=True), Chart(after, *labels, equal=True)
    both = Chart(before + after, *labels, equal=True)
    left, right = (
        Chart(side, *labels, x_range=both.x_range, y_range=both.y_range) for side in (before, after)
    )
    return left, right


def _gps_chart(track: np.ndarray, links: np.ndarray) -> Chart | None:
    fixes = track[np.isfinite(track[:, 4]), _FIX]
    if not len(fixes):
        return None

    def local(degrees: np.ndarray) -> np.ndarray:
        return east_north_up(degrees, fixes[0])[..., :2]

    return Chart(
        [Series("GPS", local(fixes)), *_links(local(links[..., _FIX]))], "east (m)", "north (m)", equal=True
    )


def _similarity_chart(
    samples: RunSamples, score: Callable[[np.ndarray, np.ndarray], np.ndarray], loops: np.ndarray
) -> dict[str, Any] | None:
    if len(samples.vectors.items) < 3:
        return None
    ids, vectors = map(np.array, zip(*samples.vectors.items, strict=True))
    matrix = score(vectors, vectors)
    low, high = np.percentile(matrix[np.triu_indices(len(ids), 1)], [10, 99.5])
    span = ids[0] - 0.5, ids[-1] + 0.5
    pixels = np.interp(np.arange(800) + 0.5, (0, 800), span)
    nearest = np.interp(pixels, ids, np.arange(len(ids))).round().astype(int)
    picture = heat_map(matrix[nearest[::-1]][:, nearest], low, high)
    accepted = Series("accepted loops", loops[..., _ID], "dots", "red")
    chart = Chart([accepted], "frame", "matched frame", x_range=span, y_range=span, image=image_uri(picture))
    return {"chart": chart, "low": low, "high": high}


def _score_chart(samples: RunSamples, track: np.ndarray, threshold: float) -> Chart:
    scores = np.array(samples.scores.items, float).reshape(-1, 3)
    accepted = scores[:, 2] > 0
    series = [
        Series("rejected", scores[~accepted, :2], "dots", "grey"),
        Series("loop", scores[accepted, :2], "dots", "orange"),
        Series("threshold", [(track[0, _ID], threshold), (track[-1, _ID], threshold)], "dashed"),
    ]
    return Chart(series, "frame", "score", y_range=(0, 1))


def _geometry(pair: Pair) -> str:
    constraint = pair.loop.constraint
    if constraint is None:
        return ""
    distance = f"{np.linalg.norm(constraint.pose[:3, 3]):.2f} m and " if constraint.has_scale else ""
    degrees = np.degrees(rotation_angle(constraint.pose))
    return f" · {distance}{degrees:.1f}° apart · {constraint.inliers} inliers"
