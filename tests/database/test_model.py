"""The database against a brute-force model of it."""

import math
import tempfile
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from pyproj import Geod

from tests.database.support import VectorSpace, add_numbered, open_database, unit_rows
from vpr.geometry import GpsFix

RECORDINGS = st.sampled_from(["day", "night'); DROP TABLE places; --"])
KEYS = st.integers(0, 25)
FIXES = st.builds(
    GpsFix,
    st.sampled_from([-17.0, -17.0003, -17.001]),
    st.sampled_from([179.9995, 180.0, -179.9998, 180.001]),
)
QUANTISATION = 0.02


@dataclass
class Entry:
    recording: str
    vectors: np.ndarray
    gps: GpsFix | None
    progress: float
    new_ground: float


class DatabaseAgainstModel(RuleBasedStateMachine):
    @initialize(
        capacity=st.integers(1, 9), tiles=st.sampled_from([1, 3]), saved=st.booleans(), dot=st.booleans()
    )
    def start(self, capacity, tiles, saved, dot):
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "a #1?%20 é.map") if saved else None
        self.capacity, self.tiles, self.space = capacity, tiles, VectorSpace(is_dot_product=dot)
        self.database = open_database(self.path, self.space, capacity=capacity)
        self.model, self.added = {}, 0

    def teardown(self):
        if hasattr(self, "database"):
            self.database.close()
            self.folder.cleanup()

    def chain(self, recording):
        return [key for key, entry in self.model.items() if entry.recording == recording]

    def gap(self, key):
        chain = self.chain(self.model[key].recording)
        index = chain.index(key)
        if index in (0, len(chain) - 1):
            return math.inf
        return self.model[chain[index + 1]].new_ground - self.model[chain[index - 1]].new_ground

    @rule(
        recording=RECORDINGS,
        steps=st.lists(st.integers(0, 5), min_size=1, max_size=4),
        gps=st.none() | FIXES,
        duplicate_of=st.none() | KEYS,
    )
    def add(self, recording, steps, gps, duplicate_of):
        for step in steps:
            key, self.added = self.added, self.added + 1
            entry = Entry(recording, unit_rows(key, rows=self.tiles), gps, step, 0)
            if chain := self.chain(recording):
                entry.progress += self.model[chain[-1]].progress
                entry.new_ground = self.model[chain[-1]].new_ground + step * (duplicate_of not in self.model)
            place = add_numbered(
                self.database, key, recording, self.tiles, duplicate_of, gps=gps, progress=entry.progress
            )
            assert place.key == key
            self.model[key] = entry
            if len(self.model) > self.capacity:
                del self.model[min(self.model, key=self.gap)]

    @rule(key=KEYS)
    def remove(self, key):
        self.database.remove(key)
        self.model.pop(key, None)

    @rule()
    def flush(self):
        self.database.flush()

    @precondition(lambda self: self.path)
    @rule()
    def reopen(self):
        before = self.database.search(unit_rows(99)[0], 9), self.database.mean()
        self.database.close()
        self.database = open_database(self.path, self.space, capacity=self.capacity)
        np.testing.assert_equal((self.database.search(unit_rows(99)[0], 9), self.database.mean()), before)

    @rule(seed=KEYS, count=st.integers(0, 6), hidden=st.sets(KEYS), among=st.none() | st.lists(KEYS))
    def search(self, seed, count, hidden, among):
        query = unit_rows(seed)
        truth = {
            key: self.space.score(query, entry.vectors).max()
            for key, entry in self.model.items()
            if key not in hidden and (among is None or key in among)
        }
        keys, scores = self.database.search(query[0], count, hidden=hidden, among=among)
        assert len(set(keys)) == len(keys)
        assert scores == pytest.approx(sorted(truth.values(), reverse=True)[:count], abs=QUANTISATION)
        assert scores == pytest.approx([truth[key] for key in keys], abs=QUANTISATION)
        assert self.database.similarities(query[0], keys) == pytest.approx(scores, abs=1e-6)

    @rule(centre=FIXES, radius=st.sampled_from([0.5, 45, 100, math.inf]))
    def near(self, centre, radius):
        geod = Geod(ellps="WGS84")
        metres = {
            key: geod.inv(centre.longitude, centre.latitude, entry.gps.longitude, entry.gps.latitude)[2]
            for key, entry in self.model.items()
            if entry.gps
        }
        found = [metres[key] for key in self.database.near(centre, radius)]
        assert found == pytest.approx(sorted(value for value in metres.values() if value <= radius), abs=1e-3)

    @rule(key=KEYS, before=st.integers(0, 3), after=st.integers(0, 3))
    def look_around(self, key, before, after):
        found = [place.key for place in self.database.neighbours(key, before, after)]
        if key not in self.model:
            assert (found, self.database.get(key), self.database.landmarks(key)) == ([], None, None)
            return
        recording = self.model[key].recording
        chain = self.chain(recording)
        index = chain.index(key)
        assert found == chain[max(0, index - before) : index + after + 1]
        assert [place.key for place in islice(self.database.newest(recording), 20)] == chain[::-1]
        assert self.database.last(recording).key == chain[-1]
        assert self.database.attachment(key, "thumbnail") == b"%d" % key
        assert self.database.vectors(key) == pytest.approx(self.model[key].vectors, abs=QUANTISATION)

    @invariant()
    def holds_the_same_places(self):
        assert [(place.key, place.id, place.recording) for place in self.database] == [
            (key, key, entry.recording) for key, entry in self.model.items()
        ]
        total = sum((entry.vectors[0] for entry in self.model.values()), np.zeros(32))
        assert self.database.mean() == pytest.approx(total / max(1, len(self.model)), abs=QUANTISATION)


TestDatabaseAgainstModel = DatabaseAgainstModel.TestCase
TestDatabaseAgainstModel.settings = settings(max_examples=50, stateful_step_count=30)
