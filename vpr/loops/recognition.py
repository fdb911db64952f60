"""Proposing and weighing for one keyframe. A costly cue or view runs only if it could change the outcome."""

from collections.abc import Mapping

import numpy as np

from vpr.config.loops import LoopSettings
from vpr.database.places import PlaceDatabase
from vpr.loops.cues import appearance, geometry, gps, map_pose, network, odometry
from vpr.loops.decision import Weighing, log_odds
from vpr.loops.keyframes import LONGEST_STEP
from vpr.loops.odometer import gps_sigma
from vpr.loops.poses import Poses
from vpr.loops.query import Query
from vpr.loops.sensor import Prepared, Sensor
from vpr.loops.views import BETTER, PROMISING, UPRIGHT, reachable
from vpr.matching.constraint import Finding

_CLEAR = 0.3  # A view that agrees less may be the neighbour of a better one.
_COLLAPSE = 0.6  # A fall of the agreement to this share of the last loop's may be the camera turning.
_BROKEN_OFF = 0.75 * LONGEST_STEP
_MOST_MEASURED = 2


class Recogniser:
    def __init__(
        self,
        database: PlaceDatabase,
        settings: LoopSettings,
        sensors: Mapping[str, Sensor],
        poses: Poses,
        cascade: network.Cascade | None,
    ) -> None:
        self._database, self._settings, self._sensors = database, settings, sensors
        self._poses, self._cascade = poses, cascade
        self._weights = appearance.weight_matrix(database.encoder.loop_weights)
        self._needed = log_odds(settings.threshold)

    def recognise(self, sensor: Sensor, upright: Query, prepared: Prepared) -> Weighing | None:
        """None if no place is old enough."""
        hidden = {key for each in self._sensors.values() for key in each.recency.hidden()}
        weighing = self._weigh(sensor, sensor.seen_as(sensor.views.view, upright, prepared), hidden)
        if weighing is None:
            return None
        if other := self._better_view(sensor, weighing, upright, prepared, hidden):
            if self._database.encoder.runs_network:
                other = sensor.seen_as(other.view, upright, prepared)
            sensor.views.view, weighing = other.view, self._weigh(sensor, other, hidden) or weighing
            if weighing.shortlist.alignments[0].agreement > _CLEAR * reachable(other.view):
                sensor.views.prove()
        if self._cascade:
            self._ask_network(self._cascade, weighing)
        if upright.frame.camera:
            self._measure_poses(weighing)
        return weighing

    def _weigh(self, sensor: Sensor, query: Query, hidden: set[int]) -> Weighing | None:
        proposer, settings, fix = sensor.proposer, self._settings, query.place.gps
        favoured = proposer.expected(sensor.filter.leader, query.step)
        if settings.use_gps and fix:
            near = self._database.near(fix, settings.radius + 4 * gps_sigma(fix))
            favoured += proposer.nearby(query, hidden, near)
        if query.prior:
            favoured += proposer.nearby(query, hidden, query.prior.keys)
        trail = sensor.recency.trail(query.place)
        if (shortlist := proposer.propose(query, hidden, favoured, trail)) is None:
            return None
        picture = {"appearance": appearance.weigh(query, shortlist, self._weights)}
        position = {
            "GPS": gps.weigh(query, shortlist.candidates, settings),
            "odometry": odometry.weigh(query, shortlist.candidates, settings),
        }
        if query.prior:
            position["the map"] = map_pose.weigh(query.prior, query.place.recording, shortlist.candidates)
        others = (other.filter for other in self._sensors.values() if other is not sensor)
        return Weighing(query, shortlist, picture, position, [sensor.filter, *others])

    def _better_view(
        self, sensor: Sensor, weighing: Weighing, upright: Query, prepared: Prepared, hidden: set[int]
    ) -> Query | None:
        present, agreement = weighing.query.view, weighing.shortlist.alignments[0].agreement
        has_collapsed = agreement < _COLLAPSE * sensor.agreement
        agreement /= reachable(present)
        is_following = bool(weighing.odds.max() > self._needed)
        if is_following and agreement > _CLEAR and not has_collapsed:
            return None
        expected, best = sensor.proposer.expected(sensor.filter.leader, upright.step), None
        needed = max(PROMISING, BETTER * agreement)
        for view in sensor.views.trials(has_collapsed or upright.step > _BROKEN_OFF, is_following):
            query = sensor.seen_as(view, upright, prepared, on_trial=True)
            found = sensor.proposer.glance(query, hidden, expected) / reachable(view)
            # Zoomed, a camera also sees places that it has not reached, so that must be clear.
            if found > (agreement if view == UPRIGHT else needed if view.zoom == 1 else max(needed, _CLEAR)):
                best, needed = query, max(found, PROMISING)
        return best

    def _ask_network(self, cascade: network.Cascade, weighing: Weighing) -> None:
        hopes = weighing.odds_with((network.MOST, 0))
        if weighing.odds.max() <= self._needed < hopes.max():
            weighing.add(
                "the network", cascade.weigh(weighing.query, weighing.shortlist, int(hopes.argmax()))
            )

    def _measure_poses(self, weighing: Weighing) -> None:
        """The loop, if there is one, and else what geometry could make one."""
        query, candidates = weighing.query, [candidate.place for candidate in weighing.shortlist.candidates]
        hopes = weighing.odds_with(geometry.CONFIRMED)
        hopeful = [int(index) for index in np.argsort(-hopes, kind="stable") if hopes[index] > self._needed]
        if hopeful:
            odds = weighing.odds if weighing.odds.max() > self._needed else hopes
            hopeful.insert(0, hopeful.pop(hopeful.index(weighing.leading(odds, self._settings.threshold))))
        for index in hopeful[:_MOST_MEASURED]:
            others = (candidates[other] for other in hopeful if other != index)
            measurement = self._poses.measure(query.frame, candidates[index], *others, roll=query.view.roll)
            weighing.measurements[index] = measurement
            weighing.add("geometry", geometry.weigh(weighing.shortlist, weighing.measurements))
            if measurement.finding is not Finding.CONTRADICTED:
                break
