"""An image in, a unit vector out."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic import ValidationError

from vpr.config import load_settings
from vpr.config.encoder import EncoderSettings
from vpr.encoding.dense import DenseVocabulary
from vpr.encoding.description import Description
from vpr.encoding.model import Model
from vpr.encoding.normalise import vlad
from vpr.encoding.whitening import whiten
from vpr.errors import VprError
from vpr.features.dense import DenseGrid
from vpr.features.image import is_blank


class Encoder:
    """Safe to share among threads, which run in parallel."""

    is_dot_product = True

    def __init__(
        self, settings: EncoderSettings, model: Model | None = None, mask: np.ndarray | None = None
    ) -> None:
        self.settings = settings
        self.model = model or Model.load(settings.model)
        self._mask = read_mask(settings.mask) if mask is None else mask
        _check_fit(settings, self.model)
        self._grid = DenseGrid(settings, self._mask)
        self._vocabulary = DenseVocabulary(self.model.arrays["centres"], self.model.arrays["projection"])
        self.dimension = settings.whiten or settings.words * settings.local_dimensions
        # Images of equal area have a longer side the wider they are.
        self.preferred_side = settings.side * 3 // 2 if settings.fit == "area" else settings.side

    @classmethod
    def from_preset(cls, name: str = "fast", overrides: Mapping[str, Any] | None = None) -> "Encoder":
        return cls(load_settings(name, overrides=overrides).encoder)

    def encode(self, image: np.ndarray) -> np.ndarray:
        """From uint8 grey or BGR to a float32 vector of length 1."""
        return self.describe(image).vector

    def describe(self, image: np.ndarray, roll: float = 0.0) -> Description:
        """`roll` first turns the image anticlockwise, in degrees."""
        grey = self._grid.working_image(image)
        dense = self._vocabulary.accumulate(self._grid.scales(grey, roll))
        vectors = vlad(dense.sums, dense.counts, self.model.arrays["centres"])
        if not dense.counts.any():
            vectors[:] = vectors.shape[1] ** -0.5  # No direction is right, but callers rely on length 1.
        if self.settings.whiten:
            vectors = whiten(vectors, self.model.arrays, self.settings.whiten)
        return Description(vectors, dense.landmarks, blank=is_blank(grey) or not dense.counts.any())

    def describe_batch(self, images: Sequence[np.ndarray]) -> list[Description]:
        return [self.describe(image) for image in images]

    def score(self, queries: np.ndarray, places: np.ndarray) -> np.ndarray:
        return queries @ places.T

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two encoders only if their vectors can be compared."""
        digest = hashlib.sha256(self.model.fingerprint.encode())
        digest.update(self.settings.model_dump_json(exclude={"model", "mask"}).encode())
        if self._mask is not None:
            digest.update(str(self._mask.shape).encode() + self._mask.tobytes())
        return digest.hexdigest()[:16]

    def to_bytes(self) -> bytes:
        """Everything needed to make the same encoder on another machine."""
        mask = {} if self._mask is None else {"mask": cv2.imencode(".png", self._mask)[1]}
        info = {"settings": self.settings.model_dump(mode="json"), "model": self.model.info}
        return Model(self.model.arrays | mask, info).to_bytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Encoder":
        bundle = Model.from_bytes(data)
        arrays = dict(bundle.arrays)
        mask = cv2.imdecode(arrays.pop("mask"), cv2.IMREAD_GRAYSCALE) if "mask" in arrays else None
        try:
            settings = EncoderSettings.model_validate(bundle.info["settings"])
        except ValidationError as error:
            raise VprError("the stored encoder has settings from a newer vpr; upgrade vpr") from error
        return cls(settings, Model(arrays, bundle.info["model"]), mask)


def read_mask(path: str | None) -> np.ndarray | None:
    """255 where the camera sees the world, 0 on the robot's body."""
    if path is None:
        return None
    file = Path(path).expanduser()
    encoded = np.fromfile(file, np.uint8) if file.is_file() else ()
    image = cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE) if len(encoded) else None
    if image is None:
        raise VprError(f"the mask {path} is not a readable image; check encoder.mask")
    if not image.any():
        raise VprError(f"the mask {path} hides everything; make it white where the camera sees the world")
    return np.where(image > image.max() / 2, 255, 0).astype(np.uint8)


def _check_fit(settings: EncoderSettings, model: Model) -> None:
    words, dimensions = model.arrays["centres"].shape
    trained = {"words": words, "local_dimensions": dimensions}
    if settings.whiten > len(model.arrays.get("whitening", ())):
        trained["whiten"] = len(model.arrays.get("whitening", ()))
    for name, value in trained.items():
        if getattr(settings, name) != value:
            raise VprError(
                f"encoder.{name} is {getattr(settings, name)} but the model {settings.model} was trained with "
                f"{value}; use the settings that it was trained with, or fit another with `vpr train`"
            )
