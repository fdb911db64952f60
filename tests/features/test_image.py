import platform

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vpr.features.image import resize

SIDES = st.integers(1, 90)


@given(SIDES, SIDES, SIDES, SIDES, st.sampled_from([(), (3,), (4,)]))
def test_resizing_gives_the_pixels_of_opencv_on_x86(height, width, taller, wider, channels):
    image = np.random.default_rng(height).integers(0, 256, (height, width, *channels), np.uint8)
    size = width // 2 + wider, height // 2 + taller
    differences = resize(image, size).astype(int) - cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
    assert np.abs(differences).max() <= (platform.machine() != "x86_64")
