"""Real recordings with their true loops, as they are and under changed conditions."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import scipy.io
from loops import conditions
from scipy.ndimage import maximum_filter, maximum_filter1d

import vpr
from vpr.features.image import resize, working_size
from vpr.sources.images import read_image

# What a loop between two frames would be, as a recording's truth.png has it.
FALSE, HARMLESS, RIGHT, WANTED = 0, 85, 170, 255
_NEIGHBOURS = 30  # In a walk without finer truth, frames this close share a view.


@dataclass(frozen=True)
class Stream:
    environment: str
    name: str
    images: Callable[[], list[np.ndarray]]
    truth: np.ndarray  # Symmetric.
    is_plain: bool = True  # Real frames in their own order.
    has_twins: bool = False  # Its false loops are between floors that were built alike.
    reach: int = 0  # At video rates, a loop also covers this many frames on either side.
    paths: Sequence[Path] = ()  # Of the recording that it is made from.

    @property
    def revisits(self) -> np.ndarray:
        return (np.tril(self.truth) == WANTED).any(axis=1)

    def judge(self, queries: np.ndarray, matches: np.ndarray) -> tuple[float, int]:
        """The share of the revisits that these loops find, and how many are false."""
        verdicts, found = self.truth[queries, matches], np.zeros(len(self.truth), bool)
        found[queries[verdicts >= RIGHT]] = True
        found = maximum_filter1d(found, 2 * self.reach + 1)[self.revisits]
        return float(found.mean()) if len(found) else np.nan, int((verdicts == FALSE).sum())

    def reordered(self, name: str, order: slice) -> "Stream":
        images, truth = (lambda: self.images()[order]), self.truth[order, order]
        return replace(self, name=f"{self.name}, {name}", images=images, truth=truth, is_plain=False)

    def under(self, name: str, condition: Callable, start: int = 0) -> "Stream":
        def images() -> list[np.ndarray]:
            frames, random = self.images(), np.random.default_rng(zlib.crc32((self.name + name).encode()))
            return frames[:start] + condition(frames[start:], random)

        return replace(self, name=f"{self.name}, {name}", images=images, is_plain=False)

    @property
    def turning_point(self) -> int:
        """The frame from which on most frames revisit what came before it."""
        first = np.where(self.truth == WANTED, np.arange(len(self.truth)), len(self.truth)).min(axis=1)
        counts = [(first[frame:] < frame).sum() for frame in range(len(first))]
        return int(np.argmax(counts)) or len(first) // 2


def files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix in (".jpg", ".png"))


@cache
def small(path: Path) -> np.ndarray:
    image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    return resize(image, working_size(image.shape, 320, "area"))


def _stream(environment: str, name: str, paths: list[Path], truth: np.ndarray, **rest) -> Stream:
    lower = np.tril(truth, -1).astype(np.uint8)
    return Stream(
        environment, name, lambda: [small(path) for path in paths], lower | lower.T, paths=paths, **rest
    )


def _graded(wanted: np.ndarray, right: np.ndarray, harmless: np.ndarray) -> np.ndarray:
    return np.select([wanted, right, harmless], [WANTED, RIGHT, HARMLESS], FALSE)


def gardens(data: Path, name: str, *laps: tuple[str, range]) -> Stream:
    """Frame i is the same place in each traverse of Gardens Point."""
    paths = [
        path for traverse, run in laps for path in np.array(files(data / "gardens_point" / traverse))[run]
    ]
    place = np.concatenate([run for _, run in laps])
    lap = np.repeat(range(len(laps)), [len(run) for _, run in laps])
    apart, other = np.abs(np.subtract.outer(place, place)), np.not_equal.outer(lap, lap)
    truth = _graded(other & (apart == 0), other & (apart <= 8), ~other & (apart < _NEIGHBOURS))
    return _stream("Gardens Point", name, paths, truth)


def tower(data: Path, floors: tuple[int, ...]) -> Stream:
    paths = [path for floor in floors for path in files(data / f"tower/floor{floor}")]
    floor = np.array([path.parent.name for path in paths])
    truth = HARMLESS * (floor[:, None] == floor)
    return _stream("tower", f"tower {' '.join(map(str, floors))}", paths, truth, has_twins=True)


def patrol(data: Path, rounds: int) -> Stream:
    paths = files(data / "tower/floor11") * rounds
    apart = np.abs(np.subtract.outer(*[np.arange(len(paths))] * 2))
    offset = np.minimum(apart % (len(paths) // rounds), -apart % (len(paths) // rounds))
    truth = _graded((offset == 0) & (apart > 8), (offset <= 8) & (apart > 8), apart >= 0)
    return _stream("tower", "patrol", paths, truth).under("wobbling", conditions.wobble)


def london(data: Path) -> Stream:
    """Street photographs by many cameras, chained into short drives by position, heading and likeness."""
    database, queries = (files(data / "msls_london" / part) for part in ("database", "queries"))
    paths = database + queries
    east, north, heading = np.array([np.take(path.name.split("@"), [1, 2, 9]) for path in paths], float).T
    metres = np.hypot(np.subtract.outer(east, east), np.subtract.outer(north, north))
    degrees = np.abs((np.subtract.outer(heading, heading) + 180) % 360 - 180)
    encoder = vpr.Encoder.from_preset()
    vectors = np.array([encoder.encode(small(path)) for path in paths])
    vectors -= vectors.mean(axis=0)
    is_query = np.arange(len(paths)) >= len(database)
    costs = (
        metres / 40 + degrees / 90 - 6 * vectors @ vectors.T + np.not_equal.outer(is_query, is_query) * 1e3
    )
    order, taken = [], np.zeros(len(paths))
    while not taken.all():
        chain = [int(taken.argmin())]
        for _ in range(2):  # Grow it at both ends.
            taken[chain] = np.inf
            while (row := costs[chain[-1]] + taken).min() < 0.3:
                chain.append(int(row.argmin()))
                taken[chain[-1]] = np.inf
            chain.reverse()
        order += chain
    again = (metres < 15) & (degrees < 30) & np.not_equal.outer(is_query, is_query)
    truth = _graded(again, metres < 60, metres < 200)[np.ix_(order, order)]
    return replace(_stream("London", "London", [paths[i] for i in order], truth), is_plain=False)


def recordings(data: Path) -> Iterator[Stream]:
    """Real frames, as they were taken."""
    marked = scipy.io.loadmat(data / "lip6_outdoor/truth.mat")["truth"] > 0
    close = np.abs(np.subtract.outer(*[np.arange(len(marked))] * 2)) < _NEIGHBOURS
    truth = _graded(marked, maximum_filter(marked, 17), close)
    yield _stream("Lip6", "Lip6", files(data / "lip6_outdoor/images"), truth)
    most, whole = range(150), range(200)
    yield gardens(data, "day", ("day_right", most), ("day_left", whole))
    yield gardens(data, "night", ("day_right", most), ("night_right", whole))
    yield gardens(data, "night, other side", ("day_left", most), ("night_right", whole))
    yield gardens(data, "night, backwards", ("day_right", most), ("night_right", whole[::-1]))
    for name in ("hallways", "kitchen", "flat", "bedroom", "euroc", "college", "farmland"):
        folder = data / "streams" / name
        paths = files(data / "euroc_v1_01_sparse/mav0/cam0/data" if name == "euroc" else folder / "images")
        truth = cv2.imread(str(folder / "truth.png"), cv2.IMREAD_GRAYSCALE)
        if name == "bedroom":  # These frames show one table and chair, though its model shares no point.
            truth[170:182, 18:32] = np.maximum(truth[170:182, 18:32], HARMLESS)
        yield _stream(name, name, paths, truth, reach=int(name in ("kitchen", "bedroom")))
    yield tower(data, (10, 11, 12, 13))
    yield tower(data, (13, 12, 11, 10))


def rearranged(stream: Stream) -> Iterator[Stream]:
    yield stream.reordered("reversed", slice(None, None, -1))
    yield stream.reordered("every second", slice(None, None, 2))
    yield stream.reordered("every third", slice(1, None, 3))
    mirrored = stream.reordered("started later", slice(len(stream.truth) // 7, None))
    yield mirrored.under("mirrored", lambda images, _: [cv2.flip(image, 1) for image in images])


def _painters(data: Path) -> tuple[Callable, Callable]:
    photos = [small(path) for path in files(data / "training_photos")]
    photos = [photo for photo in photos if photo.shape[1] > photo.shape[0] > 220]
    return partial(conditions.vehicles, photos=photos), partial(conditions.body, photos=photos)


def network_streams(data: Path, encoder: vpr.Encoder) -> Iterator[Stream]:
    """In colour, and fewer, since a network takes a hundred times as long."""

    @cache
    def working(path: Path) -> np.ndarray:
        return encoder.source.working_image(read_image(path, encoder.preferred_side))

    vehicles, _ = _painters(data)
    for grey in (*recordings(data), london(data)):
        yield (stream := replace(grey, images=partial(lambda paths: [*map(working, paths)], grey.paths)))
        if stream.name not in ("farmland", "London"):
            yield stream.reordered("reversed", slice(None, None, -1))
        if stream.name in ("college", "hallways"):
            yield grey.under("vehicles", vehicles)


def all_streams(data: Path) -> Iterator[Stream]:
    vehicles, body = _painters(data)
    for stream in recordings(data):
        yield stream
        if stream.has_twins:
            yield stream.reordered("reversed", slice(None, None, -1))
            continue
        yield from rearranged(stream)
        if stream.name == "Lip6":
            stream = stream.reordered("sparse", slice(None, 940, 3))
        if stream.environment != "Gardens Point":
            yield stream.under("relit", conditions.relight, stream.turning_point)
            yield stream.under("from the side", conditions.sidestep, stream.turning_point)
        if stream.name in ("day", "night") or stream.environment not in ("Gardens Point", "farmland"):
            yield stream.under("vehicles", vehicles)
        if stream.name in ("day", "Lip6, sparse", "college"):
            yield stream.under("one vehicle", partial(vehicles, arrives=1, leaves=0))
            yield stream.under("body", body)
            yield stream.under("mud", conditions.mud)
            yield stream.under("porthole", conditions.porthole)
    laps = ("night_right", range(150)), ("day_left", range(150)), ("day_right", range(200))
    yield replace(gardens(data, "three laps", *laps), is_plain=False)
    yield replace(tower(data, (11, 13, 10, 12)), is_plain=False)
    yield patrol(data, 3)
    yield london(data)
