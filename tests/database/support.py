"""Places with random vectors, whose right answers a test can work out by itself."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vpr.config.database import DatabaseSettings
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.encoding.description import Description
from vpr.features.landmarks import Landmarks


@dataclass
class VectorSpace:
    """All that a database asks of an encoder."""

    dimension: int = 32
    fingerprint: str = "plain"
    is_dot_product: bool = True
    has_learned_landmarks: bool = False

    def to_bytes(self):
        return b""

    def score(self, queries, places):
        products = queries @ places.T
        return products if self.is_dot_product else -np.linalg.norm(queries[:, None] - places, axis=2)


def open_database(path=None, space=None, read_only=False, **settings):
    return PlaceDatabase(DatabaseSettings(**settings), space or VectorSpace(), path, read_only=read_only)


def unit_rows(seed, dimension=32, rows=1):
    vectors = np.random.default_rng(seed).standard_normal((rows, dimension), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def landmarks_of(number):
    return Landmarks(np.full((15, 20, 32), number % 127, np.int8))


def add_numbered(database, number, recording="drive", tiles=1, duplicate_of=None, **fields):
    """Add the place whose contents all follow from `number`."""
    place = Place(number, recording, **{"stamp": float(number), "progress": float(number)} | fields)
    description = Description(unit_rows(number, database.encoder.dimension, tiles), landmarks_of(number))
    return database.add(place, description, {"thumbnail": b"%d" % number}, duplicate_of)


def assert_whole(database):
    """Every place has all that `add_numbered` gave it, and the mean is theirs."""
    vectors = []
    for place in database:
        vectors.append(unit_rows(place.id, database.encoder.dimension)[0])
        assert database.similarities(vectors[-1], [place.key])[0] > 0.99
        assert np.array_equal(database.landmarks(place.key).grid, landmarks_of(place.id).grid)
        assert database.attachment(place.key, "thumbnail") == b"%d" % place.id
    assert len(vectors) == len(database)
    assert np.allclose(database.mean(), np.mean(vectors, axis=0) if vectors else 0, atol=3e-3)


def fill(path, numbers):
    with open_database(path) as database:
        for number in numbers:
            add_numbered(database, number)
    return path


def ids(database, recording=None):
    return [place.id for place in database if recording in (None, place.recording)]


def python(script, *arguments, prefix=(), **options):
    command = [*prefix, sys.executable, "-c", f"from tests.database.support import *\n{script}", *arguments]
    return subprocess.Popen(
        command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True, **options
    )
