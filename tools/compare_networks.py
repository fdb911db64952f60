#!/usr/bin/env python3
"""The tables of docs/learned.md: layers, facets and resolutions, and what fine-tuning adds to NetVLAD.

Searches as `vpr eval` does, but the network sees each image once for each resolution. Takes about 5 GB.
"""

import argparse
import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vpr import Encoder, LocalFeatures, load_settings
from vpr.config.encoder import EncoderSettings
from vpr.encoding.finetuning import GeotaggedImage, finetune
from vpr.encoding.normalise import unit
from vpr.encoding.training import train
from vpr.features.networks.dinov2 import Dinov2
from vpr.matching.alignment import Matcher, combine
from vpr.sources.geotags import parse_at_name
from vpr.sources.images import find_images, read_image

CHOICES = [
    *((308, facet, [layer]) for facet in ("token", "value") for layer in (9, 11, 12)),
    (308, "query", [11]),
    (308, "key", [11]),
    *((side, "value", [11, 12]) for side in (308, 224)),
]
GAP = 200  # Metres left out between the two parts of London.
image_of = cache(read_image)


class Case(NamedTuple):
    database: list[Path]
    queries: list[Path]
    right: np.ndarray  # Queries x database.


class EveryTap(Dinov2):
    """Takes all that is compared at its resolution from one pass, and remembers it."""

    def __init__(self, side: int) -> None:
        super().__init__(settings_of({"side": side}), None)
        self.seen: dict[bytes, LocalFeatures] = {}

    def taps(self) -> list[tuple[int, str]]:
        chosen = (choice for choice in CHOICES if choice[0] == self.settings.side)
        return sorted({(layer, facet) for _, facet, layers in chosen for layer in layers})

    def recall(self, image: np.ndarray, taps: list[tuple[int, str]]) -> LocalFeatures:
        if (key := hashlib.sha256(image.tobytes()).digest()) not in self.seen:
            new = self.extract([image])[0]
            self.seen[key] = LocalFeatures(new.descriptors.astype(np.float16), new.positions, grid=new.grid)
        found = self.seen[key]
        by_tap = found.descriptors.reshape(len(found.positions), len(self.taps()), -1)
        chosen = by_tap[:, [self.taps().index(tap) for tap in taps]].astype(np.float32)
        return LocalFeatures(unit(chosen.reshape(len(chosen), -1)), found.positions, grid=found.grid)


class Recalled(Dinov2):
    shared = staticmethod(cache(EveryTap))

    def extract(self, images: Sequence[np.ndarray], roll: float = 0.0) -> list[LocalFeatures]:
        return [self.shared(self.settings.side).recall(image, self.taps()) for image in images]


def settings_of(changes: dict[str, Any]) -> EncoderSettings:
    return load_settings("learned", overrides={"encoder": changes}).encoder


def positions(paths: list[Path]) -> np.ndarray:
    return np.array([(name.east, name.north, 0) for name in map(parse_at_name, paths)])


def london(data: Path) -> tuple[Case, Case]:
    """West and east of the queries' median."""
    database, queries = (find_images(data / "msls_london" / part, False) for part in ("database", "queries"))
    cut = np.median(positions(queries)[:, 0])

    def part(places_inside: np.ndarray, queries_inside: np.ndarray) -> Case:
        places = [path for path, inside in zip(database, places_inside, strict=True) if inside]
        asked = [path for path, inside in zip(queries, queries_inside, strict=True) if inside]
        return Case(
            places, asked, np.linalg.norm(positions(asked)[:, None] - positions(places), axis=2) <= 25
        )

    of_places, of_queries = positions(database)[:, 0] - cut, positions(queries)[:, 0] - cut
    return part(of_places < 25, of_queries < 0), part(of_places > GAP + 25, of_queries > GAP + 50)


def recalls(encoder: Encoder, case: Case) -> str:
    """Recall@1 and Recall@5, then Recall@1 after re-ranking 100."""
    places, queries = ([encoder.describe(image_of(path)) for path in paths] for paths in case[:2])
    rows, columns = (np.array([each.vector for each in part]) for part in (queries, places))
    similarities = unit(rows - columns.mean(axis=0)) @ unit(columns - columns.mean(axis=0)).T
    hits = []
    for query, row, right in zip(queries, similarities, case.right, strict=True):
        best = np.argsort(-row)[:100]
        matcher = Matcher(query.landmarks.learned)
        scores = np.array(
            [combine(matcher.align(places[i].landmarks.learned).agreement, row[i]) for i in best]
        )
        hits.append((right[best[0]], right[best[:5]].any(), right[best[scores.argmax()]]))
    return " | ".join(f"{100 * share:.1f}" for share in np.mean(hits, axis=0))


def compare_netvlad(west: Case, east: Case) -> None:
    print(f"Trained on {len(west.database) + len(west.queries)} images; tested with", east.right.shape)
    settings = settings_of({"aggregation": "netvlad", "words": 64, "local_dimensions": 64, "side": 308})
    source = Recalled(settings, None)
    paths = west.database + west.queries
    start = train(lambda: map(image_of, paths), settings, source=source)
    geotagged = map(
        GeotaggedImage, map(image_of, paths), positions(paths), (path.parent.name for path in paths)
    )
    for name, model in (("k-means start", start), ("fine-tuned", finetune(start, geotagged, source))):
        for sde in (False, True):
            encoder = Encoder(settings.model_copy(update={"sde": sde}), model, source=source)
            print(f"| {name}{', with SDE' * sde} | {recalls(encoder, east)} |", flush=True)


def compare_choices(data: Path, west: Case) -> None:
    day, night = (find_images(data / "gardens_point" / name, False) for name in ("day_left", "night_right"))
    gardens = Case(day, night, abs(np.arange(len(night))[:, None] - np.arange(len(day))) <= 2)
    photos = find_images(data / "training_photos", False)[::2]
    for side, facet, layers in CHOICES:
        settings = settings_of({"side": side, "network.facet": facet, "network.layers": layers})
        source = Recalled(settings, None)
        encoder = Encoder(
            settings, train(lambda: map(image_of, photos), settings, source=source), source=source
        )
        print(
            f"| {side} | {facet} | {layers} | {recalls(encoder, gardens)} | {recalls(encoder, west)} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["netvlad", "choices"])
    arguments = parser.parse_args()
    west, east = london(arguments.data)
    if arguments.only != "choices":
        compare_netvlad(west, east)
    if arguments.only != "netvlad":
        compare_choices(arguments.data, west)


if __name__ == "__main__":
    main()
