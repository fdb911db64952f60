#!/usr/bin/env python3
"""Make the tiny map, model and query image that pin the current file formats, from rendered frames.

Run it once for each new format version. The files of earlier versions stay as they are.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

import vpr
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.database.schema import FORMAT_VERSION
from vpr.database.thumbnail import THUMBNAIL, make_thumbnail
from vpr.demo.drive import Drive
from vpr.encoding.training import train
from vpr.features.image import to_grey
from vpr.graph.graph import PoseGraph

FOLDER = Path(__file__).parents[1] / "tests" / "database" / f"format{FORMAT_VERSION}"
OVERRIDES = {"encoder.words": 16, "encoder.side": 160}
PLACES = 6
REVISITED = 3


def main() -> None:
    if FOLDER.exists():
        sys.exit(f"{FOLDER} exists, and pins a format that users' files have; it is not made again")
    settings = vpr.load_settings(overrides=OVERRIDES)
    drive = Drive(rate=1, size=(240, 180), laps=1, depth=False)
    frames = list(drive)
    model = train(lambda: (frame.image for frame in frames), settings.encoder)
    FOLDER.mkdir()
    model.save(FOLDER / "model.npz")
    encoder = vpr.Encoder(settings.encoder, model)
    chosen = frames[:: len(frames) // PLACES][:PLACES]
    with PlaceDatabase(settings.database, encoder, FOLDER / "town.map") as database:
        graph = PoseGraph(database, settings.graph)
        for number, frame in enumerate(chosen):
            place = Place(number, "town", frame.stamp, frame.pose, frame.gps, travelled=0, progress=number)
            thumbnail = {THUMBNAIL: make_thumbnail(to_grey(frame.image))}
            graph.add_keyframe(database.add(place, encoder.describe(frame.image), thumbnail))
        closure = np.linalg.solve(*drive.truth[[chosen[0].id, chosen[-1].id]])
        graph.add_loop(PLACES - 1, 0, closure, 1e4 * np.eye(6))
        graph.close()
    cv2.imwrite(str(FOLDER / "revisit.png"), to_grey(chosen[REVISITED].image))


if __name__ == "__main__":
    main()
