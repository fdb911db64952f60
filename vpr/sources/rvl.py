"""RVL, the run-length code for depth that compressed_depth_image_transport offers beside PNG."""

import numpy as np

from vpr.errors import VprError
from vpr.features.jit import kernel
from vpr.sources.images import check_size


def decode_rvl(data: np.ndarray) -> np.ndarray:
    """`data` is bytes: the width, the height, then 32-bit words of nibbles."""
    words = np.frombuffer(data[: len(data) // 4 * 4].tobytes(), "<u4")
    width, height = int(words[0]), int(words[1])
    check_size(width, height, "the depth image")
    depth = np.zeros(width * height, np.uint16)
    if not _unpack(words[2:], depth):
        raise VprError("the depth image is damaged or cut short")
    return depth.reshape(height, width)


@kernel
def _unpack(words: np.ndarray, depth: np.ndarray) -> bool:
    """Numbers come 3 bits a nibble: a count of zeros, a count of values, their differences, and again."""
    filled = previous = number = shift = 0
    remaining = -1  # -1: a count of zeros comes next; 0: a count of values.
    for index in range(8 * len(words)):
        nibble = (int(words[index // 8]) >> (28 - 4 * (index % 8))) & 15
        number |= (nibble & 7) << shift
        shift += 3
        if shift > 33:
            return False
        if nibble & 8:
            continue
        if remaining < 0:
            filled += number
            remaining = 0
        elif remaining == 0:
            remaining = number if number else -1
        else:
            previous += (number >> 1) ^ -(number & 1)
            depth[filled] = previous
            filled += 1
            remaining = remaining - 1 if remaining > 1 else -1
        if filled >= len(depth):
            break
        number = shift = 0
    return filled == len(depth)
