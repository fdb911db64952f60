"""The detector inside a SLAM front end that has its own keyframe ids and its own GTSAM graph."""

import gtsam
import numpy as np

import vpr
from vpr.demo.drive import Drive

drive = Drive()  # Rendered RGB-D frames and drifting odometry, in place of your robot.
graph, guess = gtsam.NonlinearFactorGraph(), gtsam.Values()
odometry_noise = gtsam.noiseModel.Diagonal.Sigmas([0.005] * 3 + [0.02] * 3)
rotation_first = np.ix_([3, 4, 5, 0, 1, 2], [3, 4, 5, 0, 1, 2])  # GTSAM's order; vpr has translation first.
keys = [gtsam.symbol("x", number) for number in range(len(drive))]

with vpr.LoopDetector.from_preset("fast") as detector:
    for number, frame in enumerate(drive):
        key, pose = keys[number], gtsam.Pose3(frame.pose)
        guess.insert(key, pose)
        if number == 0:
            graph.addPriorPose3(key, pose, odometry_noise)
        else:
            step = guess.atPose3(keys[number - 1]).between(pose)
            graph.add(gtsam.BetweenFactorPose3(keys[number - 1], key, step, odometry_noise))

        loop = detector.process(
            frame.image, frame.stamp, id=key, pose=frame.pose, depth=frame.depth, camera=frame.camera
        ).loop
        if edge := loop and loop.constraint and loop.constraint.body:
            step, information = gtsam.Pose3(edge.pose), edge.information[rotation_first]
            noise = gtsam.noiseModel.Robust(
                gtsam.noiseModel.mEstimator.Huber(3.0), gtsam.noiseModel.Gaussian.Information(information)
            )
            graph.add(gtsam.BetweenFactorPose3(loop.match_id, key, step, noise))

corrected = gtsam.LevenbergMarquardtOptimizer(graph, guess).optimize()
for name, values in (("odometry", guess), ("corrected", corrected)):
    errors = [values.atPose3(key).translation() for key in keys] - drive.truth[:, :3, 3]
    print(f"{name}: {np.linalg.norm(errors, axis=1).mean():.2f} m from the truth")
