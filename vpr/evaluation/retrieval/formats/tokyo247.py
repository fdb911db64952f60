"""The rules of Tokyo 24/7, whichever file holds its split."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from vpr.evaluation.retrieval.formats.layout import lines
from vpr.evaluation.retrieval.split import Split, SplitRequest

VIEWS = 12  # Of each panorama, consecutive in the database.
_LIGHT = {"day": "D", "sunset": "S", "night": "N", "sunset and night": "SN"}


def is_tokyo247(split: Split, request: SplitRequest) -> bool:
    name = "".join(filter(str.isalnum, request.path.stem.lower()))
    return "tokyo247" in name or (len(split.database), len(split.queries)) == (75_984, 315)


def with_tokyo247_rules(split: Split, request: SplitRequest) -> Split:
    light = [_light(photo.path) for photo in split.queries]
    subsets = list(split.subsets)
    for name, letters in _LIGHT.items():
        if chosen := [query for query, letter in enumerate(light) if letter in set(letters)]:
            subsets.append(replace(subsets[0], name=name, queries=chosen))
    split = replace(split, protocol="tokyo247", subsets=subsets)
    if not request.settings.suppress_panoramas:
        return replace(split, rule=f"{split.rule}, without panorama suppression")
    return replace(split, rule=f"{split.rule}, one view a panorama", overfetch=VIEWS, keep=_best_views)


def _best_views(query: int, matches: np.ndarray) -> np.ndarray:
    return np.sort(np.unique(matches // VIEWS, return_index=True)[1])


def _light(image: Path) -> str | None:
    """Each query comes with a one-line CSV file, whose sixth field is D, S or N."""
    path = image.with_suffix(".csv")
    fields = "".join(lines(path)[:1]).split(",") if path.is_file() else []
    return fields[5].strip().upper() if len(fields) > 5 else None
