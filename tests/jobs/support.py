import csv
import json

import numpy as np

from vpr.database.place import Place
from vpr.loops.result import Candidate, Result
from vpr.report.run_files import RunFiles

PIXEL = np.zeros((1, 1), np.uint8)  # For frames whose image does not matter.


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def write_run(folder, frames, matches, threshold=0.5):
    """Result files for chosen decisions: `matches` maps a frame to (match, score[, constraint])."""
    folder.mkdir(exist_ok=True)
    places = {}
    with RunFiles(folder, "drive") as files:
        for frame in frames:
            place = places[frame.id] = Place(
                frame.id, "drive", frame.stamp, frame.pose, frame.gps, key=frame.id
            )
            best = None
            if frame.id in matches:
                match, score, *constraint = matches[frame.id]
                best = Candidate(places[match], score, 0.5, 0.5, *constraint)
            loop = best if best and best.score >= threshold else None
            files.add(
                frame, Result(frame.id, frame.stamp, "loop" if loop else "score", "", loop, (), best, place)
            )
    (folder / "summary.json").write_text(json.dumps({"threshold": threshold}))
    return folder
