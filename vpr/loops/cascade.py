"""A second opinion from the `learned` preset's network, asked for only when dense features leave doubt."""

from functools import lru_cache
from itertools import compress

import cv2
import numpy as np

from vpr.config import load_settings
from vpr.config.network import NetworkSettings
from vpr.database.places import PlaceDatabase
from vpr.encoding.encoder import Encoder
from vpr.features.image import resize, working_size
from vpr.features.landmarks import Landmarks
from vpr.loops.rivals import MOST_FROM_ONE_FRAME, Judgement
from vpr.loops.search import Match
from vpr.loops.sequence import score
from vpr.matching.alignment import Matcher

PICTURE = "picture"  # The attachment's name.
_PRESET = "learned"
_SIDE, _QUALITY = 336, 70
_WORTH_ASKING = 0.15  # Evidence below which a frame clearly shows nothing.


def make_picture(image: np.ndarray) -> bytes:
    """The JPEG that is kept with a place, so that the network can look at it later, if ever."""
    small = resize(image, working_size(image.shape, _SIDE, "area"))
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes()


def second_encoder(network: NetworkSettings, first: Encoder) -> Encoder:
    settings = load_settings(_PRESET).encoder.model_copy(update={"network": network})
    return Encoder(settings, mask=first.source.mask)


class Cascade:
    """`asked` counts the doubtful keyframes, and `passes` the images that the network has run on."""

    def __init__(self, database: PlaceDatabase, encoder: Encoder, threshold: float) -> None:
        self._database, self._encoder, self._threshold = database, encoder, threshold
        self.landmarks = lru_cache(maxsize=256)(self._describe)
        self.asked = self.passes = 0

    def review(
        self,
        image: np.ndarray,
        roll: float,
        matches: list[Match],
        trailing: Match | None,
        judgement: Judgement,
        carried: np.ndarray,
        enough: float,
    ) -> None:
        """If the most promising match is in doubt, add the network's evidence to its own, for or against.

        `enough` is the evidence that a loop needs from its own frame.
        """
        evidence = judgement.evidence
        prospects = carried + evidence
        if score(prospects[evidence > enough].max(initial=0)) > self._threshold:
            return
        best = int(prospects.argmax())
        if prospects[best] < _WORTH_ASKING or (place := self._picture(matches[best])) is None:
            return
        self.asked += 1
        matcher = Matcher(self.landmarks(make_picture(image), roll))
        agreement = matcher.align(self.landmarks(place, 0.0)).agreement
        # Where everything looks alike to dense features, it does to the network too.
        bar = float(judgement.bars[best])
        if agreement > bar:  # As with dense features, it must beat the look-alikes too.
            strongest = max(
                compress(matches, judgement.distinct[best]), key=lambda m: m.agreement, default=None
            )
            rivals = strongest, trailing if judgement.trailing[best] else None
            for other in filter(None, map(self._picture, filter(None, rivals))):
                bar = max(bar, matcher.align(self.landmarks(other, 0.0)).agreement)
        evidence[best] = min(evidence[best] + np.log(max(agreement, 0.01) / bar), MOST_FROM_ONE_FRAME)

    def _picture(self, match: Match) -> bytes | None:
        return self._database.attachment(match.remembered.place.key, PICTURE)

    def _describe(self, picture: bytes, roll: float) -> Landmarks:
        self.passes += 1
        image = cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_COLOR)
        assert image is not None
        landmarks = self._encoder.describe(image, roll).landmarks
        assert landmarks
        return landmarks
