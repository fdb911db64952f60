"""Describing many image files, in parallel and through the cache."""

import hashlib
import math
import pickle
import struct
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

import vpr
from vpr.config import Settings
from vpr.encoding.description import Description
from vpr.errors import VprError
from vpr.evaluation.workers.pool import Pool
from vpr.features.landmarks import Landmarks
from vpr.parallel import batches, reserve
from vpr.sources.images import decode_image, read_image_bytes

if TYPE_CHECKING:
    from vpr.encoding.encoder import Encoder

BATCH = 8
_HEADER = struct.Struct("<III")  # Rows, dimension, blank.


@dataclass(frozen=True, slots=True)
class Photo:
    """An image file and what a protocol does to it."""

    path: Path
    box: tuple[float, ...] | None = None  # The crop: left, top, right, bottom, in pixels.
    max_area: int | None = None  # In pixels.

    def decode(self, data: bytes, preferred_side: int | None) -> np.ndarray:
        image = decode_image(data, str(self.path), None if self.box else preferred_side)
        if self.box:
            left, top, right, bottom = (max(0, round(edge)) for edge in self.box)
            image = image[top:bottom, left:right].copy()
            if not image.size:
                raise VprError(f"the query box lies outside {self.path}; use the images at their full size")
        scale = math.sqrt((self.max_area or math.inf) / (image.shape[0] * image.shape[1]))
        if scale < 1:
            size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
            image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        return image

    def read(self, preferred_side: int | None) -> np.ndarray:
        return self.decode(read_image_bytes(self.path), preferred_side)


class PortableEncoder:
    """An encoder that travels to a worker as its own bytes, and is rebuilt there when first used."""

    def __init__(self, encoder: "Encoder") -> None:
        self.__dict__["encoder"] = encoder
        self._code = code_digest()

    @cached_property
    def data(self) -> bytes:
        return pickle.dumps(self.encoder)

    @cached_property
    def encoder(self) -> "Encoder":
        if self._code != code_digest():
            raise VprError(
                "a Dask worker runs another version of vpr; install this one there, and restart it"
            )
        return pickle.loads(self.data)

    def __getstate__(self) -> dict[str, Any]:
        return {"data": self.data, "_code": self._code}


class Describer:
    """`cached` counts the descriptions that did not have to be computed."""

    def __init__(self, encoder: "Encoder", pool: Pool) -> None:
        self._pool, self._encoder = pool, pool.share(PortableEncoder(encoder))
        self._salt = f"{encoder.fingerprint} {encoder.preferred_side} {code_digest()} {cv2.__version__}"
        self.cached = 0

    def describe(self, images: Iterable[Photo | np.ndarray]) -> Iterator[Description | VprError]:
        """One outcome for each file or array, in order: its description, or why it cannot be read."""
        for outcomes, cached in self._pool.map(self._batch, map(_reserved, batches(images, BATCH, _size))):
            self.cached += cached
            yield from outcomes

    def _batch(self, items: Sequence[Photo | np.ndarray]) -> tuple[list[Any], int]:
        keys: list[bytes | VprError] = []
        jobs: dict[bytes, Any] = {}
        for item in items:
            try:
                content = (
                    read_image_bytes(item.path)
                    if isinstance(item, Photo)
                    else np.ascontiguousarray(item).data
                )
            except VprError as error:
                keys.append(error)
                continue
            form = (item.box, item.max_area) if isinstance(item, Photo) else item.shape
            digest = hashlib.sha256(f"{self._salt} {form}\n".encode())
            digest.update(content)
            keys.append(key := digest.digest())
            jobs[key] = (item, content) if isinstance(item, Photo) else item
        done: dict[Any, Any] = {key: _unpack(data) for key, data in self._pool.cache.get(list(jobs)).items()}
        cached = sum(key in done for key in keys)
        if missing := [key for key in jobs if key not in done]:
            outcomes = self._pool.compute(_describe, self._encoder, [jobs[key] for key in missing])
            done.update(zip(missing, outcomes, strict=True))
            self._pool.cache.put({k: _pack(done[k]) for k in missing if isinstance(done[k], Description)})
        return [done.get(key, key) for key in keys], cached


def describe_files(
    encoder: "Encoder", paths: Iterable[Path], settings: Settings
) -> Generator[Description | VprError, None, None]:
    with Pool(settings.evaluation) as pool:
        yield from Describer(encoder, pool).describe(Photo(Path(path)) for path in paths)


def _describe(portable: PortableEncoder, jobs: Sequence[Any]) -> list[Description | VprError]:
    encoder = portable.encoder
    images: list[np.ndarray | VprError] = []

    def working_image(job: Any) -> np.ndarray:
        """So that a batch holds one image at a time at its full size."""
        image = job if isinstance(job, np.ndarray) else job[0].decode(job[1], encoder.preferred_side)
        return encoder.source.working_image(image)

    for job in jobs:
        try:
            images.append(working_image(job))
        except VprError as error:
            images.append(error.with_traceback(None))
    readable = [image for image in images if isinstance(image, np.ndarray)]
    descriptions = iter(encoder.describe_working(readable) if readable else ())
    return [image if isinstance(image, VprError) else next(descriptions) for image in images]


def _reserved(batch: list[Photo | np.ndarray]) -> list[Photo | np.ndarray]:
    reserve(sum(map(_size, batch)))
    return batch


def _size(image: Photo | np.ndarray) -> int:
    try:
        return image.nbytes if isinstance(image, np.ndarray) else image.path.stat().st_size
    except OSError:  # Reading it will say why.
        return 0


def _pack(description: Description) -> bytes:
    header = _HEADER.pack(*description.vectors.shape, bool(description.blank))
    landmarks = description.landmarks.to_bytes() if description.landmarks else b""
    return b"".join([header, np.asarray(description.vectors, "<f4").tobytes(), landmarks])


def _unpack(data: bytes) -> Description:
    rows, dimension, blank = _HEADER.unpack_from(data)
    vectors = np.frombuffer(data, "<f4", rows * dimension, _HEADER.size).reshape(rows, dimension).copy()
    rest = data[_HEADER.size + vectors.nbytes :]
    return Description(vectors, Landmarks.from_bytes(rest) if rest else None, bool(blank))


@cache
def code_digest() -> str:
    """Changes with the code whose results are cached, so that an upgrade finds nothing stale."""
    root = Path(vpr.__file__).parent
    files = [*root.glob("features/**/*.py"), *root.glob("encoding/**/*.py"), root / "sources/images.py"]
    files += [Path(__file__), root / "evaluation/retrieval/search.py"]
    code = b"".join(path.read_bytes() for path in sorted(files))
    return hashlib.sha256(code).hexdigest()
