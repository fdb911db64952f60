"""loops.csv and the GeoJSON, from decisions that are known exactly."""

import numpy as np

from tests.jobs.support import PIXEL, read_json, rows, write_run
from vpr.frame import Frame
from vpr.geometry import GpsFix, as_pose
from vpr.matching.constraint import Constraint


def test_a_loop_without_scale_has_its_own_columns(tmp_path):
    direction = Constraint(as_pose([0, 0, 1]), False, 30, None)
    write_run(tmp_path, [Frame(PIXEL, id=index) for index in range(9)], {7: (1, 0.9), 8: (2, 0.9, direction)})
    bare, unscaled = rows(tmp_path / "loops.csv")
    assert (bare["z"], bare["has_scale"], bare["unscaled_z"]) == ("", "", "")
    assert (unscaled["z"], unscaled["has_scale"], unscaled["unscaled_z"], unscaled["body_z"]) == (
        "",
        "0",
        "1.0",
        "",
    )


def test_geojson_is_longitude_first_and_cut_at_the_date_line(tmp_path):
    longitudes = 179.9 + 1e-4 * np.arange(2500) + 5e-5
    frames = [
        Frame(PIXEL, id=index, gps=GpsFix(-17.0, east)) for index, east in enumerate(longitudes.tolist())
    ]
    features = read_json(write_run(tmp_path, frames, {1001: (998, 0.9)}) / "track.geojson")["features"]
    track = []
    for feature in features:
        geometry = feature["geometry"]
        parts = (
            geometry["coordinates"] if geometry["type"] == "MultiLineString" else [geometry["coordinates"]]
        )
        assert all(np.ptp(part, axis=0)[0] < 1 for part in parts)
        if feature["properties"]["kind"] == "track":
            track += [tuple(point) for part in parts for point in part]
    assert {y for _, y in track} == {-17.0}
    assert len({x for x, _ in track if abs(x) < 180}) == 2500
    (loop,) = (feature["properties"] for feature in features if feature["properties"]["kind"] == "loop")
    assert (loop["query_id"], loop["match_id"]) == (1001, 998)
