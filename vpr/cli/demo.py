"""`vpr demo`."""

from pathlib import Path
from typing import Annotated

import typer

from vpr.cli.options import Assignments, Config, Out, Preset, resolve_settings


def demo(
    out: Out = None,
    rate: Annotated[
        float, typer.Option(min=0.1, max=120, metavar="HZ", help="The camera's frame rate.")
    ] = 4.0,
    laps: Annotated[float, typer.Option(min=0.1, max=100, help="Laps of the 206 m circuit.")] = 1.5,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the town and the noise.")] = 0,
    ros: Annotated[int, typer.Option(min=1, max=2, help="Record drive.bag (1) or drive.mcap (2).")] = 2,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Render a drive through a small town, record it as a bag and find its loops. Needs no data."""
    from tempfile import TemporaryDirectory

    from vpr.cli.progress import track
    from vpr.cli.replay import replay
    from vpr.demo.drive import Drive
    from vpr.demo.recording import record_bag
    from vpr.report.graph import write_tum
    from vpr.report.output import prepare_output
    from vpr.report.run_files import RUN_FILES

    settings = resolve_settings(preset, config, assignments)
    name = "drive.bag" if ros == 1 else "drive.mcap"
    folder = prepare_output(out, "demo", [*RUN_FILES, "truth.tum", name], [config])
    drive = Drive(rate, laps=laps, seed=seed)
    write_tum(folder / "truth.tum", drive.stamps.round(6).tolist(), drive.truth)
    with TemporaryDirectory(dir=folder) as scratch:
        frames = track(drive, "Recording the drive", len(drive))
        record_bag(
            frames, Path(scratch, "drive.bag" if ros == 1 else "drive"), "ros1" if ros == 1 else "mcap"
        )
        next(Path(scratch).rglob(name)).rename(folder / name)
    print(f"{'Recorded':9}{folder / name}: {drive.travelled[-1]:.0f} m of rendered streets, from day to dusk")
    replay(folder / name, settings, folder, truth=drive.truth[:, :3, 3])
