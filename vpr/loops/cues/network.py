"""A second opinion from the `learned` preset's network, asked for only when dense features leave doubt."""

from functools import lru_cache

import cv2
import numpy as np

from vpr.config import load_settings
from vpr.config.network import NetworkSettings
from vpr.database.places import PlaceDatabase
from vpr.encoding.encoder import Encoder
from vpr.features.image import resize, working_size
from vpr.features.landmarks import Landmarks
from vpr.loops.cues import UNRELATED, Evidence
from vpr.loops.proposal import SIMILAR
from vpr.loops.query import Query, Shortlist
from vpr.loops.result import GateReason
from vpr.matching.alignment import Matcher

PICTURE = "picture"  # The attachment's name.
MOST = 4.0  # The ratio that the network can give, either way.
_SIDE, _QUALITY = 336, 70
_CHANCE, _RIVALS, _WEIGHT = 0.13, 2, 6.0


def make_picture(image: np.ndarray) -> bytes:
    """The JPEG that is kept with a place, so that the network can look at it later, if ever."""
    small = resize(image, working_size(image.shape, _SIDE, "area"))
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes()


def second_encoder(network: NetworkSettings, first: Encoder) -> Encoder:
    settings = load_settings("learned").encoder.model_copy(update={"network": network})
    return Encoder(settings, mask=first.source.mask)


class Cascade:
    """`asked` counts the doubtful keyframes, and `passes` the images that the network has run on."""

    def __init__(self, database: PlaceDatabase, encoder: Encoder) -> None:
        self._database, self._encoder = database, encoder
        self.landmarks = lru_cache(maxsize=256)(self._describe)
        self.asked = self.passes = 0

    def weigh(self, query: Query, shortlist: Shortlist, index: int) -> Evidence:
        """Of one candidate, beside the strongest places that show other ground."""
        ratios, agreement, null = np.zeros((shortlist.count, 2)), 0.0, _CHANCE
        others = np.flatnonzero(shortlist.mutual[index] < SIMILAR)[:_RIVALS]
        place, *rivals = (
            self._database.attachment(shortlist.places[i].place.key, PICTURE) for i in (index, *others)
        )
        if place:
            self.asked += 1
            matcher = Matcher(self.landmarks(make_picture(query.frame.image), query.view.roll))
            agreement = matcher.align(self.landmarks(place, 0.0)).agreement
            if agreement > null:
                null = max([null, *(matcher.align(self.landmarks(r, 0.0)).agreement for r in rivals if r)])
            ratios[index, UNRELATED] = np.clip(_WEIGHT * np.log((agreement + 0.01) / null), -MOST, MOST)
        text = "the network's agreement is {:.2f}, and other ground has {:.2f}"
        return Evidence(ratios, lambda _: GateReason("agreement", text, agreement, null))

    def _describe(self, picture: bytes, roll: float) -> Landmarks:
        self.passes += 1
        image = cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_COLOR)
        assert image is not None
        landmarks = self._encoder.describe(image, roll).landmarks
        assert landmarks and landmarks.learned
        return landmarks.learned
