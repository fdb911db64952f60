"""The numerical parts against dense algebra, scipy and GTSAM."""

from importlib.util import find_spec

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tests.graph.support import Site, circuit, drifted, lap_before, pose, poses_of
from vpr.geometry import cross_matrix
from vpr.graph.elimination import Elimination
from vpr.graph.odometry import step_covariance, step_roots
from vpr.graph.ordering import components, elimination_pattern
from vpr.graph.twists import differences, exponentials

SEEDS = st.integers(0, 10_000)


@given(seed=SEEDS, angle=st.sampled_from([0, 1e-9, 1e-4, 0.01, 1, 3.1, np.pi]))
def test_twists_are_the_matrix_exponential_and_its_inverse(seed, angle):
    shift, axis = np.random.default_rng(seed).normal(size=(2, 3))
    turn, generator = angle * axis / np.linalg.norm(axis), np.zeros((4, 4))
    generator[:3, :3], generator[:3, 3] = cross_matrix(turn), shift
    np.testing.assert_allclose(exponentials(np.append(shift, turn))[0], expm(generator), atol=1e-9)
    start = poses_of([axis], [shift])[0]
    twist = differences(start, start @ expm(generator))
    np.testing.assert_allclose(exponentials(twist)[0], expm(generator), atol=1e-7)


@given(seed=SEEDS, count=st.integers(1, 40), pairs=st.integers(0, 50))
def test_components_are_scipys_and_the_needed_pairs_span_them(seed, count, pairs):
    ends = np.random.default_rng(seed).integers(count, size=(pairs, 2))
    parts, labels = connected_components(coo_array((np.ones(pairs), ends.T), (count, count)), directed=False)
    roots, needed = components(count, ends)
    assert roots.tolist() == [np.argmax(labels == label) for label in labels]
    assert needed.sum() == count - parts and (components(count, ends[needed])[0] == roots).all()


@given(seed=SEEDS, count=st.integers(1, 90), extra=st.integers(0, 60), has_hub=st.booleans())
def test_elimination_is_dense_least_squares(seed, count, extra, has_hub):
    rng, chain = np.random.default_rng(seed), np.arange(count)
    spokes = np.column_stack([np.full(count, count // 2), chain])[: count * has_hub]
    ends = np.concatenate([np.column_stack([chain - 1, chain]), rng.integers(-1, count, (extra, 2)), spokes])
    jacobians = np.eye(6) + 0.2 * rng.normal(size=(len(ends), 6, 6))
    targets, dense = rng.normal(size=(len(ends), 6)), np.zeros((len(ends), 6, count + 1, 6))
    for edge, (first, second) in enumerate(ends):
        dense[edge, :, first] -= jacobians[edge]
        dense[edge, :, second] += jacobians[edge]
    dense = dense[:, :, :count].reshape(-1, 6 * count)
    inverse = np.linalg.inv(dense.T @ dense)

    elimination = Elimination(elimination_pattern(count, ends), rng.normal(size=(count, 3)), ends, jacobians)
    expected = inverse @ dense.T @ targets.ravel()
    np.testing.assert_allclose(elimination.solve(targets)[:-1].ravel(), expected, atol=1e-5, rtol=1e-5)
    chosen = rng.integers(len(ends), size=4)
    found = elimination.covariances(ends[chosen], jacobians[chosen], np.array([0, 0, 0, 1]))
    for covariance, group in zip(found, (chosen[:3], chosen[3:]), strict=True):
        rows = dense.reshape(len(ends), 6, -1)[group].sum(axis=0)
        np.testing.assert_allclose(covariance, rows @ inverse @ rows.T, atol=1e-6)


def test_the_end_of_a_50_km_chain_follows_a_turn_of_its_start():
    count, chain = 50_000, np.arange(50_000)
    ends, jacobians = (
        np.column_stack([chain - 1, chain]),
        np.tile(np.diag([30.0] * 3 + [100] * 3), (count, 1, 1)),
    )
    jacobians[:, 1, 5], jacobians[:, 2, 4] = 30.0 * chain, -30.0 * chain  # Along x.
    targets = np.zeros((count, 6))
    targets[0, 5] = 1
    elimination = Elimination(elimination_pattern(count, ends), np.outer(chain, [1.0, 0, 0]), ends, jacobians)
    np.testing.assert_allclose(elimination.solve(targets)[-2], [0, 0, 0, 0, 0, 0.01], atol=1e-6)


def test_a_long_steps_covariance_is_that_of_its_many_short_ones():
    line, noise = (
        poses_of(np.outer(np.arange(21), [1, 0, 0]), np.zeros((21, 3))),
        np.repeat([0.01, 0.004], 3) ** 2,
    )
    ends = np.array([drifted(line, 0.01, np.degrees(0.004), seed)[-1] for seed in range(1500)])
    sampled = np.cov(differences(np.tile(line[-1], (len(ends), 1, 1)), ends).T)
    stated, scale = step_covariance(line[-1], 20, noise), np.sqrt(np.outer(*[sampled.diagonal()] * 2))
    np.testing.assert_allclose(stated / scale, sampled / scale, atol=0.13)
    (root,) = step_roots(pose(20)[None], np.array([20.0]), noise[None])
    np.testing.assert_allclose(np.linalg.inv(root.T @ root), stated, atol=1e-12)


def test_the_optimum_is_gtsams(require):
    require(find_spec("gtsam"), "gtsam")
    import gtsam

    truth = circuit(50, 110)
    odometry, order = drifted(truth), np.ix_(*[[3, 4, 5, 0, 1, 2]] * 2)
    with Site() as site:
        ours, solution = site.drive(truth, odometry, lap_before(50)).poses(), site.graph.solution
        links = site.graph.links()
    graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()
    graph.addPriorPose3(0, gtsam.Pose3(truth[0]), gtsam.noiseModel.Isotropic.Sigma(6, 1e-6))
    for key, reading in enumerate(odometry):
        values.insert(key, gtsam.Pose3(reading))
    motions = np.diff(solution.snapshot.nodes["motion"])
    for key, step in enumerate(np.linalg.inv(odometry[:-1]) @ odometry[1:]):
        noise = gtsam.noiseModel.Gaussian.Covariance(
            step_covariance(step, motions[key], solution.noise[0])[order]
        )
        graph.add(gtsam.BetweenFactorPose3(key, key + 1, gtsam.Pose3(step), noise))
    for key, other, (step, information), _ in links:
        noise = gtsam.noiseModel.Gaussian.Information(information[order] / solution.inflation)
        robust = gtsam.noiseModel.Robust(gtsam.noiseModel.mEstimator.Cauchy(4.0), noise)
        graph.add(gtsam.BetweenFactorPose3(other, key, gtsam.Pose3(step), robust))
    solved = gtsam.LevenbergMarquardtOptimizer(graph, values).optimize()
    theirs = np.array([solved.atPose3(key).matrix() for key in range(len(truth))])
    assert np.abs(odometry - theirs).max() > 1 and np.abs(ours - theirs).max() < 0.005
