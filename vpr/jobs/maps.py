"""What `vpr map` does. Each job returns the lines that tell of it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vpr.config import Settings
from vpr.database.mapfile import reading, required_encoder
from vpr.database.merging import claim_recordings, common_encoder, new_map
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase
from vpr.database.salvage import DamagedMap
from vpr.encoding.encoder import Encoder
from vpr.errors import VprError
from vpr.graph.graph import PoseGraph
from vpr.jobs.job import DEFAULTS, job
from vpr.jobs.mapping import Outcomes, PhotoFolder
from vpr.loops.detector import LoopDetector
from vpr.loops.joining import Crossing, Joiner
from vpr.progress import Progress, silently
from vpr.report.map_export import FILES, export_map
from vpr.report.output import prepare_output
from vpr.sources.poses import read_poses


class _Map(NamedTuple):
    database: PlaceDatabase
    graph: PoseGraph


@contextmanager
def _opened(path: Path, settings: Settings, read_only: bool = True) -> Iterator[_Map]:
    with (
        PlaceDatabase(settings.database, required_encoder(path), path, read_only=read_only) as database,
        closing(PoseGraph(database, settings.graph)) as graph,
    ):
        yield _Map(database, graph)


def _evictions(database: PlaceDatabase) -> list[str]:
    return [f"{database.evicted} evicted, to stay within database.capacity"] * bool(database.evicted)


@job
def build(
    folders: Sequence[Path],
    target: Path,
    settings: Settings = DEFAULTS,
    *,
    recording: str | None = None,
    progress: Progress = silently,
) -> list[str]:
    sources, outcomes = [PhotoFolder(folder, settings) for folder in folders], Outcomes()
    with LoopDetector(settings, target) as detector:
        database = detector.database
        for source in sources:
            name = recording or source.folder.resolve().name
            for _ in progress(source.add_to(detector, name, outcomes), name, len(source.paths)):
                pass
        database.settle()
    if all(outcome.startswith("skipped") for outcome in outcomes.counts):
        raise VprError(f"no photo could be used: {'; '.join(outcomes.lines())}")
    return [*outcomes.lines(), *_evictions(database), f"{target}: {len(database)} places"]


@job
def merge(
    sources: Sequence[Path],
    target: Path,
    settings: Settings = DEFAULTS,
    *,
    join: bool = True,
    progress: Progress = silently,
) -> list[str]:
    with ExitStack() as stack:
        merged = stack.enter_context(new_map(target, settings.database, common_encoder(sources)))
        graph = stack.enter_context(closing(PoseGraph(merged, settings.graph)))
        maps = [stack.enter_context(_opened(source, settings)) for source in sources]
        names = [
            claim_recordings(merged, each.database, path.stem)
            for each, path in zip(maps, sources, strict=True)
        ]
        keys: list[dict[int, int]] = []
        loops = []
        for number, (each, renamed) in enumerate(zip(maps, names, strict=True)):
            # One search of all earlier maps together, so that many maps cost no more than two.
            joins = join and len(each.graph) and any(len(earlier.graph) for earlier in maps[:number])
            crossings = _crossings(each.database, merged, settings, progress) if joins else []
            keys.append(dict(progress(merged.absorb(each.database, renamed), "Merging", len(each.database))))
            loops += [(keys[-1][key], loop.match.key, *loop.edge) for key, loop in crossings]
        # Only now, so that a loop can pass from a place that had no room to one that had.
        for each, copies, renamed in zip(maps, keys, names, strict=True):
            graph.absorb(each.graph, copies, renamed)
        found = sum(graph.add_loop(*loop) for loop in loops)
        graph.settle()
        graph.forget_evicted()
        lines = [f"{found} loops between the maps"] * bool(len(maps) > 1 and join and len(graph))
        return [*lines, *_frames(merged, graph), *graph.notes, *_evictions(merged)]


def _crossings(
    source: PlaceDatabase, target: PlaceDatabase, settings: Settings, progress: Progress
) -> list[tuple[int, Crossing]]:
    joiner, places = Joiner(source, target, settings), progress(source, "Finding loops", len(source))
    return [(place.key, loop) for place in places if (loop := joiner.crossing(place))]


def _frames(database: PlaceDatabase, graph: PoseGraph) -> list[str]:
    solution, members, names = graph.settle(), defaultdict(list), database.recordings
    pairs = np.unique(np.column_stack([solution.frames, solution.snapshot.nodes["recording"]]), axis=0)
    for frame, recording in pairs.astype(int).tolist():
        members[frame].append(names[recording])
    held = sum(not link.accepted for link in graph.links())
    lines = [
        f"in {'one' if len(each) > 1 else 'its own'} frame: {', '.join(each)}" for each in members.values()
    ]
    return [f"{held} loops are held back"] * bool(held) + lines


@job
def salvage(
    path: Path,
    target: Path,
    settings: Settings = DEFAULTS,
    *,
    use_encoder: bool = False,
    progress: Progress = silently,
) -> list[str]:
    """For a map that has lost its encoder, give encoder settings, or `use_encoder` for the default ones."""
    given = Encoder(settings) if use_encoder or settings.encoder.model_fields_set else None
    with reading(path, lenient=True) as reader:
        remains = DamagedMap(reader, path)
        with new_map(target, settings.database, remains.encoder(given)) as database:
            for _ in progress(remains.copy_to(database), "Salvaging", len(remains.keys)):
                pass
    return [*(f"{count} {outcome}" for outcome, count in remains.counts.items()), *_evictions(database)]


@job
def export(
    path: Path, settings: Settings = DEFAULTS, out: Path | None = None, *, progress: Progress = silently
) -> list[str]:
    with _opened(path, settings) as (database, graph):
        folder = prepare_output(out, "export", FILES, [path])
        places = export_map(database, graph, folder, settings.graph.convention)
        count = sum(1 for _ in progress(places, "Exporting", len(database)))
        written = ", ".join(name for name in FILES if (folder / name).exists())
        return [*_frames(database, graph), f"{count} places in {folder}: {written}"]


@job
def set_poses(
    path: Path, file: Path, settings: Settings = DEFAULTS, *, recording: str | None = None
) -> list[str]:
    """By stamp, or by name if the table has names."""
    table = read_poses(file)
    if table.stamps is None and table.names is None:
        raise VprError(f"{file} has neither stamps nor names; give poses in TUM form, or a table with either")
    by_name = dict(zip(table.names or (), table.poses, strict=False))

    def pose_of(place: Place) -> np.ndarray | None:
        return by_name.get(place.name, None if place.stamp is None else table.at(place.stamp))

    with _opened(path, settings, read_only=False) as (database, graph):
        names = database.recordings
        if recording not in names and (recording or len(names) != 1):
            raise VprError(f"give --recording, as one of {', '.join(names[:20])}")
        places = list(database.newest(recording or names[0]))
        poses = {place: pose for place in places if (pose := pose_of(place)) is not None}
        if not poses:
            raise VprError(
                f"{file} has no pose for any of the {len(places)} places; check its stamps or names"
            )
        graph.set_poses(poses)
        return [
            f"{len(poses)} of {len(places)} places have their poses from {file}",
            *_frames(database, graph),
        ]
