#!/usr/bin/env python3
"""Fit the loop decision's weights to real recordings, and measure them with each environment left out."""

import argparse
import json
import multiprocessing
import tempfile
from pathlib import Path

import cv2
import numpy as np
from loops.fitting import NetworkProblem, Problem
from loops.streams import FALSE, Stream, all_streams, network_streams
from loops.traces import Trace, trace
from threadpoolctl import threadpool_limits

import vpr
from vpr.encoding.loop_weights import FILE, Dynamics, LoopWeights

TABLE = Path(vpr.__file__).parent / "models" / FILE
# Where a fit begins that must not know an environment. The full fit refines the shipped weights.
START = LoopWeights(
    {"bias": 16, "own_agreement": 5, "excess_agreement": 5, "null_agreement": -2}
    | dict.fromkeys(["agreement", "null_similarity"], 0),
    {"bias": 30, "peak_cosine": -35, "width": 5}
    | dict.fromkeys(
        ["similarity", "null_similarity", "height", "zoom", "median_cosine", "found", "shortfall"], 0
    ),
    Dynamics(-6, 7, 3, 9, 0, 0.7, 2, 0.1, 0.1, 3),
)
# Workers inherit these.
_STREAMS: list[Stream] = []
_TRAINING: list[tuple[Stream, Trace]] = []


def _trace(number: int, settings: vpr.Settings) -> Trace:
    return trace(_STREAMS[number], settings)


def run(streams: list[Stream], preset: str, weights: LoopWeights, kept_as: Path | None = None) -> list[Trace]:
    """The real detector, with a model that carries these weights."""
    _STREAMS[:] = streams
    model = vpr.Encoder.from_preset(preset).model
    with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("fork").Pool(2) as pool:
        path = kept_as or Path(folder, "model.npz")
        vpr.Model(model.arrays, model.info | {"loop_weights": weights.to_json()}).save(path)
        settings = vpr.load_settings(preset, overrides={"encoder.model": str(path)})
        return pool.starmap(_trace, [(number, settings) for number in range(len(streams))], 1)


def report(streams: list[Stream], traces: list[Trace]) -> None:
    print("| Stream | Recall | False loops |\n| --- | --- | --- |")
    for stream, traced in zip(streams, traces, strict=True):
        recall, false = stream.judge(*traced.loops.T)
        if stream.is_plain or false:
            print(f"| {stream.name} | {recall:.0%} | {false} |".replace("nan%", ""))
    pairs = [(s, t) for s, t in zip(streams, traces, strict=True) if not s.has_twins]
    scores = np.concatenate([t.scores[:, 2] for _, t in pairs])
    false = np.concatenate([s.truth[tuple(t.scores[:, :2].astype(int).T)] == FALSE for s, t in pairs])
    print(f"\n{len(streams)} streams, {sum(len(s.truth) for s in streams)} frames\n")
    print("| Score | Best candidates | False |\n| --- | --- | --- |")
    for low, high in ((0, 0.01), (0.01, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 0.99), (0.99, 1)):
        within = (low < scores) & (scores <= high)
        print(f"| {low} to {high} | {within.sum()} | {false[within].sum()} |")


def fit(without: str | None = None) -> LoopWeights:
    """To the traces of `_TRAINING`, but for one environment."""
    kept = [pair for pair in _TRAINING if pair[0].environment != without]
    streams, traces = map(list, zip(*kept, strict=True))
    if traces[0].features[..., -1].any():
        return NetworkProblem(streams, traces, LoopWeights.from_json(_table()["dense"])).solve()
    return Problem(streams, traces, START if without else LoopWeights.from_json(_table()["dense"])).solve()


def _table() -> dict:
    return json.loads(TABLE.read_bytes())


def left_out(streams: list[Stream], fits: dict[str, LoopWeights], preset: str, folder: Path) -> list[Trace]:
    """Each stream, run with weights that were fitted without its environment."""
    folder.mkdir(parents=True, exist_ok=True)
    found = {}
    for environment, weights in fits.items():
        own = [stream for stream in streams if stream.environment == environment]
        ran = run(own, preset, weights, folder / f"{environment}.npz")
        found |= {stream.name: traced for stream, traced in zip(own, ran, strict=True)}
    return [found[stream.name] for stream in streams]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--preset", default="fast", choices=["fast", "learned"], help="fit fast first")
    parser.add_argument(
        "--leave-out", type=Path, metavar="DIR", help="also leave out each environment, and keep its model"
    )
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    threadpool_limits(1)
    data, preset, encoder = arguments.data, arguments.preset, vpr.Encoder.from_preset(arguments.preset)
    streams = list(network_streams(data, encoder) if encoder.runs_network else all_streams(data))
    # What the detector follows, and so measures, depends a little on the weights that it ships with.
    _TRAINING[:] = zip(streams, run(streams, preset, encoder.loop_weights), strict=True)
    environments = [*dict.fromkeys(stream.environment for stream in streams if arguments.leave_out)]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        fits = pool.imap(fit, [None, *environments])
        weights = next(fits)
        table = _table() | {encoder.settings.features: weights.to_json()}
        TABLE.write_text(json.dumps(table, indent=2) + "\n", "utf-8")
        folds = dict(zip(environments, fits, strict=True))
    if folds:
        print("With each environment left out:\n")
        report(streams, left_out(streams, folds, preset, arguments.leave_out))
    print("\nWith the new weights:\n")
    report(streams, run(streams, preset, weights))


if __name__ == "__main__":
    main()
