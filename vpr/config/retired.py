"""Settings files that 0.1.0 wrote, such as a model's config.yaml, list every setting that it had."""

import re
from collections.abc import Iterable
from typing import Any

RETIRED = frozenset(
    f"loops.{name}"
    for name in (
        "candidates",
        "search_every",
        "chance_agreement",
        "pace",
        "adaptation",
        "memory",
        "judge_rivals",
    )
)
_UNCHOSEN = {  # Its defaults, where ours differ.
    "loops.max_roll": "45.0",
    "loops.recent_progress": "12.0",
    "database.compress_above": "20000",
    "metric.min_inliers": "40",
    "metric.max_position_sigma": "0.1",
    "metric.max_rotation_sigma": "1.0",
}
# Its default capacity would evict places, so that is known by its layout even in a file that was cut down:
# a config.yaml, in which the capacity came first, or the listing of `vpr settings`.
_UNCHOSEN_CAPACITY = re.compile(
    rb"(negative_radius: \S+\s+database:\s+)capacity: 20000\s+(?=compress_above:)"
    rb"|database\.capacity: 20000  # Places kept; from then on.*"
)


def without_unchosen_capacity(text: bytes) -> bytes:
    return _UNCHOSEN_CAPACITY.sub(rb"\1", text)


def upgraded(entries: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """A file's settings without the retired ones, nor the old defaults if it lists them all."""
    entries = list(entries)
    unchosen = _UNCHOSEN.items() if {key for key, _ in entries} >= RETIRED else ()
    return [
        entry for entry in entries if entry[0] not in RETIRED and (entry[0], str(entry[1])) not in unchosen
    ]
