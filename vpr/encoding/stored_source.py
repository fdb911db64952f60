"""A stored encoder's network, which is loaded only once an image needs it."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.encoding.tables import look_up
from vpr.errors import VprError
from vpr.features.local import FeatureSource, LocalFeatures

_FACTS = ("dimension", "is_global", "has_keypoints", "preferred_side", "kind", "identity")


def source_facts(source: FeatureSource) -> dict[str, Any] | None:
    """What stands in for a network, which is not stored; None for a source without one."""
    return {name: getattr(source, name) for name in _FACTS} if source.identity else None


class StoredSource(FeatureSource):
    """A map can be inspected and merged without its network. Only a `trusted` one runs a plugin."""

    preferred_side: int | None = None
    kind: dict[str, Any] = {}  # noqa: RUF012
    identity = ""

    def __init__(
        self, settings: EncoderSettings, mask: np.ndarray | None, facts: dict[str, Any], trusted: bool
    ) -> None:
        super().__init__(settings, mask)
        if any(name not in facts for name in _FACTS):
            raise VprError("the stored encoder does not describe its network; make the map again")
        self.__dict__.update({name: facts[name] for name in _FACTS})
        self.trusted, self._lock = trusted, threading.Lock()
        self._source: FeatureSource | None = None

    def working_image(self, image: np.ndarray) -> np.ndarray:
        return self._loaded().working_image(image)

    def extract(self, images: Sequence[np.ndarray], roll: float = 0.0) -> list[LocalFeatures]:
        return self._loaded().extract(images, roll)

    def _loaded(self) -> FeatureSource:
        with self._lock:
            if self._source is None:
                self._source = self._load()
                self.batch = self._source.batch
            return self._source

    def _load(self) -> FeatureSource:
        settings, name = self.settings, self.settings.network.name
        if settings.features == "plugin" and not self.trusted:
            raise VprError(
                f"this map was made with the plugin {name!r}, which is run only when you choose it; "
                "give the --config or --set options that the map was made with"
            )
        if not self.trusted:  # The map may come from another machine.
            local = settings.network.model_copy(update={"device": "auto", "precision": "auto"})
            settings = settings.model_copy(update={"network": local})
        source: FeatureSource = look_up("features", settings.features)(settings, self.mask)
        if source.identity != self.identity:
            raise VprError(
                f"the network {name or settings.features} has changed since this map or encoder was made; "
                "restore it, or make the map again"
            )
        return source
