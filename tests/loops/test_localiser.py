"""The pose in the map, from simulated loops."""

import numpy as np
import pytest

from tests.graph.support import INFORMATION, Site, circuit, drifted, error, lap_before, measured, pose
from vpr import VprError, load_settings
from vpr.database.place import Place
from vpr.graph.twists import differences
from vpr.loops.localiser import Localiser
from vpr.loops.result import Candidate
from vpr.matching.constraint import Constraint

LAP = 100
MAPPED, VISIT = circuit(LAP, LAP), circuit(LAP, 90, LAP)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("map") / "site.map") as site:
        site.drive(MAPPED, MAPPED)
    return site.database.path


class Robot:
    def __init__(self, site):
        self.site, self.localiser = site, Localiser(site.graph, site.database, load_settings())
        self.rng = np.random.default_rng(0)

    def keyframe(self, odometry, true=None, match=None, broke=False, reset=False, sensor=""):
        """`true` is where the loop with the `match` says that the body is."""
        place, loop = Place(0, "visit", pose=odometry, travelled=0.0), None
        self.prior = self.localiser.advance(place, reset, broke, sensor)
        if match is not None:
            edge = Constraint(
                measured(MAPPED[match], true, self.rng), True, 50, INFORMATION, np.eye(4), np.eye(4)
            )
            loop = Candidate(self.site.places[match], 1, 1, 1, edge)
        return self.localiser.update(place, loop)

    def drive(self, steps, odometry, matches=lambda step: True, ahead=0):
        """The body is `ahead` of where the odometry has got to."""
        ends = ((step, (step + ahead) % 90) for step in steps)
        return [self.keyframe(odometry[step], VISIT[at], at if matches(step) else None) for step, at in ends]


@pytest.fixture
def robot(path):
    with Site(path, read_only=True) as site:
        yield Robot(site)


def states(answers):
    return "".join({"lost": "-", "tentative": "?", "localised": "L"}[answer.state] for answer in answers)


def poses(answers):
    return np.array([answer.pose for answer in answers])


ODOMETRY = pose(40, 3, 0, 1.0) @ drifted(VISIT)


def test_two_loops_localise_and_odometry_carries_the_pose_between_frames(robot):
    answers = robot.drive(range(8), ODOMETRY, lambda step: step in (2, 5))
    assert states(answers) == "--???LLL" and answers[1].pose is None and answers[-1].frame == "drive"
    assert error(poses(answers[2:]), VISIT[2:8]) < 0.1
    between = robot.localiser.carry(ODOMETRY[7] @ pose(0.4), is_blank=True)
    np.testing.assert_allclose(between.pose, answers[-1].pose @ pose(0.4), atol=1e-9)
    assert between.covariance.trace() > answers[-1].covariance.trace() > answers[5].covariance.trace()


@pytest.mark.parametrize(("quality", "least", "most"), [(1, 3, 9), (4, 3, 18)])
def test_the_covariance_is_honest(robot, quality, least, most):
    odometry = drifted(VISIT, 0.03 * quality, 0.5 * quality)
    answers = robot.drive(range(90), odometry, lambda step: step % 3 == 0)[40:]
    errors = differences(poses(answers), VISIT[40:])
    squares = [
        off @ np.linalg.solve(answer.covariance, off) for off, answer in zip(errors, answers, strict=True)
    ]
    assert least < np.mean(squares) < most and set(states(answers)) == {"L"}


def test_two_false_loops_move_nothing_and_three_that_agree_are_a_kidnapping(robot):
    robot.drive(range(10), ODOMETRY)
    assert error(poses(robot.drive(range(10, 12), ODOMETRY, ahead=40)), VISIT[10:12]) < 0.1
    robot.drive(range(12, 20), ODOMETRY)
    answers = robot.drive(range(20, 26), ODOMETRY, ahead=40)
    assert error(poses(answers[:2]), VISIT[20:22]) < 0.1 and error(poses(answers[2:]), VISIT[62:66]) < 0.1


def test_a_map_that_stops_matching_after_a_break_loses_the_pose_and_frees_the_search(robot):
    robot.drive(range(10), ODOMETRY)
    far = robot.site.places[60]
    assert robot.prior.ratio(far) < -15 < 0 < robot.prior.ratio(robot.site.places[9])
    answers = [
        robot.keyframe(ODOMETRY[10], broke=True),
        *robot.drive(range(11, 18), ODOMETRY, lambda _: False),
    ]
    assert robot.prior.ratio(far) > -2 and 17 in robot.prior.keys
    answers += robot.drive(range(18, 45), ODOMETRY, lambda _: False)
    assert states(answers).startswith("LLLL????") and answers[-1].state == "lost" and robot.prior is None


def test_off_the_map_the_odometry_carries_on(robot):
    robot.drive(range(10), ODOMETRY)
    away = [robot.keyframe(ODOMETRY[9] @ pose(0, -step, 0, -1.5), broke=step == 1) for step in range(1, 60)]
    assert set(states(away)) == {"L"}


def test_a_reset_or_a_jump_of_the_odometry_gives_no_wrong_pose(robot):
    robot.drive(range(10), ODOMETRY)
    restarted = np.linalg.inv(ODOMETRY[9]) @ ODOMETRY
    assert robot.localiser.carry(restarted[9], is_blank=False).pose is None
    assert robot.keyframe(restarted[10], reset=True).pose is None
    answers = robot.drive(range(11, 14), restarted)
    assert states(answers) == "?LL" and error(poses(answers), VISIT[11:14]) < 0.1


def test_without_odometry_only_a_matched_frame_has_a_pose(robot):
    answers = robot.drive(range(5), [None] * 5, lambda step: step != 3)
    assert states(answers) == "?LL-L" and error(poses(answers[:3]), VISIT[:3]) < 0.06
    assert np.array_equal(robot.localiser.carry(None, is_blank=False).pose, answers[-1].pose)
    assert robot.localiser.carry(None, is_blank=True).pose is None


def test_a_hinted_pose_counts_at_once_and_a_wrong_one_is_overruled(robot):
    robot.localiser.hint(VISIT[50])
    answers = robot.drive(range(5), ODOMETRY, lambda step: step > 1)
    assert states(answers) == "???LL"
    np.testing.assert_allclose(answers[0].pose, VISIT[50], atol=1e-9)
    assert error(poses(answers[3:]), VISIT[3:5]) < 0.1


def test_bad_hints_get_one_line(robot):
    with pytest.raises(VprError, match="it has drive"):
        robot.localiser.hint(None, recording="cellar")
    with pytest.raises(VprError, match="covariance"):
        robot.localiser.hint(np.eye(4), np.zeros((6, 6)))
    with Site() as empty, pytest.raises(VprError, match="saved map"):
        Robot(empty).localiser.hint(np.eye(4))


def test_a_floor_above_is_ruled_out_although_it_is_near(tmp_path):
    floors = np.concatenate([MAPPED, pose(z=3.2) @ MAPPED])
    with Site(tmp_path / "map") as site:
        site.drive(floors, floors, lap_before(1000))
    with Site(tmp_path / "map", read_only=True) as site:
        (robot := Robot(site)).drive(range(5), ODOMETRY)
        assert robot.prior.ratio(site.places[LAP + 4]) < -15 < 0 < robot.prior.ratio(site.places[4])


def test_cameras_that_see_nothing_known_do_not_wear_out_the_pose(robot):
    states = []
    for step in range(12):
        robot.keyframe(ODOMETRY[step], VISIT[step], step if step < 4 else None, sensor="front")
        for sensor in "abcde":
            states.append(robot.keyframe(ODOMETRY[step], broke=True, sensor=sensor).state)
    assert set(states[5:]) == {"localised"}
