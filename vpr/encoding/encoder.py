"""An image in, a unit vector out."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic import ValidationError

from vpr.config import Settings, checked_settings, load_settings
from vpr.config.encoder import EncoderSettings
from vpr.encoding import tiles
from vpr.encoding.aggregations.base import Sums
from vpr.encoding.dense_source import DenseSift, FusedSums, can_fuse
from vpr.encoding.description import Description
from vpr.encoding.embedding import grid_landmarks, landmark_size
from vpr.encoding.loop_weights import LoopWeights
from vpr.encoding.model import Model
from vpr.encoding.model_fit import check_fit, training_record
from vpr.encoding.normalise import unit
from vpr.encoding.pipeline import Pipeline
from vpr.encoding.stored_source import StoredSource, source_facts
from vpr.encoding.tables import look_up
from vpr.encoding.whitening import reduce
from vpr.errors import VprError
from vpr.features.image import is_blank, to_grey
from vpr.features.landmarks import Landmarks
from vpr.features.local import FeatureSource, LocalFeatures
from vpr.parallel import batches


class Encoder:
    """Safe to share among threads, which run in parallel."""

    def __init__(
        self,
        settings: Settings | EncoderSettings,
        model: Model | None = None,
        mask: np.ndarray | None = None,
        source: FeatureSource | None = None,
        stores_sums: bool = False,
    ) -> None:
        """`source` spares loading a network again; it must have been made for the same features and mask.

        `stores_sums` gives sums in place of vectors; see `vpr.encoding.adaptation`.
        """
        settings = settings if isinstance(settings, EncoderSettings) else checked_settings(settings).encoder
        self.settings, self._stores_sums = settings, stores_sums
        self.source = source or open_features(settings, mask)
        needs_model = not self.source.is_global or settings.whiten or settings.quantise
        self.model = model or (Model.load(settings.model) if needs_model else Model({}, {}))
        if needs_model:
            check_fit(settings, self.model, self.source)
        self.pipeline: Pipeline | None = None
        self.dimension, self.is_dot_product = settings.whiten or self.source.dimension, True
        if not self.source.is_global:
            self.pipeline = Pipeline(settings, self.model.arrays, self.source.has_keypoints)
            self.dimension, self.is_dot_product = self.pipeline.dimension, self.pipeline.is_dot_product
        self._fused: FusedSums | None = None
        if isinstance(self.source, DenseSift) and can_fuse(settings):
            self._fused = FusedSums(self.source, self.model.arrays)
        self.preferred_side = self.source.preferred_side
        self.runs_network = settings.features not in ("dense", "sift")

    @classmethod
    def from_preset(cls, name: str = "fast", overrides: Mapping[str, Any] | None = None) -> "Encoder":
        return cls(load_settings(name, overrides=overrides).encoder)

    def encode(self, image: np.ndarray) -> np.ndarray:
        """From uint8 grey or BGR to a float32 vector of length 1."""
        return self.describe(image).vector

    def describe(self, image: np.ndarray, roll: float = 0.0) -> Description:
        """`roll` first turns the image anticlockwise, in degrees."""
        return self.describe_batch([image], roll)[0]

    def with_landmarks(self, description: Description, image: np.ndarray, roll: float = 0.0) -> Description:
        """Features that give no landmarks borrow those of `fast`, so that no loop goes unverified."""
        if description.landmarks is not None:
            return description
        return replace(description, landmarks=self._lender.describe(image, roll).landmarks)

    @cached_property
    def _lender(self) -> "Encoder":
        return Encoder(EncoderSettings(), mask=self.source.mask)

    def describe_batch(self, images: Sequence[np.ndarray], roll: float = 0.0) -> list[Description]:
        return self.describe_working([self.source.working_image(image) for image in images], roll)

    def describe_working(self, working: Sequence[np.ndarray], roll: float = 0.0) -> list[Description]:
        """Of images that `source.working_image` has made."""
        if self._fused:
            summed = ((image, *self._fused(image, roll)) for image in working)
            return [self._finish(image, [sums], landmarks) for image, sums, landmarks in summed]
        described: list[Description] = []
        for batch in batches(working, self.source.batch):
            described += list(map(self._aggregate, batch, self.source.extract(batch, roll), repeat(roll)))
        return described

    def describe_part(
        self, working: np.ndarray, hidden: np.ndarray, whole: Description | None = None
    ) -> Description:
        """With landmarks, but none where `hidden` is true. Dense features leave it out of the vector too.

        Others take their vector from `whole`, if it is given, which spares a network's pass.
        """
        if self._fused:
            sums, landmarks = self._fused(working, 0.0, hidden)
            return self._finish(working, [sums], landmarks)
        whole = whole or self.describe_working([working])[0]
        if self.settings.features == "dense" and whole.landmarks:
            return replace(whole, landmarks=whole.landmarks.without(hidden))
        lent = self._lender.describe_part(self._lender.source.working_image(working), hidden)
        learned = whole.landmarks and whole.landmarks.learned
        return replace(whole, landmarks=_joined(lent, learned.without(hidden)) if learned else lent.landmarks)

    def with_dense(self, learned: Landmarks, image: np.ndarray | None, roll: float = 0.0) -> Landmarks:
        """A network's landmarks beside what `fast` sees, which tells look-alikes apart better."""
        return _joined(
            self._lender.describe(np.zeros((2, 2), np.uint8) if image is None else image, roll), learned
        )

    @cached_property
    def has_learned_landmarks(self) -> bool:
        is_local = self.runs_network and self.pipeline is not None
        return is_local and landmark_size(self.model.arrays["projection"], self.settings) > 0

    @cached_property
    def loop_weights(self) -> LoopWeights:
        return LoopWeights.of(self.model, self.settings.features)

    def sums(self, image: np.ndarray) -> list[Sums]:
        """The costly part of `describe`. `pipeline.vectors` finishes it, under any normalisation."""
        assert self.pipeline
        working = self.source.working_image(image)
        if self._fused:
            return [self._fused(working, 0.0)[0]]
        return self.pipeline.sums(self.source.extract([working])[0])

    def _aggregate(self, image: np.ndarray, features: LocalFeatures, roll: float) -> Description:
        if self.pipeline is None:
            vectors = reduce(unit(features.descriptors), self.model.arrays, self.settings)
            return Description(vectors, None, is_blank(to_grey(image)))
        landmarks = grid_landmarks(features, self.model.arrays["projection"], self.settings)
        if landmarks and self.has_learned_landmarks:
            landmarks = self.with_dense(landmarks, image, roll)
        return self._finish(to_grey(image), self.pipeline.sums(features), landmarks)

    def _finish(self, grey: np.ndarray, sums: list[Sums], landmarks: Landmarks | None) -> Description:
        assert self.pipeline
        vectors = self.pipeline.pack(sums) if self._stores_sums else self.pipeline.vectors(sums)
        return Description(vectors, landmarks, is_blank(grey) or not sums[0].counts.any())

    def score(self, queries: np.ndarray, places: np.ndarray) -> np.ndarray:
        return self.pipeline.score(queries, places) if self.pipeline else queries @ places.T

    def matched_region(self, query: np.ndarray, place: np.ndarray) -> tiles.Box | None:
        """Where a query's vector lies in the image with the vectors `place`, if those have tiles."""
        if len(place) != len(tiles.BOXES):
            return None
        return tiles.locate(np.where(place.any(axis=1), self.score(query[None], place)[0], np.nan))

    def stored_bytes(self, vectors: np.ndarray) -> int:
        """What the method itself needs to keep one image's vectors."""
        if self.settings.quantise:
            return len(vectors) * self.settings.quantise
        return self.pipeline.aggregations[0].stored_bytes(vectors) if self.pipeline else vectors.nbytes

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two encoders only if their vectors can be compared."""
        digest = hashlib.sha256(self.model.fingerprint.encode())
        made_by = training_record(self.settings, self.source), self.source.identity, self._stores_sums
        digest.update(json.dumps(made_by, sort_keys=True).encode())
        if (mask := self.source.mask) is not None:
            digest.update(str(mask.shape).encode() + mask.tobytes())
        return digest.hexdigest()[:16]

    def to_bytes(self) -> bytes:
        """Everything needed to make the same encoder on another machine, but for a network's weights."""
        mask = {} if self.source.mask is None else {"mask": cv2.imencode(".png", self.source.mask)[1]}
        settings = self.settings.model_dump(mode="json")
        model = self.model.info | {"loop_weights": self.loop_weights.to_json()}
        info = {"settings": settings, "model": model, "sums": self._stores_sums}
        return Model(self.model.arrays | mask, info | {"network": source_facts(self.source)}).to_bytes()

    def __reduce__(self) -> tuple:
        """The copy loads its network again. It runs a plugin only if this encoder would."""
        trusted = not isinstance(self.source, StoredSource) or self.source.trusted
        return type(self).from_bytes, (self.to_bytes(), trusted)

    @classmethod
    def from_bytes(cls, data: bytes, trusted: bool = False) -> "Encoder":
        """`trusted`: the user chose this encoder, so a plugin that it names may be run."""
        bundle = Model.from_bytes(data)
        arrays = dict(bundle.arrays)
        mask = cv2.imdecode(arrays.pop("mask"), cv2.IMREAD_GRAYSCALE) if "mask" in arrays else None
        try:
            settings = EncoderSettings.model_validate(bundle.info["settings"])
        except ValidationError as error:
            raise VprError("the stored encoder has settings from a newer vpr; upgrade vpr") from error
        facts = bundle.info.get("network")
        needs_network = facts or settings.features == "plugin"
        source = StoredSource(settings, mask, facts or {}, trusted) if needs_network else None
        return cls(settings, Model(arrays, bundle.info["model"]), mask, source, bool(bundle.info.get("sums")))


def _joined(dense: Description, learned: Landmarks) -> Landmarks:
    assert dense.landmarks
    return replace(dense.landmarks, learned=learned, vector=dense.vector.astype(np.float16))


def open_features(settings: EncoderSettings, mask: np.ndarray | None = None) -> FeatureSource:
    source = look_up("features", settings.features)(
        settings, read_mask(settings.mask) if mask is None else mask
    )
    if source.is_global and (settings.tiles or settings.sde):
        raise VprError(f"{settings.features} gives no local features; turn off encoder.tiles and encoder.sde")
    return source


def read_mask(path: str | None) -> np.ndarray | None:
    """255 where the camera sees the world, 0 on the robot's body."""
    if path is None:
        return None
    file = Path(path).expanduser()
    encoded = np.fromfile(file, np.uint8) if file.is_file() else np.empty(0, np.uint8)
    image = cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE) if len(encoded) else None
    if image is None:
        raise VprError(f"the mask {path} is not a readable image; check encoder.mask")
    if not image.any():
        raise VprError(f"the mask {path} hides everything; make it white where the camera sees the world")
    return np.where(image > image.max() / 2, 255, 0).astype(np.uint8)
