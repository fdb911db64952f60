"""Turning a raw agreement into evidence, by asking how well the query matches places where it is not."""

import json
from dataclasses import dataclass

import numpy as np

from vpr.config.loops import LoopSettings
from vpr.database.places import PlaceDatabase
from vpr.loops.geotags import Support
from vpr.loops.memory import RECORDING_SPACING, offsets
from vpr.loops.search import NEIGHBOURHOOD, Match

MOST_FROM_ONE_FRAME = 1.5
_SETTLING = 20.0  # The progress over which the background follows the environment.
_TWIN = 2.0  # A rival counts for at most this many backgrounds, so one twin slows a loop but does not end it.
_CAUTION = 0.75  # Where rivals run high, so does their spread: the bar rises by this power of the background.
_PASSED = 0.5  # A place whose agreement has fallen to this share of its peak lies behind the robot.
_RULED_OUT = 1.5  # A rival that the geotags rule out counts for at most this many times chance.


@dataclass(frozen=True, slots=True)
class Judgement:
    evidence: np.ndarray  # For each match, about the log of its agreement over its bar.
    bars: np.ndarray
    rivals: np.ndarray
    trailing: np.ndarray  # The rival that is the view of where the robot just was.
    distinct: np.ndarray  # For each pair of matches, whether they show different ground.


class Rivals:
    def __init__(self, database: PlaceDatabase, settings: LoopSettings) -> None:
        self._database, self._settings = database, settings
        self._chance = settings.chance_agreement
        self._peaks: dict[int, float] = {}  # For each of the last keyframe's matches, its best agreement yet.
        # The background is what the best wrong place has scored on recent keyframes.
        self.background, self._seen = json.loads(database.load_state("background") or f"[{self._chance}, 0]")

    def save(self) -> None:
        self._database.save_state("background", json.dumps([self.background, self._seen]).encode())

    def judge(self, matches: list[Match], supports: list[Support], trailing: Match | None) -> Judgement:
        agreements = np.array([match.agreement for match in matches])
        addresses = np.array([match.remembered.addresses for match in matches])
        plausible = np.array([support.objection is None for support in supports])
        strengths = np.where(plausible, agreements, np.minimum(agreements, _RULED_OUT * self._chance))
        # Places of unconnected recordings may well show the same ground, so they are not rivals.
        apart = np.abs(offsets(addresses, addresses)).min(axis=2)
        distinct = (apart > NEIGHBOURHOOD) & (apart < RECORDING_SPACING / 2)
        rivals = np.where(distinct, strengths, 0).max(axis=1)
        behind = np.zeros(len(matches))
        if trailing is not None:  # It is no rival to an earlier visit of its own ground.
            own, first = trailing.remembered.addresses
            behind[(own == first) | (np.abs(addresses - first).min(axis=1) > NEIGHBOURHOOD)] = (
                trailing.agreement
            )
        if not self._settings.judge_rivals:
            rivals[:] = behind[:] = 0
        caution = (self.background / self._chance) ** _CAUTION
        rivals = np.maximum(rivals, behind)
        bars = np.maximum(caution * np.clip(rivals, self.background, _TWIN * self.background), behind)
        keys = [match.remembered.place.key for match in matches]
        peaks = np.maximum(agreements, [self._peaks.get(key, 0.0) for key in keys])
        self._peaks = dict(zip(keys, peaks, strict=True))
        bars = np.where(agreements < _PASSED * peaks, np.maximum(bars, _PASSED * peaks), bars)
        ratios = np.log(np.maximum(agreements, 0.01) / bars)
        evidence = MOST_FROM_ONE_FRAME * np.tanh(ratios / MOST_FROM_ONE_FRAME)
        return Judgement(evidence, bars, rivals, behind, distinct)

    def learn(self, rival: float, step: float) -> None:
        self._seen = min(self._seen + step, _SETTLING)
        self.background += (max(rival, self._chance) - self.background) * step / max(self._seen, step, 1e-9)
