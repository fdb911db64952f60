"""Tests a calibration against the images and the odometry, and says what may be measured with it."""

import math
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from vpr.camera import BASELINES, Camera, is_off_centre
from vpr.config.metric import MetricSettings
from vpr.frame import Frame
from vpr.geometry import as_pose, invert, rotation_angle
from vpr.matching import hand_eye
from vpr.matching.depths import has_range, is_stereo, measure_depths
from vpr.matching.features import Features
from vpr.matching.hand_eye import LEVER, ROTATION, HandEyeFit, MotionPair, ScaleRatio
from vpr.matching.solver import PoseSolver
from vpr.matching.stored import PlaceCalibration

_STRIDE = 0.25  # Metres plus radians of odometry in a step ...
_PATIENCE = 8  # ... or this many keyframes.
_STILL = 0.02
_FEWEST_STEPS, _MOST_STEPS = 4, 24
_BURST = 40.0  # Steps that may be measured in a row; then one in ...
_RATIONED = 10  # ... this many keyframes while there is something to learn, and one in ...
_ROUTINE = 100  # ... this many when there is not.
_KEPT_FOR_TURNS = 15

_SAME_SCALE, _OTHER_SCALE = 0.15, 0.08  # Shares that a scale must surely be within, or surely be beyond.
_OTHER_TURN = 0.17
_VOTES = 2
_OTHER_ROTATION, _OTHER_LEVER = math.radians(8), 0.25
_SURE_ROTATION = math.radians(4)
_EDGE_ERROR = np.array([0.15, math.radians(2)])  # What the mount may add to an edge, with ...
_EDGE_SHARE = 0.15  # ... this share of the edge itself.
_NEAREST_SCENE = 0.05  # Metres.

_LINK_FROM_OPTICAL = as_pose([0, 0, 0, -0.5, 0.5, -0.5, 0.5])


class CheckedCalibration(NamedTuple):
    """What may be measured in a frame."""

    features: Features | None  # None: no pose. They have depths only if those can be trusted.
    objection: str = ""  # Why there are no features, or why their depths were left out.


@dataclass(frozen=True, eq=False, slots=True)
class _Anchor:
    """The keyframe that the next step starts from."""

    features: Features
    pose: np.ndarray


@dataclass(frozen=True, eq=False, slots=True)
class _Findings:
    scale: ScaleRatio | None = None
    turn: ScaleRatio | None = None
    turn_noise: float = 1.0
    erratic: bool = False  # The odometry is too rough to test anything.
    stated: HandEyeFit | None = None  # From the mount as it was given.
    mount: HandEyeFit | None = None  # From the one to use; None if there is none, or it is contradicted.


class CalibrationCheck:
    """For one camera. Give it each keyframe to `measure_range` and to `observe`; then ask what holds.

    With odometry, a scale or a mount is used once the motion has confirmed it. Without, it is used unless the
    calibration is at odds with itself or with the images.
    """

    def __init__(self, settings: MetricSettings) -> None:
        self.settings = settings
        # How sure a step is goes into the fit, and its metres may be wrong.
        lenient = {"max_position_sigma": math.inf, "max_rotation_sigma": 1.0, "min_inliers": 30}
        self._solver = PoseSolver(MetricSettings().model_copy(update=lenient))
        self._credit = _BURST
        self._start(None)

    def _start(self, camera: Camera | None) -> None:
        self._camera, self._findings = camera, _Findings()
        self._stated_stereo: np.ndarray | None = None
        self._stereo: np.ndarray | None = None  # The right camera's pose, once the images bear it out.
        self._stereo_objection = ""
        self._mount: np.ndarray | None = None
        self._mount_moves = self._has_odometry = self._odometry_turns = False
        self._anchor: _Anchor | None = None
        self._steps: list[MotionPair] = []
        self._focal_votes = 0  # Turns that the images fit better with the stated focal length, less the rest.
        self._stride, self._since_anchor, self._since_step = _STRIDE, 0, 0

    def measure_range(self, frame: Frame, flat: Features) -> Features:
        """With the depths that the frame states, right or wrong. It must have a camera."""
        assert frame.camera
        self._follow(frame.camera)
        if is_stereo(frame) and self._stereo is None:
            self._test_stereo(frame, flat)
        return measure_depths(frame, flat, self.settings.depth_noise, self._stereo)

    def observe(self, frame: Frame, features: Features) -> None:
        """Cheap, except for the few keyframes at which a step is measured."""
        if frame.pose is None or not self.settings.check_calibration:
            return
        self._has_odometry = True
        self._credit = min(_BURST, self._credit + 1 / _RATIONED)
        self._since_anchor += 1
        self._since_step += 1
        if self._anchor:
            odometry = invert(self._anchor.pose) @ frame.pose
            self._odometry_turns |= np.abs(odometry[:3, :3] - np.eye(3)).max() > 1e-4
            if _size(odometry).sum() < self._stride and self._since_anchor < _PATIENCE:
                return
            if self._credit >= 1 and self._is_wanted(frame, odometry):
                self._measure(self._anchor, features, odometry)
        self._anchor, self._since_anchor = _Anchor(features, frame.pose.copy()), 0

    def verdict(self, frame: Frame, features: Features) -> CheckedCalibration:
        assert frame.camera
        if not self.settings.check_calibration:
            return CheckedCalibration(features)
        if objection := self._intrinsics_objection(frame.camera, frame.image.shape):
            return CheckedCalibration(None, objection)
        if not has_range(frame):
            return CheckedCalibration(features)
        if (scale := self._scale(frame.camera)) and scale != 1 and features.depths:
            features = features.with_depths(features.depths.scaled(scale))
        objection = self._range_objection(frame, features) or ("" if scale else self._scale_objection(frame))
        return CheckedCalibration(features.with_depths(None) if objection else features, objection)

    def calibration(self, frame: Frame) -> PlaceCalibration:
        """What holds so far, for the places that the camera has made."""
        camera, found = frame.camera, self._findings
        assert camera
        if not self.settings.check_calibration:
            return PlaceCalibration(frame.sensor, mount=camera.body_from_camera)
        mount = self.mount(camera)
        if found.stated is None and not self._mount_moves and self._odometry_turns:
            mount = self._mount  # It is not tested yet, and may be.
        # In powers of two, so that stored places seldom need it changed.
        noise = 2.0 ** round(math.log2(max(1.0, found.mount.noise.max()))) if found.mount else 1.0
        return PlaceCalibration(
            frame.sensor,
            usable=not self._intrinsics_objection(camera, frame.image.shape),
            mount=mount,
            confirmed=bool(
                mount is not None and found.mount and found.mount.sigma(ROTATION) < _SURE_ROTATION
            ),
            scale=self._scale(camera),
            odometry_noise=None if found.erratic else noise,
        )

    def mount(self, camera: Camera, motion: np.ndarray | None = None) -> np.ndarray | None:
        """The mount to use, if any. With a `motion` of the camera: if it surely makes that the body's."""
        found = self._findings.mount
        if camera.body_from_camera is None or not self._has_odometry:
            return camera.body_from_camera
        if found is None or self._mount_moves:
            return None
        if motion is not None:
            error, sigma = found.effect(motion)
            if (error + 2 * sigma > _EDGE_ERROR + _EDGE_SHARE * _size(motion)).any():
                return None
        return found.mount

    @property
    def trial(self) -> object:
        """The same object for as long as one calibration is being tested against odometry; else None."""
        return self._steps if self._has_odometry else None

    @property
    def mount_contradicted(self) -> bool:
        return self._findings.stated is not None and self._findings.mount is None

    @property
    def mount_objection(self) -> str:
        """Why `mount` gives None for a camera that has one."""
        if self._mount_moves:
            return "the camera moves on the body"
        if not self._odometry_turns:
            return "the odometry has no rotations to test the camera's mount by"
        if not (self.mount_contradicted and self._findings.stated):
            return "the motion had not confirmed the camera's mount"
        stated = self._findings.stated
        parts = ((ROTATION, "{:.0f} degrees", 180 / math.pi), (LEVER, "{:.2f} m", 1))
        errors = [text.format(unit * math.hypot(*stated.change[part])) for part, text, unit in parts]
        return (
            f"the motion puts the camera {' and '.join(compress(errors, _refuted(stated)))} from its mount; "
            "set source.body_from_camera to the optical frame's pose in the odometry's body"
        )

    @property
    def notes(self) -> list[str]:
        """What was mended, or could not be tested."""
        notes, found, camera = [], self._findings, self._camera
        if self._stereo is not None and self._stereo is not self._stated_stereo:
            x, y, _ = self._stereo[:3, 3].round(3) + 0.0
            notes.append(f"The stereo baseline points the wrong way; the images show x {x} m, y {y} m.")
        if found.mount and found.mount is not found.stated:
            notes.append("The camera's frame has x forward, as the motion shows; its optical frame is used.")
        if camera and camera.other_scale and (scale := self._scale(camera)):
            cause = camera.other_scale.cause
            notes.append(
                f"{cause[0].upper()}{cause[1:]}; the motion shows the {'first' if scale == 1 else 'second'}."
            )
        if found.erratic:
            notes.append("The odometry's steps are too erratic to test the calibration by.")
        return notes

    def _follow(self, camera: Camera) -> None:
        """Findings hold for one calibration. The mount and the second camera may come late."""
        stereo, mount = camera.left_from_right, camera.body_from_camera
        if self._camera is None or _differ(self._camera.matrix, camera.matrix):
            self._start(camera)
        if stereo is not None:
            if self._stated_stereo is not None and _differ(self._stated_stereo[:3, 3], stereo[:3, 3]):
                self._start(camera)
            if self._stated_stereo is None:
                self._stated_stereo = stereo
        if camera.other_scale:
            self._camera = camera
        if mount is not None and self._mount is None:
            self._mount = mount
            self._conclude()
        elif mount is not None and self._mount is not None:
            self._mount_moves |= np.abs(mount - self._mount).max() > 0.05

    def _test_stereo(self, frame: Frame, flat: Features) -> None:
        """Points are found in the second image only on the side that the true baseline puts them."""
        stated = self._stated_stereo
        assert stated is not None
        x, y, z = stated[:3, 3]
        length = math.hypot(x, y, z)
        if not BASELINES[0] < length < BASELINES[1] and self.settings.check_calibration:
            self._stereo_objection = f"the stereo baseline is {length:.3g} m; check its unit"
            return
        if abs(z) >= max(abs(x), abs(y)) or rotation_angle(stated) > math.pi / 3:
            self._stereo_objection = "the stereo cameras are neither beside nor above each other"
            return
        if not self.settings.check_calibration:
            self._stereo = stated
            return
        # Between parallel cameras, a wrong sign or axes that are not optical can be mended.
        parallel = rotation_angle(stated) < 1e-3
        options = [stated, invert(stated)] + [as_pose([-y, x, z]), as_pose([y, -x, z])] * parallel
        counts = [measure_depths(frame, flat, 0.0, option).points for option in options]
        best, second = np.argsort(counts)[::-1][:2]
        if counts[best] >= max(self.settings.min_inliers, 2 * counts[second]) and (parallel or best == 0):
            self._stereo = options[best]
        self._stereo_objection = (
            f"the stereo images match at {counts[0]} points with the calibrated baseline, and at {counts[1]} "
            "with its opposite; check the calibration, and which camera is the left"
        )

    @property
    def _turns_disagree(self) -> bool:
        turn = self._findings.turn
        return turn is not None and abs(turn.value - 1) - turn.sigma > _OTHER_TURN

    def _intrinsics_objection(self, camera: Camera, shape: tuple[int, ...]) -> str:
        turn = self._findings.turn
        if turn and self._turns_disagree and self._focal_votes < _VOTES:
            return (
                f"the odometry turns {turn.value:.2f} times as far as the camera does; "
                "check the focal length in the calibration, and the odometry"
            )
        if is_off_centre(camera.matrix, shape) and not (
            camera.cropped or (turn and turn.within(_SAME_SCALE))
        ):
            x, y = camera.matrix[:2, 2]
            return (
                f"the principal point is at {x:.0f}, {y:.0f} in an image of {shape[1]}x{shape[0]}; "
                "calibrate at that size or, if the images are cropped, state the region of interest"
            )
        return ""

    def _range_objection(self, frame: Frame, features: Features) -> str:
        if is_stereo(frame):
            return self._stereo_objection if self._stereo is None else ""
        known = features.table[features.table[:, 4] > 0, 3]
        usual = float(np.partition(known, len(known) // 2)[len(known) // 2]) if len(known) else 1.0
        if not self.settings.depth_noise < usual < 1 / _NEAREST_SCENE and len(known):
            return f"the usual depth is {1 / usual:.3g} m; check the depth scale"
        return ""

    def _scale(self, camera: Camera) -> float | None:
        """What to multiply distances by; None if they cannot be used."""
        ratio, other = self._findings.scale, camera.other_scale
        if not self._has_odometry or self._findings.erratic:
            return None if other else 1.0
        if ratio is None:
            return None
        readings = sorted([1.0, other.factor] if other else [1.0], key=lambda one: abs(ratio.value / one - 1))
        alone = all(ratio.beyond(0, rival) for rival in readings[1:])
        return readings[0] if alone and ratio.within(_SAME_SCALE, readings[0]) else None

    def _scale_objection(self, frame: Frame) -> str:
        ratio, other = self._findings.scale, frame.camera and frame.camera.other_scale
        what = "the stereo baseline" if is_stereo(frame) else "the depth scale"
        if ratio and not self._findings.erratic and ratio.beyond(_OTHER_SCALE):
            return f"the odometry moves {ratio.value:.3g} times as far as {what} gives; check both"
        return other.cause if other else f"the motion had not confirmed {what}"

    def _is_wanted(self, frame: Frame, odometry: np.ndarray) -> bool:
        """Whether this step could teach something."""
        assert frame.camera
        found, (metres, radians) = self._findings, _size(odometry)
        mount, has_mount = found.mount, self._mount is not None and self._odometry_turns
        if radians > 1:
            return False
        if hand_eye.is_clear_turn(metres, radians, found.turn_noise):
            sure = found.turn and (found.turn.within(_OTHER_TURN) or self._focal_votes >= _VOTES)
            if not sure or (has_mount and not (mount and mount.sigma(ROTATION) < _EDGE_ERROR[1])):
                return True
        elif self._credit < _KEPT_FOR_TURNS:
            return False
        if self._since_step >= _ROUTINE or (has_range(frame) and not self._scale(frame.camera)):
            return True
        if mount is None or len(self._steps) < _MOST_STEPS // 2:
            return has_mount
        # A new kind of motion. The odometry's own noise looks like one, as far as the mount is unknown.
        sigmas = mount.effect(invert(mount.mount) @ odometry @ mount.mount)[1]
        allowance = 1 + 4 * mount.noise.max() * (mount.sigma(ROTATION) + mount.sigma(LEVER))
        return bool((sigmas > allowance * hand_eye.expected_error(metres, radians)).any())

    def _measure(self, anchor: _Anchor, features: Features, odometry: np.ndarray) -> None:
        self._credit, self._since_step = self._credit - 1, 0
        both = features, anchor.features.with_depths(None)
        if (seen := self._solver.solve(*both).constraint) is None:
            self._stride = _STRIDE
            return
        metres, radians = _size(seen.pose)
        if max(_size(odometry).sum(), metres * seen.has_scale + radians) < _STILL:
            return  # Passers-by made these keyframes.
        if 10 * hand_eye.position_sigma(seen) >= metres and radians < 0.05:
            # Far from everything, a short step is lost in the noise.
            self._stride = max(_STRIDE, 1.5 * _size(odometry).sum())
        if (turn := self._findings.turn) and self._turns_disagree and radians > 0.05 and turn.value > 0.1:
            # Skidding wheels or a wrong focal length: only in the latter case does mending it help the fit.
            rival = self._solver.solve(*(one.zoomed(1 / turn.value) for one in both)).constraint
            lead = seen.inliers - (rival.inliers if rival else 0)
            self._focal_votes += int(np.sign(lead)) * (abs(lead) > 0.05 * seen.inliers)
        self._steps.append(MotionPair(odometry, seen))
        self._conclude()

    def _conclude(self) -> None:
        steps, mount = self._steps, np.eye(4) if self._mount is None else self._mount
        if len(steps) < _FEWEST_STEPS:
            return
        by_length = best = hand_eye.fit(steps, mount, lengths_only=True)
        found = _Findings()
        if self._odometry_turns:
            whole = hand_eye.fit(steps, mount)
            best = whole if whole.noise[0] < 1.5 * by_length.noise[0] else by_length
            noise = min(1.0, whole.noise[1])  # More may be the very disagreement that is sought.
            found = _Findings(turn=hand_eye.turn_ratio(steps, noise), turn_noise=noise)
            if self._mount is not None:
                usable = hand_eye.fit(steps, mount @ _LINK_FROM_OPTICAL) if any(_refuted(whole)) else whole
                found = replace(found, stated=whole, mount=None if any(_refuted(usable)) else usable)
        metric = sum(step.seen.has_scale for step in steps)
        if metric >= _FEWEST_STEPS + 2 * (best is by_length):  # A length says less than a vector.
            if by_length.noise[0] > 3 and by_length.misfit > 0.2:
                found = replace(found, erratic=metric >= _MOST_STEPS // 2)
            else:
                found = replace(found, scale=best.scale(0.3 if self._mount is None else 0.1))
        self._findings = found
        if len(steps) >= _MOST_STEPS:  # Old steps give way, so that a bad start is outlived; rare turns last.
            del steps[int(best.leverages[: _MOST_STEPS // 2].argmin())]


def _refuted(fit: HandEyeFit) -> tuple[bool, bool]:
    return fit.exceeds(ROTATION, _OTHER_ROTATION), fit.exceeds(LEVER, _OTHER_LEVER)


def _size(pose: np.ndarray) -> np.ndarray:
    """Metres and radians."""
    return np.array([math.hypot(*pose[:3, 3]), rotation_angle(pose)])


def _differ(first: np.ndarray, second: np.ndarray) -> bool:
    """By more than autofocus changes intrinsics."""
    return np.abs(first - second).max() > 0.05 * np.abs(first).max()
