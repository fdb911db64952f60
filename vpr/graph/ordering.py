"""The shape of a graph: its connected parts, and an order of elimination that keeps it sparse."""

import math
from typing import NamedTuple

import numpy as np

from vpr.features.jit import kernel


class Pattern(NamedTuple):
    """Variables go by their rank in the order. Each has the later ones that it is tied to when it goes."""

    ranks: np.ndarray
    starts: np.ndarray
    later: np.ndarray  # Rising within each variable.


def components(count: int, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each item, the lowest that the N x 2 `pairs` connect it to; and which pairs were needed."""
    roots, needed = np.arange(count), np.zeros(len(pairs), bool)
    if len(pairs):  # A map without poses loads no kernel.
        _connect(roots, np.ascontiguousarray(pairs, np.int64), needed)
    return roots, needed


@kernel
def _connect(roots: np.ndarray, pairs: np.ndarray, needed: np.ndarray) -> None:
    for index in range(len(pairs)):
        first, second = pairs[index, 0], pairs[index, 1]
        while roots[first] != roots[second]:
            if roots[first] < roots[second]:
                first, second = second, first
            above = roots[first]
            needed[index] |= above == first
            roots[first] = roots[second]
            first = above
    for item in range(len(roots)):
        roots[item] = roots[roots[item]]


def elimination_pattern(count: int, pairs: np.ndarray, budget: float = math.inf) -> Pattern | None:
    """By minimum degree; None if it would take over `budget` products of blocks. -1 is the ground."""
    pairs = pairs[(pairs[:, 0] >= 0) & (pairs[:, 1] >= 0) & (pairs[:, 0] != pairs[:, 1])]
    ties = np.sort(np.concatenate([pairs @ [count, 1], pairs @ [1, count]]))
    owners, pool = np.divmod(ties[np.diff(ties, prepend=-1) > 0], max(count, 1))
    degrees = np.bincount(owners, minlength=count)
    # The earth is tied to every fix. Such hubs go last, and keeping their lists would take quadratic time.
    hubs = degrees > 32 + 4 * math.isqrt(count)
    order, starts, waiting = np.empty(count, np.int64), np.cumsum(degrees) - degrees, np.flatnonzero(~hubs)
    sizes, seen, used, done = degrees.copy(), np.full(count, -1), len(pool), 0
    while len(waiting):
        fewest = np.partition(degrees[waiting], len(waiting) // 8)[: len(waiting) // 8 + 1].max()
        chosen = waiting[degrees[waiting] <= max(fewest, 2)]
        chosen = chosen[np.argsort(degrees[chosen], kind="stable")]
        if len(pool) < (needed := used + 4 * (fewest + 2) * (len(chosen) + degrees[waiting].max())):
            pool = np.resize(pool, 2 * needed)
        begun = done
        used, done = _eliminate(chosen, pool, starts, sizes, degrees, hubs, seen, order, used, done)
        if (budget := budget - np.square(degrees[order[begun:done]]).sum() / 2) < 0:
            return None
        waiting = waiting[sizes[waiting] >= 0]
    order[done:] = last = np.flatnonzero(hubs)
    starts[last], degrees[last] = used + 1 + np.arange(len(last)), np.arange(len(last))[::-1]
    pool, ranks = np.concatenate([pool[:used], last]), np.argsort(order)
    lengths = degrees[order]
    edges = np.concatenate([[0], np.cumsum(lengths)])
    later = ranks[pool[np.repeat(starts[order] - edges[:-1], lengths) + np.arange(edges[-1])]]
    offsets = np.repeat(np.arange(count) * count, lengths)
    return Pattern(ranks, edges, np.sort(later + offsets) - offsets)


@kernel
def _eliminate(
    chosen: np.ndarray,
    pool: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    degrees: np.ndarray,
    hubs: np.ndarray,
    seen: np.ndarray,
    order: np.ndarray,
    used: int,
    done: int,
) -> tuple[int, int]:
    """Take out chosen variables that are not neighbours, tying up the neighbours of each, until room ends.

    A variable's neighbours lie in `pool` from its start, with room for its size: -1 once it is gone.
    """
    begun = done
    for variable in chosen:
        if seen[variable] >= begun:
            continue
        first, last = starts[variable], starts[variable] + degrees[variable]
        needed = 0
        for at in range(first, last):
            needed += 0 if hubs[pool[at]] else 2 * (degrees[pool[at]] + last - first)
            seen[pool[at]] = done
        if used + needed > len(pool):
            for at in range(first, last):
                seen[pool[at]] = done - 1
            break
        seen[variable] = done
        for at in range(first, last):
            neighbour = pool[at]
            if hubs[neighbour]:
                continue
            old, most = starts[neighbour], degrees[neighbour] + last - first - 2
            if most > sizes[neighbour]:
                starts[neighbour], sizes[neighbour] = used, 2 * most
                used += 2 * most
            end = starts[neighbour]
            for other in range(old, old + degrees[neighbour]):
                if seen[pool[other]] != done:
                    pool[end] = pool[other]
                    end += 1
            for other in range(first, last):
                if other != at:
                    pool[end] = pool[other]
                    end += 1
            degrees[neighbour] = end - starts[neighbour]
        order[done], sizes[variable] = variable, -1
        done += 1
    return used, done
