import re
import runpy
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import pytest

import vpr
from tests.rtabmap import hypotheses
from vpr.demo.drive import Drive
from vpr.sources.images import find_images

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"


def test_a_callers_own_graph_loses_its_drift(require, capsys):
    require(find_spec("gtsam"), "the gtsam extra")
    runpy.run_path(str(EXAMPLES / "own_loop.py"))
    odometry, corrected = map(float, re.findall(r"([\d.]+) m", capsys.readouterr().out))
    assert corrected < odometry / 5


def test_the_rtabmap_hook_takes_signed_bytes_and_gives_one_unit_row():
    hook = runpy.run_path(str(EXAMPLES / "rtabmap_vpr.py"))
    hook["init"](4096)
    colour = Drive()[0].image
    for image in (colour, cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY)):
        row = hook["extract"](np.atleast_3d(image).view(np.int8))
        assert row.dtype == np.float32 and row.flags.c_contiguous
        assert np.array_equal(row, [vpr.Encoder.from_preset("fast").encode(image)])
        assert abs(np.linalg.norm(row) - 1) < 1e-4


def test_the_rtabmap_flags_close_loops_in_a_model_of_its_filter(data):
    hook = runpy.run_path(str(EXAMPLES / "rtabmap_vpr.py"))
    images = (cv2.imread(str(path)) for path in find_images(data / "streams/hallways/images"))
    descriptors = np.concatenate([hook["extract"](image.view(np.int8)) for image in images])
    truth = cv2.imread(str(data / "streams/hallways/truth.png"), 0)

    def found_and_right(flags):
        found = hypotheses(descriptors, flags)
        return len(found), sum(truth[pair] >= 170 for pair in found)

    assert found_and_right({}) == (0, 0)
    assert found_and_right({"Rtabmap/VirtualPlaceLikelihoodRatio": 1}) == pytest.approx((70, 43), abs=2)
    found, right = found_and_right(dict(re.findall(r"--(\S+) (\S+)", hook["__doc__"])))
    assert found == right == pytest.approx(43, abs=2)
