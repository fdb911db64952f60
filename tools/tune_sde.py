#!/usr/bin/env python3
"""Choose SDE's epsilon on photographs that no evaluation uses: each must be found from altered copies."""

import argparse
from pathlib import Path

import cv2
import numpy as np

from vpr import Encoder, load_settings
from vpr.encoding.adaptation import from_sums
from vpr.encoding.normalise import unit
from vpr.encoding.training import train
from vpr.sources.images import find_images, read_image

EPSILONS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0)
METHODS = {"dense": {}, "keypoints": {"features": "sift", "words": 64, "local_dimensions": 128}}
COPIES = 2


def altered(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """From another viewpoint, in other light, blurred and noisy."""
    size = image.shape[1::-1]
    corners = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]])
    seen = corners + (1 - 2 * corners) * random.uniform(0, 0.35, (4, 2))
    view = cv2.getPerspectiveTransform(np.float32(seen * size), np.float32(corners * size))
    levels = cv2.GaussianBlur(cv2.warpPerspective(image, view, size), (0, 0), random.uniform(0.5, 2)) / 255
    return (
        (200 * levels ** random.uniform(0.5, 2.5) + random.normal(0, 5, image.shape))
        .clip(0, 255)
        .astype("u1")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    photos = [read_image(path) for path in find_images(parser.parse_args().photos, recursive=False)]
    random = np.random.default_rng(0)
    copies = [altered(photo, random) for photo in photos for _ in range(COPIES)]
    print("| mAP, % | no SDE |", " | ".join(map(str, EPSILONS)), "|\n|" + " --- |" * (len(EPSILONS) + 2))
    for name, method in METHODS.items():
        settings = load_settings("sde", overrides={"encoder": method}).encoder
        summer = Encoder(settings, train(lambda: photos, settings) if method else None, stores_sums=True)
        stored = summer.describe_batch(photos + copies)
        scores = []
        for epsilon in (None, *EPSILONS):
            encoder = Encoder(settings.model_copy(update={"sde_epsilon": epsilon or 1.0}), summer.model)
            vectors = np.array([from_sums(encoder, sums).vector for sums in stored])
            vectors = vectors if epsilon else unit(vectors[:, : -encoder.pipeline.entropy_columns])
            places, queries = np.split(unit(vectors - vectors[: len(photos)].mean(axis=0)), [len(photos)])
            similarities = queries @ places.T
            right = similarities[np.arange(len(queries)), np.arange(len(queries)) // COPIES]
            scores.append(f"{100 * np.mean(1 / (similarities >= right[:, None]).sum(axis=1)):.1f}")
        print("|", name, "|", " | ".join(scores), "|")


if __name__ == "__main__":
    main()
