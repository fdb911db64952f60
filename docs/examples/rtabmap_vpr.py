"""vpr as RTAB-Map's global descriptor:

--Mem/GlobalDescriptorStrategy 1 --Kp/TfIdfLikelihoodUsed false --PyDescriptor/Path /path/to/rtabmap_vpr.py
"""

import numpy as np

import vpr

encoder = vpr.Encoder.from_preset("fast")


def init(dimension):
    """The preset sets the dimension. This compiles the kernels before the first frame."""
    encoder.encode(np.random.default_rng(0).integers(0, 256, (240, 320), np.uint8))


def extract(image):
    """RTAB-Map passes rows x columns x channels, typed as signed bytes, and takes one row of float32."""
    pixels = image.view(np.uint8)
    return encoder.encode(pixels[..., 0] if pixels.shape[2] == 1 else pixels)[None]
