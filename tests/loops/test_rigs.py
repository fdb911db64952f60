"""Several cameras, a panorama or a fisheye close the way back. The town is rendered."""

import csv
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from loops.rigs import front_and_rear

import vpr
from vpr.demo.recording import record_bag
from vpr.demo.return_trip import ReturnTrip, mount, pinhole, render
from vpr.demo.town import build_town
from vpr.geometry import as_pose, camera_matrix, invert
from vpr.jobs.query import query_map
from vpr.jobs.replay import replay

PANORAMA = vpr.Camera.panorama(1024, 512, mount())
FISHEYE = vpr.Camera(camera_matrix(193, 193, 319.5, 239.5), model="fisheye", body_from_camera=mount())  # 190°
METRES, RATE = 45, 2


def turned(body, degrees):
    return body @ mount(degrees) @ invert(mount())


def apart(first, second):
    return np.linalg.norm((first - second)[:3, 3])


@pytest.fixture(scope="module")
def gardens(data):
    return front_and_rear(data, "streams/college/images", "training_photos")


def test_real_front_and_rear_cameras_close_the_way_back(gardens):
    assert gardens[0] >= 0.8


def test_real_front_and_rear_cameras_close_no_false_loop(gardens):
    assert gardens[1] == 0


@pytest.fixture(scope="module", params=["rig", "panorama"])
def run(request, tmp_path_factory):
    """A bag through `vpr run`."""
    cameras = {"front": pinhole(), "rear": pinhole(180)} if request.param == "rig" else {"": PANORAMA}
    trip, folder = ReturnTrip(cameras, METRES, RATE), tmp_path_factory.mktemp("trip")
    record_bag(trip, folder / "bag")
    settings = vpr.load_settings(overrides={"source.image_topic": "all"})
    replay(folder / "bag", settings, folder / "out", map_path=folder / "map")
    return trip, cameras, folder


def test_a_street_driven_the_other_way_closes_with_edges_within_20_cm(run):
    trip, cameras, folder = run
    half, closed = len(trip.truth) // 2, set()
    for row in csv.DictReader((folder / "out/loops.csv").read_text().splitlines()):
        query, match = (int(row[f"{end}_id"]) // len(cameras) for end in ("query", "match"))
        assert query > half > match and apart(trip.truth[query], trip.truth[match]) < 12
        if row["body_x"]:
            closed.add(query)
            assert {row["query_sensor"], row["match_sensor"]} == set(cameras)
            bodies = invert(trip.truth[match]) @ trip.truth[query]
            mounts = [cameras[row[f"{end}_sensor"]].body_from_camera for end in ("match", "query")]
            for prefix, true in (("body_", bodies), ("", invert(mounts[0]) @ bodies @ mounts[1])):
                found = as_pose([float(row[prefix + key]) for key in ("x", "y", "z", "qx", "qy", "qz", "qw")])
                # The first loop reaches past the places that are too recent, and a long edge errs more.
                assert apart(found, true) < max(0.2, 0.05 * np.linalg.norm(bodies[:3, 3]))
                assert np.abs(found - true)[:3, :3].max() < np.radians(3 * 1.5)  # metric.max_rotation_sigma
    assert len(closed & set(range(3 * half // 2, 2 * half))) >= 0.9 * (
        half // 2
    )  # Earlier, it is too recent.


def test_the_result_files_have_one_pose_for_each_instant_and_one_vertex_for_each_frame(run):
    trip, cameras, folder = run
    table = np.loadtxt(folder / "out/corrected.tum")
    np.testing.assert_allclose(table[:, 0], trip.stamps, rtol=0, atol=1e-5)
    # The ends of the trip lie side by side, which only loops can tell.
    ends = [
        invert(poses[0]) @ poses[-1] for poses in ([*map(as_pose, table[:, 1:])], trip.odometry, trip.truth)
    ]
    assert apart(ends[0], ends[2]) < 0.15 and apart(ends[1], ends[2]) > 1
    lines = [line.split() for line in (folder / "out/graph.g2o").read_text().splitlines()]
    vertices = [line[1] for line in lines if line[0].startswith("VERTEX")]
    edges = [line[1:3] for line in lines if line[0].startswith("EDGE")]
    graph = json.loads((folder / "out/summary.json").read_text())["graph"]
    assert len(vertices) == len(set(vertices)) == graph["vertices"] == len(cameras) * len(trip.truth)
    assert len(edges) == len(vertices) - 1 + graph["loop_edges"] and graph["rejected_loops"] == 0
    assert all(start != end and {start, end} <= set(vertices) for start, end in edges)


def test_a_panorama_and_a_photo_are_located_in_either_map(run):
    trip, cameras, folder = run
    with vpr.LoopDetector(map_path=folder / "map", read_only=True) as detector:
        for camera, heading in (
            (PANORAMA, 100),
            (replace(PANORAMA, body_from_camera=None), -70),
            (pinhole(), 0),
        ):
            body = turned(trip.truth[8] @ as_pose([0.5, 0.3, 0]), heading)
            image = render(build_town(0), replace(camera, body_from_camera=mount()), body)[0]
            found = detector.locate(image, camera=camera)
            assert len({one.match_id for one in found}) == 5 or camera.model == "pinhole"
            true = body @ mount() if camera.body_from_camera is None else body
            assert (
                apart(found[0].map_pose, true) < 0.3 and np.abs(found[0].map_pose - true)[:3, :3].max() < 0.05
            )
            assert found[0].sensor in cameras


def test_a_second_trip_is_localised_in_the_map(run, tmp_path):
    _, cameras, folder = run
    trip = ReturnTrip(cameras, 12, 1.5)
    shifted = (replace(frame, pose=as_pose([100, 0, 0]) @ frame.pose) for frame in trip)
    record_bag(shifted, tmp_path / "bag")
    settings = vpr.load_settings(overrides={"source.image_topic": "all"})
    done = replay(tmp_path / "bag", settings, tmp_path / "out", map_path=folder / "map", localise=True)
    assert done.summary["graph"]["vertices"] == done.summary["keyframes"]
    for name, least in (("localised.tum", len(trip.stamps) // 2), ("corrected.tum", len(trip.stamps))):
        table = np.loadtxt(tmp_path / "out" / name)
        assert len(table) >= least
        np.testing.assert_allclose(table[:, 0], trip.stamps[-len(table) :], rtol=0, atol=1e-5)
        np.testing.assert_allclose(table[:, 1:4], trip.truth[-len(table) :, :3, 3], atol=0.5)


def test_query_gives_the_pose_of_a_panorama(run, tmp_path):
    trip, _, folder = run
    body = turned(trip.truth[8], 130)
    cv2.imwrite(str(file := tmp_path / "all round.jpg"), render(build_town(0), PANORAMA, body)[0])
    answers = []
    settings = vpr.load_settings(overrides={"source.panorama": True})
    query_map(folder / "map", [file], settings, out=tmp_path / "out", tell=answers.append)
    assert apart(answers[0].pose, body @ mount()) < 0.3


def test_a_panorama_with_ranges_needs_no_odometry():
    trip, town = ReturnTrip({}, METRES, 1), build_town(0)
    with vpr.LoopDetector() as detector:
        for body in trip.truth[:8]:
            image, ranges = render(town, PANORAMA, body)
            detector.process(image, depth=ranges, camera=PANORAMA)
        with detector.another() as visitor:
            bodies = [turned(body @ as_pose([0.5, 0.5, 0]), 150) for body in trip.truth[:8]]
            loops = [
                visitor.process(render(town, PANORAMA, body)[0], camera=PANORAMA).loop for body in bodies
            ]
    edges = [(body, loop) for body, loop in zip(bodies, loops, strict=True) if loop and loop.constraint]
    assert len(edges) >= 5
    for body, loop in edges:
        assert apart(trip.truth[loop.match_id] @ loop.constraint.body.pose, body) < 0.2


def test_a_panoramic_camera_that_turns_on_the_spot_closes_no_loop(tmp_path):
    body = ReturnTrip({}, METRES, RATE).truth[8]
    for index in range(45):
        image = render(build_town(0), PANORAMA, turned(body, 12 * index))[0]
        cv2.imwrite(str(tmp_path / f"{index:02}.jpg"), image)
    settings = vpr.load_settings(overrides={"source.panorama": True, "metric.enabled": False})
    summary = replay(tmp_path, settings, tmp_path / "out").summary
    assert (summary["frames"], summary["places"], summary["loops"]) == (45, 6 * 45, 0)


def test_a_fisheye_knows_a_street_at_right_angles():
    camera, town = FISHEYE, build_town(0)
    bodies = ReturnTrip({}, METRES, 1.5).truth[:15]
    with vpr.LoopDetector.from_preset(overrides={"metric.enabled": False}) as detector:
        for body in bodies:
            detector.process(render(town, camera, body)[0], camera=camera)
        with detector.another() as visitor:
            images = (render(town, camera, turned(body, 90), 0.5)[0] for body in bodies)
            results = [visitor.process(image, camera=camera) for image in images]
    offsets = [abs(result.id - result.loop.match_id) for result in results if result.loop]
    assert len(offsets) >= 12 and max(offsets) <= 3


def test_a_fisheye_stays_whole_in_a_map_of_whole_images(tmp_path):
    images = [render(build_town(0), FISHEYE, body)[0] for body in ReturnTrip({}, METRES, 1).truth[:2]]
    for name, first, places in (("whole", None, 2), ("cut", FISHEYE, 6)):
        for image, camera in zip(images, (first, FISHEYE), strict=True):
            with vpr.LoopDetector(map_path=tmp_path / name) as detector:
                detector.process(image, camera=camera)
        assert len(detector.database) == places
