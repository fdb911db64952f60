#!/usr/bin/env python3
"""Learn a projection for the landmarks, in place of their PCA, and compare the two by re-ranking.

It is trained on photographs that no evaluation uses, each against a warped and relit copy. Needs torch.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from loops.conditions import relight_in_place
from loops.streams import files, small

import vpr
from vpr.encoding.normalise import unit
from vpr.matching.alignment import Matcher, combine

_COPIES, _CELLS, _EPOCHS, _TEMPERATURE = 3, 384, 4, 0.08
_APART = 0.08  # Of the picture. Nearer cells overlap, so they are no negatives.


def pairs(encoder: vpr.Encoder, photos: list[np.ndarray]) -> Iterator[tuple[np.ndarray, ...]]:
    """RootSIFT of the same points in a photograph and in its copy, and their positions."""
    random, extract = np.random.default_rng(0), encoder.source.extract
    for photo in photos * _COPIES:
        size = np.array(photo.shape[::-1])
        linear = np.eye(2) + random.normal(0, 0.07, (2, 2))
        moved = cv2.warpAffine(photo, np.c_[linear, size / 2 - linear @ size / 2], size.tolist())
        first, second = extract([photo, *relight_in_place([moved], random)])
        ours, theirs = (np.intersect1d(each.grid, np.arange(len(each.positions))) for each in (first, second))
        ours = random.permutation(ours)[:_CELLS]
        there = ((first.positions[ours] - 0.5) * size @ linear.T) / size + 0.5
        gaps = np.linalg.norm((there[:, None] - second.positions[theirs]) * size, axis=2)
        if gaps.size and (kept := gaps.min(axis=1) < 3).sum() > 32:
            matched = theirs[gaps.argmin(axis=1)[kept]]
            yield first.descriptors[ours[kept]], second.descriptors[matched], first.positions[ours[kept]]


def learn(examples: list[tuple[np.ndarray, ...]], projection: np.ndarray) -> np.ndarray:
    """From the PCA on, so that each cell picks out its own copy among the others of its picture."""
    axes = torch.tensor(projection[1:], requires_grad=True)
    optimiser = torch.optim.Adam([axes], lr=0.01 * float(np.abs(projection[1:]).mean()))

    def landmarks(descriptors: np.ndarray) -> torch.Tensor:
        reduced = torch.nn.functional.normalize(torch.tensor(descriptors - projection[0]) @ axes.T)
        return torch.nn.functional.normalize(reduced - reduced.mean(dim=0))

    for index in np.random.default_rng(0).permutation(_EPOCHS * len(examples)):
        ours, theirs, positions = examples[index % len(examples)]
        near = np.linalg.norm(positions[:, None] - positions, axis=2) < _APART
        logits = landmarks(ours) @ landmarks(theirs).T / _TEMPERATURE
        logits = logits.masked_fill(torch.tensor(near & ~np.eye(len(near), dtype=bool)), -1e4)
        optimiser.zero_grad()
        (-logits.log_softmax(0).diag() - logits.log_softmax(1).diag()).mean().backward()
        optimiser.step()
    return np.vstack([projection[:1], axes.detach().numpy()])


def splits(data: Path) -> Iterator[tuple[str, list[Path], list[Path], np.ndarray]]:
    left, right, night = (files(data / "gardens_point" / n) for n in ("day_left", "day_right", "night_right"))
    same = np.abs(np.subtract.outer(*[np.arange(len(left))] * 2)) <= 2
    yield "Gardens Point, night", right, night, same
    yield "Gardens Point, night from the other side", left, night, same
    database, queries = (files(data / "msls_london" / part) for part in ("database", "queries"))
    there, here = (np.array([p.name.split("@")[1:3] for p in part], float) for part in (database, queries))
    yield "MSLS London", database, queries, np.linalg.norm(here[:, None] - there, axis=2) <= 25


def recall(
    searcher: vpr.Encoder, aligner: vpr.Encoder, database: list[Path], queries: list[Path], right: np.ndarray
) -> float:
    """Recall@1, with `searcher`'s best 50 re-ranked by `aligner`'s landmarks."""
    vectors = np.array([searcher.encode(small(path)) for path in database])
    mean, places = vectors.mean(axis=0), [aligner.describe(small(path)).landmarks for path in database]
    vectors, hits = unit(vectors - mean), []
    for path, is_right in zip(queries, right, strict=True):
        similarities = vectors @ unit(searcher.encode(small(path)) - mean)
        align = Matcher(aligner.describe(small(path)).landmarks).align
        scores = {
            i: combine(align(places[i]).agreement, similarities[i]) for i in np.argsort(-similarities)[:50]
        }
        hits.append(is_right[max(scores, key=scores.__getitem__)])
    return 100 * float(np.mean(hits))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, fast = parser.parse_args().data, vpr.Encoder.from_preset()
    torch.set_num_threads(1)
    photos = [small(path) for path in files(data / "training_photos")]
    projection = learn(list(pairs(fast, photos)), fast.model.arrays["projection"])
    learned = vpr.Encoder(
        fast.settings, vpr.Model(fast.model.arrays | {"projection": projection}, fast.model.info)
    )
    print("| Recall@1 | PCA | Learned |\n| --- | --- | --- |")
    for name, *split in splits(data):
        print(
            f"| {name} | {recall(fast, fast, *split):.1f} | {recall(fast, learned, *split):.1f} |", flush=True
        )


if __name__ == "__main__":
    main()
