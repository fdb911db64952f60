"""vpr as RTAB-Map's global descriptor; see ../recipes.md. Start RTAB-Map with:

    --Mem/GlobalDescriptorStrategy 1 --PyDescriptor/Path /path/to/rtabmap_vpr.py
    --Kp/TfIdfLikelihoodUsed false --Rtabmap/VirtualPlaceLikelihoodRatio 1
    --Rtabmap/LoopThr 0.3 --Mem/RehearsalSimilarity 1

Its defaults suit visual words, by which most places score zero. Here every place scores about a half, so by
the default ratio a new place always wins, by the default threshold nearly every frame is a loop, and the
default rehearsal merges most neighbouring frames.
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
