#!/usr/bin/env python3
"""Train the shipped models from a folder of photographs that no evaluation uses."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vpr import load_settings
from vpr.encoding.training import train
from vpr.sources.images import find_images, read_image

MODELS = Path(__file__).resolve().parents[1] / "vpr/models"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("presets", nargs="*", default=["fast", "densevlad", "learned", "multivlad"])
    arguments = parser.parse_args()

    def photos() -> Iterator[np.ndarray]:
        for image in map(read_image, find_images(arguments.photos, recursive=False)):
            yield image
            yield image[:, ::-1]  # A mirrored street is as likely as the street.

    for preset in arguments.presets:
        settings = load_settings(preset).encoder
        model = train(photos, settings)
        model.save(MODELS / f"{settings.model}.npz")
        print(preset, model.fingerprint)


if __name__ == "__main__":
    main()
