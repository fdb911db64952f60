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
    from vpr.demo.recording import record_bag
    from vpr.parallel import ahead
    from vpr.report.graph import write_tum
    from vpr.report.output import check_output, staged_output
    from vpr.report.run_files import RUN_FILES

    settings = resolve_settings(preset, config, assignments)
    name = "drive.bag" if ros == 1 else "drive.mcap"
    files = [*RUN_FILES, "truth.tum", name]
    check_output(out, files, config or ())
    drive = Drive(rate, laps=laps, seed=seed)
    with staged_output(out, "demo", files) as (folder, draft):
        write_tum(draft / "truth.tum", drive.stamps.round(6).tolist(), drive.truth)
        frames = track(ahead(drive.__getitem__, range(len(drive))), "Recording the drive", len(drive))
        record_bag(frames, draft / (name if ros == 1 else "drive"), "ros1" if ros == 1 else "mcap")
        next(draft.rglob(name)).rename(draft / name)
    print(f"{'Recorded':9}{folder / name}: {drive.travelled[-1]:.0f} m of rendered streets, from day to dusk")
    replay(folder / name, settings, folder, truth=drive.truth[:, :3, 3])
