"""`eval-loops` and `calibrate`, on decisions that are known exactly."""

import numpy as np
import pytest
import scipy.io
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from sklearn.metrics import precision_recall_curve as reference_curve

from tests.graph.support import circuit
from tests.jobs.support import PIXEL, read_json, rows, write_run
from vpr.errors import VprError
from vpr.evaluation.loops.reference import Reference
from vpr.evaluation.loops.runs import read_run
from vpr.evaluation.loops.scores import precision_recall_curve
from vpr.evaluation.loops.threshold import presumed_labels, propose_threshold
from vpr.evaluation.loops.truth import RIGHT, WRONG, judge_by_gps, judge_by_matrix, judge_by_poses
from vpr.frame import Frame
from vpr.geometry import GpsFix, as_pose
from vpr.jobs.scoring import score_run
from vpr.matching.constraint import Constraint
from vpr.report.trajectory import write_tum

TWO_LAPS = np.eye(100, k=-60, dtype=int)


def plain(count):
    return [Frame(PIXEL, id=index) for index in range(count)]


def test_metrics_worked_out_by_hand(tmp_path, cli):
    matches = {query: (query - 60, 0.9) for query in range(60, 80)}
    matches |= {80: (23, 0.8), 81: (40, 0.7), 82: (22, 0.6), 83: (23, 0.3), 84: (80, 0.95)}
    folder = write_run(tmp_path / "run", plain(100), matches)
    np.save(tmp_path / "truth.npy", TWO_LAPS)
    assert "95.7%" in cli("eval-loops", folder, "--truth", tmp_path / "truth.npy", "--slack", 2)
    metrics = read_json(folder / "loop_metrics.json")
    assert (metrics["precision"], metrics["recall"]) == (22 / 23, 22 / 40)
    assert (metrics["recall_at_full_precision"], metrics["threshold_at_full_precision"]) == (21 / 40, 0.8)
    assert (metrics["false_loops"], metrics["ignored"]) == ([[81, 40]], 1)
    assert [float(row["recall"]) * 40 for row in rows(folder / "loop_curve.csv")] == [20, 21, 21, 22, 23]


def test_a_reference_that_does_not_suit_the_run_is_pointed_out(tmp_path, cli):
    folder = write_run(tmp_path / "run", plain(80), {70: (10, 0.9)})
    np.save(tmp_path / "truth.npy", TWO_LAPS)
    assert "100 rows for 80 frames" in cli("eval-loops", folder, "--truth", tmp_path / "truth.npy")
    (tmp_path / "room.csv").write_text("x,y\n" + "".join(f"{index % 60 / 20},0\n" for index in range(80)))
    assert "lower --radius" in cli("eval-loops", folder, "--poses", tmp_path / "room.csv", "--radius", 5)
    assert "Note" not in cli("eval-loops", folder, "--poses", tmp_path / "room.csv")
    assert read_json(folder / "loop_metrics.json")["protocol"]["radius"] == 0.44


@pytest.mark.parametrize("between", ["bodies", "cameras", "sizes"])
def test_poses_are_scored_and_a_right_one_is_no_false_loop(tmp_path, between):
    bodies, mount = circuit(60, 100), as_pose([0.1, 0, 0.3, -0.5, 0.5, -0.5, 0.5])
    cameras, known = bodies @ mount, None if between == "sizes" else mount

    def loop(query, match, off):
        found = np.linalg.inv(cameras[match]) @ cameras[query] @ as_pose([off, 0, 0])
        return match, 0.9, Constraint(found, True, 50, np.eye(6), known, known)

    matches = {query: loop(query, query - 63, 0.02) for query in range(70, 80)}
    matches |= {80: loop(80, 5, 0.02), 81: (6, 0.9), 82: loop(82, 22, 2)}
    folder = write_run(tmp_path, [Frame(PIXEL, float(i), i) for i in range(100)], matches)
    write_tum(tmp_path / "truth.tum", range(100), cameras if between == "cameras" else bodies)
    metrics = score_run(folder, Reference(None, None, False, 0, 1, None, 45, None), None)[0]
    poses = metrics["poses"]
    assert (metrics["false_loops"], metrics["right"]) == ([[81, 6]], 12)
    assert (poses["between"], poses["count"], poses["wrong_loops"]) == (between, 12, [[82, 22]])
    assert poses["median_metres"] == pytest.approx(0.02, abs=0.02 if between == "sizes" else 1e-4)


def test_the_curve_is_scikit_learns(tmp_path):
    rng = np.random.default_rng(0)
    right, scores = rng.random(40) < 0.6, rng.random(40).round(1)
    matches = {60 + i: (i if right[i] else (i + 20) % 30, scores[i]) for i in range(40)}
    run = read_run(write_run(tmp_path, plain(100), matches))
    np.save(tmp_path / "truth.npy", TWO_LAPS)
    curve = precision_recall_curve(run, judge_by_matrix(run, tmp_path / "truth.npy", 0, 30))
    precision, recall, thresholds = reference_curve(right, scores)
    np.testing.assert_allclose(curve.thresholds[::-1], thresholds)
    np.testing.assert_allclose(curve.precision[::-1], precision[:-1])
    np.testing.assert_allclose(curve.recall[::-1], recall[:-1] * right.mean())


def test_a_matrix_may_come_in_any_form(tmp_path):
    run = read_run(write_run(tmp_path, plain(100), {70: (10, 0.9)}))
    scipy.io.savemat(
        tmp_path / "upper.MAT", {"GT": scipy.sparse.csc_matrix(TWO_LAPS.T * 1.0)}, appendmat=False
    )
    np.savetxt(
        tmp_path / "full.csv", TWO_LAPS + TWO_LAPS.T + np.eye(100), "%d", ";", header="Loops", comments=""
    )
    np.savetxt(tmp_path / "lower.txt", TWO_LAPS)
    for name in ("upper.MAT", "full.csv", "lower.txt"):
        judgement = judge_by_matrix(run, tmp_path / name, 0, 30)
        assert (judgement.revisits.sum(), judgement.labels[70]) == (40, RIGHT)

    np.save(tmp_path / "small.npy", TWO_LAPS[:90, :90])
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    np.save(tmp_path / "scores.npy", TWO_LAPS / 2)
    (tmp_path / "cut.mat").write_bytes((tmp_path / "upper.MAT").read_bytes()[:200])
    for name in ("small.npy", "pickled.npy", "scores.npy", "cut.mat", "frames.csv", "absent.mat"):
        with pytest.raises(VprError, match=name):
            judge_by_matrix(run, tmp_path / name, 0, 30)


@pytest.mark.parametrize(
    ("name", "revisits"),
    [
        ("lip6_outdoor/truth.mat", 603),
        ("splits/loop_truth/city_GT_final.mat", 551),
        ("splits/loop_truth/groundTruth_KITTI00.mat", 788),
        ("splits/loop_truth/kitti06GroundTruth.mat", 272),
    ],
)
def test_published_matrices(tmp_path, data, name, revisits):
    (truth,) = (value for key, value in scipy.io.loadmat(data / name).items() if not key.startswith("__"))
    matches = {
        query: (int(truth[query].argmax()), 0.9) for query in np.flatnonzero(truth.any(axis=1)).tolist()
    }
    judgement = judge_by_matrix(read_run(write_run(tmp_path, plain(len(truth)), matches)), data / name, 0, 30)
    assert judgement.revisits.sum() == (judgement.labels == RIGHT).sum() == revisits


@given(
    seed=st.integers(0, 1000), radius=st.floats(0.5, 4), ignore=st.floats(0, 3), heading=st.floats(10, 180)
)
def test_judging_by_poses_agrees_with_comparing_every_pair(tmp_path_factory, seed, radius, ignore, heading):
    rng, folder, count = np.random.default_rng(seed), tmp_path_factory.mktemp("run"), 80
    positions = np.cumsum(
        rng.normal(size=(count, 3)) * (1.5, 1.5, 0.2) * (rng.random((count, 1)) < 0.7), axis=0
    )
    yaws = rng.uniform(-180, 180, count)
    turns = Rotation.from_euler("z", yaws[:, None], degrees=True).as_quat()
    np.savetxt(folder / "poses.tum", np.column_stack([np.arange(count), positions, turns]))
    matches = {query: (int(rng.integers(query)), 0.9) for query in range(1, count)}
    run = read_run(write_run(folder, [Frame(PIXEL, float(i), i) for i in range(count)], matches))
    judgement = judge_by_poses(run, folder / "poses.tum", radius, heading, ignore)

    apart = np.linalg.norm(positions[:, None] - positions, axis=2)
    facing = np.abs((yaws[:, None] - yaws + 180) % 360 - 180) <= heading
    for query, (match, _) in matches.items():
        left = [(apart[query, other:query] > radius + ignore).any() for other in range(query)]
        returns = (apart[query, :query] <= radius) & facing[query, :query] & left
        assert judgement.revisits[query] == returns.any()
        assert (judgement.labels[query] == RIGHT) == returns[match]
        assert (judgement.labels[query] == WRONG) == (apart[query, match] > radius + ignore)


def test_gps_as_the_reference_with_missing_fixes(tmp_path):
    north = [0, 20, 40, None, 60, 41, 19, 0]
    frames = [
        Frame(PIXEL, id=i, gps=None if y is None else GpsFix(y / 110_574, 30)) for i, y in enumerate(north)
    ]
    run = read_run(write_run(tmp_path, frames, {5: (3, 0.9), 6: (1, 0.9), 7: (2, 0.9)}))
    judgement = judge_by_gps(run, 5, 5)
    assert judgement.revisits.tolist() == [False] * 5 + [True] * 3
    assert judgement.labels[5:].tolist() == [0, RIGHT, WRONG]


def test_bad_requests_get_one_line(tmp_path, cli):
    assert "vpr run" in cli("eval-loops", tmp_path, "--gps", fails=True)
    folder = write_run(tmp_path / "run", [Frame(PIXEL, 100.0 + i, i) for i in range(5)], {})
    assert "--truth" in cli("eval-loops", folder, fails=True)
    (tmp_path / "poses.tum").write_text("1 0 0 0 0 0 0 1\n2 1 0 0 0 0 0 1\n")
    assert "stamps" in cli("eval-loops", folder, "--poses", tmp_path / "poses.tum", fails=True)
    assert "longer recording" in cli("calibrate", folder, fails=True)


@pytest.mark.parametrize("with_reference", [True, False])
def test_calibration_separates_false_scores_from_true_ones(tmp_path, cli, with_reference):
    rng = np.random.default_rng(1)
    false = {query: (int(rng.integers(query - 35)), rng.uniform(0.2, 0.6)) for query in range(100, 300)}
    true = {query: (query - 300 + int(rng.integers(2)), rng.uniform(0.75, 1)) for query in range(300, 400)}
    folder = write_run(tmp_path / "run", plain(400), false | true)
    np.save(tmp_path / "truth.npy", np.eye(400, k=-300))
    cli("calibrate", folder, *["--truth", tmp_path / "truth.npy"] * with_reference)
    threshold = yaml.safe_load((folder / "threshold.yaml").read_text())["loops"]["threshold"]
    assert max(score for _, score in false.values()) < threshold < 0.75


def test_only_a_reference_lowers_the_threshold_and_a_third_lap_may_match_either(tmp_path):
    second = {query: (query - 150, 0.6) for query in range(150, 300)}
    third = {query: (query - 150 * (1 + query // 4 % 2), 0.6) for query in range(300, 400)}
    run = read_run(write_run(tmp_path, plain(400), second | third | {90: (7, 0.1)}))
    labels = presumed_labels(run)
    assert (labels[150:] == RIGHT).all() and labels[90] == WRONG
    assert (
        0.1
        < propose_threshold(run, labels, 0.0).threshold
        < 0.5
        == propose_threshold(run, labels, 0.5).threshold
    )
