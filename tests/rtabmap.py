"""A model of how RTAB-Map 0.23 turns global descriptors into loop hypotheses, before any geometry.

It follows Signature::compareTo, Rtabmap::adjustLikelihood and BayesFilter, with no rehearsal.
"""

import numpy as np
from scipy.sparse.csgraph import shortest_path

DEFAULTS = {"Rtabmap/VirtualPlaceLikelihoodRatio": 0, "Rtabmap/LoopThr": 0.11, "Mem/STMSize": 10}
_SPREAD = np.array([0.36, 0.30, 0.16, 0.062, 0.0151, 0.00255, 0.000324, 0.0])  # By steps in the graph.


def hypotheses(descriptors, parameters):
    """The (query, match) that it would go on to verify."""
    z_scores, threshold, short_term = (float(parameters.get(key, value)) for key, value in DEFAULTS.items())
    steps = np.eye(len(descriptors), k=1)
    posterior, accepted = np.ones(1), []  # A new place comes first.
    for query in range(int(short_term), len(descriptors)):
        count = query - int(short_term) + 1
        scores = (descriptors[:count] @ descriptors[query] + 1) / 2
        mean, spread = scores.mean(), scores.std(ddof=1) if count > 1 else 0.0
        likelihood = np.array([2.0, *np.ones(count)])
        if spread > 1e-4:
            raised = (scores - mean) / spread if z_scores else (scores - spread) / mean
            likelihood[1:] = np.where(scores > mean + spread, raised, 1)
            likelihood[0] = 1 + (spread / (scores.max() - mean) if z_scores else mean / spread)

        apart = shortest_path(steps[: query + 1, : query + 1], directed=False)[:count, :count]
        moves = _SPREAD[apart.round().clip(max=len(_SPREAD) - 1).astype(int)]
        moves += np.diag((0.9 - moves.sum(axis=0)).clip(0))
        moves *= 0.9 / moves.sum(axis=0)
        new, known = posterior[0], np.append(posterior[1:], 0)
        posterior = likelihood * [0.9 * new + 0.1 * known.sum(), *(moves @ known + 0.1 * new / count)]
        posterior /= posterior.sum()
        if count > 1 and 1 - posterior[0] >= threshold:
            accepted.append((query, int(posterior[1:].argmax())))
            steps[accepted[-1]] = 1e-3  # A loop joins two nodes into one place.
    return accepted
