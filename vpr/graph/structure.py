"""The nodes and links of a map as they come and go, mirrored in its file."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import groupby
from operator import attrgetter

import numpy as np

from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.geometry import invert
from vpr.graph.estimate import Estimate
from vpr.graph.odometry import motion_of
from vpr.graph.records import (
    FREE,
    GIVEN,
    LINK,
    NO_ODOMETRY,
    NODE,
    Rows,
    Status,
    as_numbers,
    as_records,
    find,
    fix_numbers,
    from_stored,
    take,
    to_stored,
)
from vpr.graph.solution import Snapshot
from vpr.graph.twists import differences

_LEAP = 1e5  # Format 1 marks a reset of the odometry by a leap in the metres travelled.
_MOST_LINKS = 4  # That one keyframe takes over from evicted ones.
_AGREEMENT = 30.0  # Chi squared.
_NEARBY = 32  # Slots.


def node_fields(place: Place, recording: int, track: float, motion: float, view_broke: bool = False) -> tuple:
    stamp, odometry = (math.nan if value is None else value for value in (place.stamp, place.pose))
    group, pose = (GIVEN, odometry) if track == NO_ODOMETRY else (FREE, math.nan)
    fix = fix_numbers(place.gps)
    return place.key, recording, track, motion, view_broke, group, stamp, fix, odometry, pose, math.nan


def together(*parts: np.ndarray) -> np.ndarray:
    """Records in the order of their keys."""
    records = as_records(np.concatenate([as_numbers(part) for part in parts]), parts[0].dtype)
    return take(records, np.argsort(records["key"], kind="stable"))


class Structure:
    """Hold the database's lock for every method."""

    def __init__(self, database: PlaceDatabase, noise: np.ndarray) -> None:
        self._database, self._noise = database, noise

    def load(self, nodes: list[tuple], links: list[tuple], others: list[Place]) -> bool:
        """From `PlaceDatabase.graph_rows`. Return whether any node had to be made from its place."""
        stored = from_stored(NODE, [row[:2] for row in nodes], [row[2] for row in nodes])
        made = np.array(list(self._adopt(others, set(stored["recording"][stored["track"] >= 0]))), NODE)
        self.replace(
            together(stored, made), from_stored(LINK, [row[:2] for row in links], [row[2] for row in links])
        )
        for node in made:
            self.store_node(node)
        return bool(len(made))

    def _adopt(self, places: list[Place], tracked: set[float]) -> Iterable[tuple]:
        """Photos with given poses, and the keyframes of format 1. Any other has lost its track in a crash."""
        for name, members in groupby(sorted(places, key=attrgetter("recording")), attrgetter("recording")):
            recording, listed = self._database.recording_number(name), list(members)
            yield from (node_fields(p, recording, NO_ODOMETRY, 0) for p in listed if math.isnan(p.travelled))
            driven = [place for place in listed if not math.isnan(place.travelled)]
            if driven and recording not in tracked:
                poses, travelled = (
                    np.array([getattr(p, name) for p in driven]) for name in ("pose", "travelled")
                )
                metres, turns = np.diff(travelled), differences(poses[:-1], poses[1:])[:, 3:]
                leaps = np.abs(metres) > _LEAP
                steps = np.where(leaps, 0, np.abs(metres) + np.linalg.norm(turns, axis=1))
                columns = zip(driven, np.cumsum([0, *leaps]), np.cumsum([0, *steps]), strict=True)
                yield from (node_fields(place, recording, track, motion) for place, track, motion in columns)

    def replace(self, nodes: np.ndarray, links: np.ndarray) -> None:
        """Nodes are in the order of their keys."""
        links = take(
            links, (find(nodes["key"], links["key"]) >= 0) & (find(nodes["key"], links["other"]) >= 0)
        )
        self.nodes, self.links = Rows(nodes), Rows(links)
        self._links_at: dict[int, list[int]] = defaultdict(list)
        for end in ("key", "other"):
            for serial, key in enumerate(links[end].astype(int).tolist()):
                self._links_at[key].append(serial)
        tracked = np.flatnonzero(nodes["track"] != NO_ODOMETRY)
        lasts = dict(zip(nodes["recording"][tracked].astype(int).tolist(), tracked.tolist(), strict=True))
        self.newest = {recording: nodes[row].copy() for recording, row in lasts.items()}

    def snapshot(self) -> Callable[[], Snapshot]:
        """Call the result without the lock, since it copies the records."""
        (nodes, _, living), (links, serials, alive) = self.nodes.snapshot(), self.links.snapshot()
        return lambda: Snapshot(take(nodes, living), take(links, alive), serials[alive])

    def node(self, key: float) -> np.void | None:
        slot = self.nodes.slot(key)
        return None if slot is None else self.nodes.records[slot]

    def link(self, serial: int) -> np.void | None:
        slot = self.links.slot_of_serial(serial)
        return None if slot is None else self.links.records[slot]

    def add_node(self, place: Place, starts: bool, view_broke: bool) -> np.void:
        assert place.pose is not None
        recording, track, motion = self._database.recording_number(place.recording), 0.0, 0.0
        if (last := self.newest.get(recording)) is not None:
            track = last["track"] + starts
            motion = 0.0 if starts else last["motion"] + motion_of(invert(last["odometry"]) @ place.pose)
        self.nodes.append(node_fields(place, recording, track, motion, view_broke))
        self.newest[recording] = node = self.nodes.records[-1].copy()
        self.store_node(node)
        return node

    def store_node(self, node: np.void) -> None:
        self._database.put_node(int(node["key"]), to_stored(node))

    def store_link(self, link: np.void) -> None:
        self._database.put_link(int(link["key"]), int(link["other"]), to_stored(link))

    def _links_of(self, key: int) -> list[np.void]:
        return [link for link in map(self.link, self._links_at.get(key, ())) if link is not None]

    def add_link(self, key: int, other: int, edge: Estimate, like: np.void | None = None) -> None:
        """It replaces one between the same places."""
        for serial, link in zip(self._links_at[key].copy(), self._links_of(key), strict=True):
            if link["other"] == other:
                self._drop(serial)
        known = (Status.PENDING, 1, 1) if like is None else (like["status"], like["inflation"], like["count"])
        serial = self.links.append((key, other, *known, *edge))
        self._links_at[key].append(serial)
        self._links_at[other].append(serial)
        self.store_link(self.links.records[-1])

    def _drop(self, serial: int) -> None:
        slot = self.links.slot_of_serial(serial)
        assert slot is not None
        for end in ("key", "other"):
            self._links_at[int(self.links.records[slot][end])].remove(serial)
        self.links.remove(slot)

    def forget(self, key: int) -> None:
        """Remove a node. What its loops say passes to the nodes beside it."""
        if (slot := self.nodes.slot(key)) is None:
            return
        node, links = self.nodes.records[slot], [link.copy() for link in self._links_of(key)]
        for serial in self._links_at[key].copy():
            self._drop(serial)
        del self._links_at[key]
        self.nodes.remove(slot)
        if not (links := [link for link in links if link["status"] != Status.HELD_BACK]):
            return
        own, heir = [link for link in links if link["key"] == key], self._nearest(slot)
        bridge = None if heir is None else (int(heir["key"]), self._odometry(heir, node))
        # Through its own loop if it has one, or the loops of every later lap would pile up on one heir.
        if bridge := (int(own[0]["other"]), _edge(own[0])) if own else bridge:
            for link in (link for link in links if link["other"] == key):
                self._pass_on(int(link["key"]), bridge[0], bridge[1].then(_edge(link)), link)
        if heir is not None:
            for link in own:
                edge = _edge(link).then(self._odometry(node, heir))
                self._pass_on(int(heir["key"]), int(link["other"]), edge, link)

    def _pass_on(self, key: int, other: int, edge: Estimate, like: np.void) -> None:
        """If the keyframe has a link that says the same, that one counts for both."""
        held, there = [link for link in self._links_of(key) if link["key"] == key], self.node(other)
        for link in held:
            near = self.node(link["other"])
            if near is not None and there is not None and _share_a_track(near, there):
                beside = self._odometry(near, there).then(edge)
                if _edge(link).fused(beside)[1] < _AGREEMENT:
                    link["count"] += like["count"]
                    link["status"] = max(link["status"], like["status"])
                    self.store_link(link)
                    return
        if key != other and len(held) < _MOST_LINKS and all(link["other"] != other for link in held):
            self.add_link(key, other, edge, like)

    def _odometry(self, start: np.void, end: np.void) -> Estimate:
        motion = end["motion"] - start["motion"]
        return Estimate.of_step(invert(start["odometry"]) @ end["odometry"], motion, self._noise)

    def _nearest(self, slot: int) -> np.void | None:
        records, node = self.nodes.records, self.nodes.records[slot]
        for window in (slice(max(slot - _NEARBY, 0), slot + _NEARBY), slice(None)):
            near = records[window]
            fellows = np.flatnonzero(self.nodes.alive[window] & _share_a_track(near, node))
            if len(fellows):
                return near[fellows[np.abs(near["motion"][fellows] - node["motion"]).argmin()]]
        return None


def _edge(link: np.void) -> Estimate:
    return Estimate(link["pose"], link["covariance"])


def _share_a_track(nodes: np.ndarray | np.void, node: np.void) -> np.ndarray:
    same = (nodes["recording"] == node["recording"]) & (nodes["track"] == node["track"])
    return same & np.isfinite(nodes["odometry"][..., 0, 0]) & np.isfinite(node["odometry"][0, 0])
