"""`vpr map`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from vpr.cli.options import Assignments, Config, MapFile, Out, Preset, Scheduler, resolve_settings
from vpr.cli.terminal import printable, track
from vpr.errors import VprError

app = typer.Typer(
    help="Inspect, build, merge, mend and export maps.", no_args_is_help=True, rich_markup_mode=None
)

Target = Annotated[Path, typer.Option("--map", "--out", metavar="FILE", help="The map to write.")]


def _evictions(count: int) -> list[str]:
    return [f"{count} evicted, to stay within database.capacity"] * bool(count)


@app.command()
def info(path: MapFile, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Say what a map holds."""
    from vpr.database.summary import summarise

    summary = summarise(path)
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    size = f"{summary['bytes'] / 1e6:.1f} MB"
    print(f"{printable(path)}: {summary['places']} places, {size}, format {summary['format']}")
    encoder = "model {model}, encoder {fingerprint}, {tiles} x {dimension} numbers a place"
    print(printable(encoder.format_map(summary)))
    for recording in summary["recordings"]:
        first, last = recording["first_stamp"], recording["last_stamp"]
        print(
            f"  {printable(recording['name'])}: {recording['places']} places, "
            f"{recording['with_gps']} with GPS, {recording['with_pose']} with a pose"
            + ("" if first is None else f", over {last - first:.1f} s")
        )


@app.command()
def build(
    folders: Annotated[list[Path], typer.Argument(metavar="FOLDER...", help="Folders of photos.")],
    target: Target,
    geotags: Annotated[
        Path | None, typer.Option("--geotags", metavar="CSV", help="Positions by image name; they beat EXIF.")
    ] = None,
    recording: Annotated[
        str | None, typer.Option("--recording", metavar="NAME", help="By default each folder's name.")
    ] = None,
    scheduler: Scheduler = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Make a map from geotagged photos, or add to one.

    Positions come from EXIF, from @east@north@ names or from a table. Run it again to resume.
    """
    from vpr.loops.detector import LoopDetector
    from vpr.mapping import PhotoFolder, Tally

    flags = {"source.geotags": geotags, "evaluation.scheduler": scheduler}
    settings = resolve_settings(preset, config, assignments, flags)
    sources, tally = [PhotoFolder(folder, settings) for folder in folders], Tally()
    with LoopDetector(settings, target) as detector:
        database = detector.database
        for source in sources:
            name = recording or source.folder.resolve().name
            for _ in track(source.add_to(detector, name, tally), printable(name), len(source.paths)):
                pass
        database.settle()
    if all(outcome.startswith("skipped") for outcome in tally.counts):
        raise VprError(printable(f"no photo could be used: {'; '.join(tally.lines())}"))
    for line in (*tally.lines(), *_evictions(database.evicted), f"{target}: {len(database)} places"):
        print(printable(line))


@app.command()
def merge(
    sources: Annotated[list[Path], typer.Argument(metavar="MAP...", help="Maps of one encoder.")],
    target: Target,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Join maps into a new one, keeping their recordings apart.

    With --set database.capacity=N the result is thinned to N places.
    """
    from vpr.database.merging import common_encoder, merge_maps, new_map
    from vpr.database.summary import summarise

    settings = resolve_settings(None, config, assignments).database
    total = sum(summarise(source)["places"] for source in sources)
    with new_map(target, settings, common_encoder(sources)) as merged:
        for _ in track(merge_maps(sources, merged), "Merging", total):
            pass
    for line in _evictions(merged.evicted):
        print(line)
    info(target)


@app.command()
def verify(path: MapFile) -> None:
    """Read the whole of a map, and fail if any of it is damaged."""
    from vpr.database import salvage

    places, checked = salvage.verify(path)
    verdict = "all sound" if checked else "in a sound structure; format 1 has no checksums to compare"
    print(printable(f"{path}: {places} places, {verdict}"))


@app.command()
def salvage(
    path: MapFile,
    target: Target,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Copy the sound places of a damaged map into a new one.

    Encoder settings are needed only if the map has lost its own.
    """
    import vpr
    from vpr.database.mapfile import reading
    from vpr.database.merging import new_map
    from vpr.database.salvage import Remains

    settings = resolve_settings(preset, config, assignments)
    given = vpr.Encoder(settings) if preset or settings.encoder.model_fields_set else None
    with reading(path, lenient=True) as reader:
        remains = Remains(reader, path)
        with new_map(target, settings.database, remains.encoder(given)) as database:
            for _ in track(remains.copy_to(database), "Salvaging", len(remains.keys)):
                pass
    counts = [f"{count} {outcome}" for outcome, count in remains.counts.items()]
    print(*counts, *_evictions(database.evicted), sep="\n")
    info(target)


@app.command()
def export(path: MapFile, out: Out = None) -> None:
    """Write the places as CSV and GeoJSON, and their vectors as .npy."""
    from vpr.config.database import DatabaseSettings
    from vpr.database.mapfile import required_encoder
    from vpr.database.places import PlaceDatabase
    from vpr.report.map_export import FILES, export_map
    from vpr.report.output import prepare_output

    with PlaceDatabase(DatabaseSettings(), required_encoder(path), path, read_only=True) as database:
        folder = prepare_output(out, "export", FILES, [path])
        count = sum(1 for _ in track(export_map(database, folder), "Exporting", len(database)))
    print(printable(f"{count} places in {folder}: {', '.join(FILES)}"))
