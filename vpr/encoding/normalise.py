"""From sums of descriptors to normalised vectors."""

import numpy as np

from vpr.features.jit import kernel
from vpr.features.simd import load, splat, store, total

_TINY = np.float32(1e-12)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale along the last axis to length 1. Zero stays zero."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    return vectors * (1 / np.maximum(lengths, _TINY))


def signed_power(values: np.ndarray, power: float) -> np.ndarray:
    return np.copysign(np.abs(values) ** np.float32(power), values)


@kernel
def residual_blocks(
    sums: np.ndarray,
    counts: np.ndarray,
    origins: np.ndarray,
    members: np.ndarray,
    intra: bool,
    out: np.ndarray,
) -> np.ndarray:
    """Start each row of `out` with a tile's blocks: its regions' sums, less their counts times the origins.

    `intra` scales each block to length 1. Returns the squared length of each tile's blocks together.
    """
    blocks, width = origins.shape
    whole = width - width % 8
    energies = np.zeros(len(members), np.float32)
    count, factors = np.empty((2, blocks), np.float32)
    for tile in range(len(members)):
        row, count[:], number = out[tile], 0, 0
        for region in range(members.shape[1]):  # numpy's functions would take numba a second to compile.
            if not members[tile, region]:
                continue
            added = sums[region].ravel()
            for i in range(len(added)):
                row[i] = row[i] + np.float32(added[i]) if number else np.float32(added[i])
            for block in range(blocks):
                count[block] += counts[region, block]
            number += 1
        for block in range(blocks):
            at, squares, rest = block * width, splat(np.float32(0), 8), np.float32(0)
            for j in range(at, at + whole, 8):
                value = load(row, j, 8) - load(origins, j, 8) * count[block]
                store(row, j, value)
                squares = squares + value * value
            for j in range(whole, width):
                row[at + j] -= origins[block, j] * count[block]
                rest += row[at + j] * row[at + j]
            factors[block] = total(squares) + rest
            energies[tile] += np.float32(factors[block] > 0) if intra else factors[block]
        if not intra:
            continue
        for block in range(blocks):
            factors[block] = np.float32(1) / max(np.sqrt(factors[block]), _TINY)
        for block in range(blocks):
            at = block * width
            for j in range(at, at + whole, 8):
                store(row, j, load(row, j, 8) * factors[block])
            for j in range(at + whole, at + width):
                row[j] *= factors[block]
    return energies


@kernel
def power_and_l2(vectors: np.ndarray, power: float) -> None:
    """In place."""
    for tile in range(len(vectors)):
        row = vectors[tile]
        if power == 0.5:
            for i in range(len(row)):
                row[i] = np.copysign(np.sqrt(abs(row[i])), row[i])
        elif power != 1:
            for i in range(len(row)):
                row[i] = np.sign(row[i]) * abs(row[i]) ** np.float32(power)
        whole, squares = len(row) - len(row) % 32, splat(np.float32(0), 32)
        for i in range(0, whole, 32):
            squares = squares + load(row, i, 32) * load(row, i, 32)
        rest = np.float32(0)
        for i in range(whole, len(row)):
            rest += row[i] * row[i]
        factor = np.float32(1) / max(np.sqrt(total(squares) + rest), _TINY)
        for i in range(len(row)):
            row[i] *= factor
