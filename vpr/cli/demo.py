"""`vpr demo`."""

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
    from vpr.cli.replay import replay
    from vpr.cli.terminal import track
    from vpr.demo.drive import Drive
    from vpr.jobs.demo import record_drive

    settings, drive = resolve_settings(preset, config, assignments), Drive(rate, laps=laps, seed=seed)
    bag = record_drive(drive, out, ros=ros, protect=config or (), progress=track)
    print(f"{'Recorded':9}{bag}: {drive.travelled[-1]:.0f} m of rendered streets, from day to dusk")
    replay(bag, settings, bag.parent, truth=drive.truth[:, :3, 3])
