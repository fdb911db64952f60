"""The rendered drive, recorded as a bag."""

from collections.abc import Sequence
from pathlib import Path

from vpr.demo.drive import Drive
from vpr.demo.recording import record_bag
from vpr.jobs.job import job
from vpr.parallel import ahead
from vpr.progress import Progress, silently
from vpr.report.output import check_output, staged_output
from vpr.report.run_files import RUN_FILES
from vpr.report.trajectory import write_tum


@job
def record_drive(
    drive: Drive,
    out: Path | None = None,
    *,
    ros: int = 2,
    protect: Sequence[Path] = (),
    progress: Progress = silently,
) -> Path:
    """Return the bag, which lies in the results folder beside truth.tum."""
    name = "drive.bag" if ros == 1 else "drive.mcap"
    files = [*RUN_FILES, "truth.tum", name]
    check_output(out, files, protect)
    with staged_output(out, "demo", files) as (folder, draft):
        write_tum(draft / "truth.tum", drive.stamps.round(6).tolist(), drive.truth)
        frames = progress(ahead(drive.__getitem__, range(len(drive))), "Recording the drive", len(drive))
        record_bag(frames, draft / (name if ros == 1 else "drive"), "ros1" if ros == 1 else "mcap")
        next(draft.rglob(name)).rename(draft / name)
    return folder / name
