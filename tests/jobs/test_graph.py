"""graph.g2o and the poses between keyframes, on simulated drives."""

from importlib.util import find_spec

import numpy as np
import pytest

from tests.graph.support import LOOP_SIGMAS, Site, circuit, drifted, error, lap_before, pose
from vpr.graph.frames import corrected
from vpr.report.g2o import write_g2o

TRUTH = circuit(40, 70)


@pytest.fixture(scope="module")
def solution():
    with Site() as site:
        site.drive(TRUTH, drifted(TRUTH), lap_before(40)).loop(50, 30, pose(9))
        return site.graph.settle()


def exported(folder, solution, convention):
    write_g2o(
        path := folder / convention,
        solution,
        {key: 100 + key for key in range(70)},
        solution.poses,
        convention,
    )
    return path


def test_gtsam_reads_the_graph_without_the_loop_that_is_held_back(tmp_path, solution, require):
    require(find_spec("gtsam"), "gtsam")
    import gtsam

    graph, values = gtsam.readG2o(str(exported(tmp_path, solution, "gtsam")), True)
    assert (values.size(), graph.size()) == (70, 69 + 30)
    loop = graph.at(graph.size() - 1)
    assert loop.keys() == [129, 169]
    np.testing.assert_allclose(loop.measured().matrix(), np.linalg.inv(TRUTH[29]) @ TRUTH[69], atol=0.1)
    np.testing.assert_allclose(loop.noiseModel().sigmas(), np.roll(LOOP_SIGMAS, 3), rtol=0.2)
    assert 2 * graph.error(values) == pytest.approx(
        6 * 30, rel=0.3
    )  # The redundancy, if all weights are right.


def test_g2o_weighs_half_angles(tmp_path, solution):
    lines = (exported(tmp_path, solution, name).read_text().splitlines()[-1] for name in ("g2o", "gtsam"))
    g2o, gtsam = (np.array(line.split()[10:], float) for line in lines)
    diagonal = np.equal(*np.triu_indices(6))
    np.testing.assert_allclose(g2o[diagonal] / gtsam[diagonal], [1, 1, 1, 4, 4, 4], rtol=1e-5)
    assert not g2o[~diagonal].any()


def test_frames_between_keyframes_and_at_evicted_ones_are_corrected_too():
    truth = circuit(160, 280, spacing=0.25)
    odometry = drifted(truth, 0.001, 0.01, bias=0.5)
    with Site(capacity=35) as site:
        solution = site.drive(truth[::4], odometry[::4], lap_before(40)).graph.settle()
    keys = np.arange(280) // 4
    poses = corrected(solution, 0, keys, np.array(site.motions)[keys], odometry)
    assert error(poses, truth) < error(odometry, truth) / 8
    np.testing.assert_allclose(poses[4 * solution.keys.astype(int)], solution.poses, atol=1e-9)
