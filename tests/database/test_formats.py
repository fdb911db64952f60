"""Files of format 1, made from rendered frames by tools/make_format_fixtures.py, must open for good."""

import shutil
from pathlib import Path

import cv2
import pytest

import vpr
from vpr.database.mapfile import stored_encoder

FOLDER = Path(__file__).with_name("format1")
REVISITED = 3


@pytest.fixture
def town(tmp_path):
    return Path(shutil.copy(FOLDER / "town.map", tmp_path))


def test_the_map_localises_and_resumes_with_its_own_model(town):
    image = cv2.imread(str(FOLDER / "revisit.png"))
    with vpr.LoopDetector.from_preset(map_path=town, recording="later") as detector:
        places = list(detector.database)
        assert [(place.recording, place.id) for place in places] == [("town", number) for number in range(6)]
        assert all(place.gps and place.pose.shape == (4, 4) for place in places)
        best, second, *_ = detector.locate(image)
        assert best.match_id == REVISITED
        assert best.agreement > 2 * second.agreement
        detector.process(image[:, ::-1].copy(), 0.0)
        assert len(detector.database) == 7


def test_the_model_still_gives_the_vectors_in_the_map(town):
    overrides = {"encoder.model": str(FOLDER / "model.npz"), "encoder.words": 16, "encoder.side": 160}
    with vpr.LoopDetector.from_preset(overrides=overrides, map_path=town, read_only=True) as detector:
        vector = detector.encoder.encode(cv2.imread(str(FOLDER / "revisit.png")))
        assert detector.database.similarities(vector, [REVISITED])[0] > 0.99
        assert detector.encoder.fingerprint == stored_encoder(town).fingerprint


@pytest.mark.parametrize("read_only", [False, True])
def test_another_model_is_refused(town, read_only):
    with pytest.raises(vpr.VprError, match="another model"):
        vpr.LoopDetector.from_preset("densevlad", map_path=town, read_only=read_only)
    assert town.read_bytes() == (FOLDER / "town.map").read_bytes()
