"""The encoders beside ORB and VLFeat, and their kernel beside the CPU's peak rate."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from benchmarks.harness import Row, frames, in_orbs, mean_milliseconds, one_orb

import vpr
from tests import vlfeat
from vpr.features import products
from vpr.features.jit import kernel
from vpr.features.simd import LANES, dot4, load, total


@kernel
def _only_products(registers: np.ndarray, rounds: int) -> int:
    """Eight independent chains that never touch memory: all that the multipliers can do."""
    small, signed = load(registers, 0, LANES), load(registers, LANES, LANES)
    a, b, c, d = small, small + 1, small + 2, small + 3
    e, f, g, h = small + 4, small + 5, small + 6, small + 7
    for _ in range(rounds):
        a, b, c, d = dot4(a, a, signed), dot4(b, b, signed), dot4(c, c, signed), dot4(d, d, signed)
        e, f, g, h = dot4(e, e, signed), dot4(f, f, signed), dot4(g, g, signed), dot4(h, h, signed)
    return total(a + b + c + d + e + f + g + h)


def _arithmetic(encoder: vpr.Encoder, name: str, image: np.ndarray, cost: float) -> Iterator[Row]:
    registers, rounds = np.ones(2 * LANES, np.int32), 1_000_000
    peak = rounds * 32 * LANES / mean_milliseconds(lambda n: _only_products(registers, n), [rounds]) / 1e6
    words, dimensions = encoder.model.arrays["centres"].shape
    random = np.random.default_rng(0)
    rows = random.integers(0, 128, (320, dimensions), np.int8).view(np.int32)
    columns = products.pack_columns(random.integers(-63, 64, (words, dimensions)), np.zeros(words))
    best = np.empty(len(rows), np.int32)
    assigning = mean_milliseconds(lambda _: products.find_best(rows, columns, best, None), range(200))
    rate = len(rows) * words * dimensions / assigning / 1e6
    yield Row(f"{name}: the assignment kernel", rate, "GMAC/s", f"{rate / peak:.0%} of the peak, {peak:.0f}")
    scales = encoder.source.grid.scales(encoder.source.working_image(image))
    share = sum(clear.size for _, clear in scales) * assigning / len(rows) / cost
    yield Row(f"{name}: its share of the encoding time", 100 * share, "%")


def measure(data: Path, quick: bool) -> Iterator[Row]:
    folders = [data / "gardens_point" / name for name in ("day_left", "day_right", "night_right")]
    images = [image for folder in folders for image in frames(folder, step=10)]
    orb = one_orb(images)
    yield Row("one ORB, 640x480", orb, "ms", f"{LANES * 32}-bit vectors")
    fast, published = vpr.Encoder.from_preset("fast"), vpr.Encoder.from_preset("densevlad")
    cost = mean_milliseconds(fast.encode, images)
    yield in_orbs("fast, 640x480", cost, orb)
    yield from _arithmetic(fast, "fast", images[0], cost)

    few, centres = images[:: 30 if quick else 10], published.model.arrays["centres"]
    peer = mean_milliseconds(lambda image: vlfeat.densevlad(image, centres), few, rounds=2)
    cost = mean_milliseconds(published.encode, few)
    cosine = min(published.encode(image) @ vlfeat.densevlad(image, centres) for image in few)
    yield Row("VLFeat with BLAS, 640x480", peer, "ms")
    yield Row("densevlad, 640x480", cost, "ms", f"{peer / cost:.1f}x VLFeat, cosine >= {cosine:.4f}")
    yield from _arithmetic(published, "densevlad", images[0], cost)
