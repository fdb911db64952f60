"""The database of places: bounded, searchable and, given a path, saved as it grows."""

import atexit
import json
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count as count_from
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vpr.config.database import MAX_PLACES, DatabaseSettings
from vpr.database import schema
from vpr.database.catalogue import Catalogue
from vpr.database.index import VectorIndex
from vpr.database.place import Place
from vpr.database.store import Store
from vpr.database.thumbnail import THUMBNAIL, read_thumbnail
from vpr.database.vectors import SUM_UNIT, in_sum_units, pack, unpack
from vpr.encoding.description import Description
from vpr.errors import VprError
from vpr.features.landmarks import Landmarks
from vpr.geometry import GpsFix

if TYPE_CHECKING:
    from vpr.encoding.encoder import Encoder

_CACHED_PLACES = 20_000
_LANDMARKS = "landmarks"


class PlaceDatabase:
    """Any thread may call any method. Without a path, the places last until it is closed."""

    def __init__(
        self,
        settings: DatabaseSettings,
        encoder: "Encoder",
        path: Path | str | None = None,
        *,
        read_only: bool = False,
    ) -> None:
        if read_only and path is None:
            raise VprError("localising needs an existing map; give its file, with --map or map_path")
        self.settings, self.encoder, self.read_only = settings, encoder, read_only
        self.path = None if path is None else Path(path)
        self._capacity = settings.rolling_capacity(saved=path is not None)
        self.evicted = 0  # Since it was opened.
        self.before_removal: Callable[[int], None] = lambda key: None  # Called with `lock` held.
        self._store = Store(encoder, self.path, read_only)
        self.lock = self._store.lock
        self._cache: OrderedDict[int, Place] = OrderedDict()
        try:
            with self.lock, self._store.snapshot():
                self._load()
        except BaseException:
            self._store.close()
            raise
        if self.path:
            atexit.register(self.close)

    def _load(self) -> None:
        store = self._store
        self._names = [json.loads(name) for _, name in store.rows(schema.RECORDINGS)]
        self._numbers = {name: number for number, name in enumerate(self._names)}
        self._catalogue = Catalogue(store.rows(schema.ENTRIES))
        self._next_key = store.meta("next_key") or 0
        self._sum = np.frombuffer(store.meta("sum") or bytes(8 * self.encoder.dimension), np.int64)
        self._index = VectorIndex(self.settings, self.encoder, store, store.meta("tiles") or 1)

    def __enter__(self) -> "PlaceDatabase":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._catalogue)

    def __contains__(self, key: int) -> bool:
        with self.lock:
            return key in self._catalogue

    def __iter__(self) -> Iterator[Place]:
        with self.lock:
            return self._places(map(int, self._catalogue.keys()))

    def _places(self, keys: Iterable[int]) -> Iterator[Place]:
        return (place for place in map(self.get, keys) if place is not None)

    @property
    def recordings(self) -> list[str]:
        return self._names.copy()

    def begin_recording(self, name: str | None = None) -> str:
        """Return the name in use: a fresh one for None. A name that the map holds resumes that recording."""
        with self.lock:
            if name is None:
                names = (f"recording-{number}" for number in count_from(len(self._names) + 1))
                name = next(fresh for fresh in names if fresh not in self._numbers)
            if name not in self._numbers:
                self._store.put(schema.RECORDINGS, (len(self._names), json.dumps(name)))
                self._numbers[name] = len(self._names)
                self._names.append(name)
            return name

    def add(
        self,
        place: Place,
        description: Description,
        attachments: Mapping[str, bytes] = {},
        duplicate_of: int | None = None,
    ) -> Place:
        """Return the place with its key. `duplicate_of` is the key of the place it closed a loop with."""
        packed = pack(self._checked(description.vectors, 2))
        blobs = {str(name): bytes(data) for name, data in attachments.items()}
        if description.landmarks is not None:
            blobs[_LANDMARKS] = description.landmarks.thinned().to_bytes()
        self._keep_up()
        with self.lock:
            novelty = 0.0
            if (last := self.last(place.recording)) is not None:
                # Ground that the map has seen before is not new, so a revisit is evicted before the visit.
                is_new = duplicate_of is None or duplicate_of not in self._catalogue
                step = float(place.progress - last.progress)
                novelty = self._catalogue.novelty(last.key) + (step if is_new and 0 < step < np.inf else 0.0)
            return self._insert(place, novelty, packed, blobs)

    def absorb(self, other: "PlaceDatabase", names: Mapping[str, str]) -> Iterator[tuple[int, int]]:
        """Copy in another map's places, yielding each old and new key. `names` renames its recordings."""
        other.flush()
        for place in other:
            with other.lock:
                novelty, packed = other._catalogue.novelty(place.key), other._index.packed([place.key])[0]
                rows = other._store.rows(schema.ATTACHMENTS, "key = ?", place.key)
                blobs = {name: data for _, name, data in rows}
            copy = self.restore(replace(place, recording=names[place.recording]), novelty, packed, blobs)
            yield place.key, copy.key

    def restore(self, place: Place, novelty: float, packed: np.ndarray, blobs: Mapping[str, bytes]) -> Place:
        """Add a place in the form in which another map stored it. Return it with its new key."""
        self._keep_up()
        with self.lock:
            return self._insert(place, novelty, packed, blobs)

    def _keep_up(self) -> None:
        self._store.keep_up()
        self._index.keep_up()

    def _insert(self, place: Place, novelty: float, packed: np.ndarray, blobs: Mapping[str, bytes]) -> Place:
        key, store = self._next_key, self._store
        if self._capacity is None and len(self) >= MAX_PLACES:
            raise VprError(f"{self.path} is full; begin another map, or set database.capacity to thin it")
        if packed.shape != self._index.shape:
            if key:
                raise VprError(f"this map has {self._index.shape[0]} vectors a place, not {len(packed)}")
            self._index = VectorIndex(self.settings, self.encoder, store, len(packed))
            store.set_meta("tiles", len(packed))
        recording = self.recording_number(place.recording)
        place = replace(place, key=key, pose=None if place.pose is None else np.array(place.pose, np.float64))
        row = schema.place_row(place, recording, novelty)
        store.put(schema.PLACES, row)
        store.write(*schema.ENTRIES.seal(schema.entry_of(row)))
        for name, data in blobs.items():
            store.put(schema.ATTACHMENTS, (key, name, data))
        self._next_key += 1
        store.set_meta("next_key", self._next_key)
        self._index.add(key, packed)
        self._catalogue.append(key, recording, novelty, place.gps)
        self._remember(place)
        self._set_sum(self._sum + in_sum_units(packed[0]))
        # One for one: a map that is opened with a smaller capacity than it holds stays as large as it is.
        if self._capacity and len(self) > self._capacity:
            self._remove(self._catalogue.most_redundant())
            self.evicted += 1
        return place

    def remove(self, key: int) -> None:
        self._keep_up()
        with self.lock:
            if key in self._catalogue:
                self._remove(int(key))

    def _remove(self, key: int) -> None:
        self.before_removal(key)
        self._set_sum(self._sum - in_sum_units(self._index.packed([key])[0, 0]))
        self._index.remove(key)
        self._catalogue.remove(key)
        self._cache.pop(key, None)
        self._store.write("DELETE FROM places WHERE key = ?", (key,))

    def _set_sum(self, total: np.ndarray) -> None:
        self._sum = total
        self._store.set_meta("sum", total.tobytes())

    def _row_place(self, row: tuple) -> Place:
        return schema.row_place(row, self._names[row[1]])

    def _remember(self, place: Place) -> Place:
        self._cache[place.key] = place
        if len(self._cache) > _CACHED_PLACES:
            self._cache.popitem(last=False)
        return place

    def get(self, key: int) -> Place | None:
        key = int(key)
        with self.lock:
            if key in self._cache:
                self._cache.move_to_end(key)
                return self._cache[key]
            if key not in self._catalogue:
                return None
            row = self._store.row(schema.PLACES, key)
            return None if row is None else self._remember(self._row_place(row))

    def last(self, recording: str) -> Place | None:
        with self.lock:
            key = self._catalogue.last(self._numbers.get(recording, -1))
            return None if key is None else self.get(key)

    def keys_of(self, recording: str) -> np.ndarray:
        with self.lock:
            return self._catalogue.keys_of(self._numbers.get(recording, -1))

    def neighbours(self, key: int, before: int, after: int) -> list[Place]:
        """The surviving places around one in its recording, in order, itself included."""
        with self.lock:
            return list(self._places(self._catalogue.around(key, before, after)))

    def newest(self, recording: str) -> Iterator[Place]:
        """A recording's places, newest first, read as they are asked for."""
        with self.lock:
            last = self._catalogue.last(self._numbers.get(recording, -1))
        keys = [] if last is None else [last]
        while keys:
            yield from self._places(reversed(keys))
            with self.lock:
                keys = self._catalogue.around(keys[0], 32, 0)[:-1]

    def near(self, gps: GpsFix, radius: float) -> np.ndarray:
        """The keys of the places within `radius` metres, nearest first."""
        with self.lock:
            return self._catalogue.near(gps, radius)

    def _checked(self, vectors: np.ndarray, axes: int) -> np.ndarray:
        vectors = np.require(vectors, np.float32, ["C", "W"])  # One form, so that one kernel serves.
        if vectors.ndim != axes or vectors.shape[-1] != self.encoder.dimension:
            raise VprError(
                f"this map's vectors have {self.encoder.dimension} numbers; got shape {vectors.shape}"
            )
        if not np.isfinite(vectors).all():
            raise VprError("the vector holds NaN or infinity; check the encoder")
        return vectors

    def search(
        self,
        vector: np.ndarray,
        count: int,
        *,
        hidden: Collection[int] = (),
        among: Collection[int] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The keys and similarities of the best `count` places that are `among` and not `hidden`."""
        with self.lock:
            keys, scores = self._index.search(self._checked(vector, 1), max(count, 0), hidden, among)
            unread = [key for key in keys.tolist() if key not in self._cache]
            for row in self._store.rows_at(schema.PLACES, unread):  # The caller will `get` them next.
                self._remember(self._row_place(row))
            if self.read_only:  # Another process may have evicted them since the map was opened.
                present = np.array([self.get(key) is not None for key in keys.tolist()], bool)
                return keys[present], scores[present]
            return keys, scores

    def _present(self, keys: Iterable[int]) -> list[int]:
        wanted = [int(key) for key in keys]
        for key in wanted:
            if key not in self._cache and key not in self._catalogue:
                raise KeyError(key)
        return wanted

    def similarities(self, vector: np.ndarray, keys: Iterable[int]) -> np.ndarray:
        with self.lock:
            return self._index.similarities(self._checked(vector, 1), np.array(self._present(keys), int))

    def packed_vectors(self, keys: Iterable[int]) -> np.ndarray:
        """The whole-image vectors as they are kept, a row each."""
        with self.lock:
            return np.ascontiguousarray(self._index.packed([int(key) for key in keys])[:, 0])

    def vectors(self, key: int) -> np.ndarray:
        with self.lock:
            return unpack(self._index.packed(self._present([key]))[0])

    def mean(self) -> np.ndarray:
        """The mean of the places' whole-image vectors; zeros when there are none."""
        with self.lock:
            return (self._sum * (SUM_UNIT / max(len(self), 1))).astype(np.float32)

    def landmarks(self, key: int) -> Landmarks | None:
        data = self.attachment(key, _LANDMARKS)
        landmarks = None if data is None else Landmarks.from_bytes(data)
        if landmarks and not landmarks.learned and self.encoder.has_learned_landmarks:
            # Format 1 kept a network's alone.
            return self.encoder.with_dense(
                landmarks, read_thumbnail(self.attachment(key, THUMBNAIL))
            ).thinned()
        return landmarks

    def attachment(self, key: int, name: str) -> bytes | None:
        key = int(key)
        with self.lock:
            if key not in self._catalogue:
                return None
            row = self._store.row(schema.ATTACHMENTS, key, name)
            return None if row is None else row[-1]

    def graph_rows(self) -> tuple[list[tuple], list[tuple], list[Place]]:
        """The nodes as (key, recording number, data), the links, and the places with a pose but no node."""
        self._store.save()
        with self.lock, self._store.snapshot():
            stored, links = dict(self._store.rows(schema.NODES)), list(self._store.rows(schema.LINKS))
            keys, recordings = self._catalogue.recordings_of(list(stored))
            # Format 1 has no table of nodes to name.
            where = "key IN (SELECT key FROM places WHERE pose NOT NULL)"
            where += " AND key NOT IN (SELECT key FROM nodes)" * bool(stored)
            rows = (row for row in self._store.rows(schema.PLACES, where) if row[0] in self._catalogue)
            others = [self._row_place(row) for row in rows]
        return list(zip(keys, recordings, map(stored.get, keys), strict=True)), links, others

    def put_node(self, key: int, data: bytes) -> None:
        """Like a link, it goes with its place, and only a saved map keeps it."""
        with self.lock:
            if self.path and key in self._catalogue:
                self._store.put(schema.NODES, (key, data))

    def put_link(self, key: int, other: int, data: bytes) -> None:
        with self.lock:
            if self.path and key in self._catalogue and other in self._catalogue:
                self._store.put(schema.LINKS, (key, other, data))

    def recording_number(self, name: str) -> int:
        return self._numbers[self.begin_recording(name)]

    def attach(self, key: int, name: str, data: bytes) -> None:
        """Add or replace an attachment, unless the place is gone."""
        self._keep_up()
        with self.lock:
            if key in self._catalogue:
                self._store.put(schema.ATTACHMENTS, (int(key), name, bytes(data)))

    def save_state(self, name: str, data: bytes) -> None:
        """Keep the caller's own running state, with the next commit."""
        with self.lock:
            self._store.set_meta(f"state {name!a}", bytes(data))

    def load_state(self, name: str) -> bytes | None:
        with self.lock:
            return self._store.meta(f"state {name!a}")

    @property
    def compressed(self) -> int:
        """Roughly how many places are searched by compressed codes: recent removals still count."""
        return len(self._index.compressed or ())

    def settle(self) -> None:
        """Wait for the compression that is due, which `close` would abandon until the next opening."""
        self._index.settle()
        self._keep_up()
        self._index.settle()

    def flush(self) -> None:
        """Return when every change so far is on the disk, in the map's own file."""
        self._store.flush()

    def close(self) -> None:
        atexit.unregister(self.close)
        self._index.stop()
        self._store.close()
