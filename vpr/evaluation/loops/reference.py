"""What a run's loops are judged against."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Reference:
    """One of `truth`, `poses` and `gps`, and its tolerances. They are the options of `vpr eval-loops`."""

    truth: Path | str | None = None  # A square matrix of revisits.
    poses: Path | str | None = None
    gps: bool = False
    slack: int = 8  # Frames.
    recent: int = 30  # Frames.
    radius: float | None = None  # Metres.
    heading: float = 45.0  # Degrees.
    ignore: float | None = None  # Metres.

    @property
    def files(self) -> list[Path]:
        return [Path(file) for file in (self.truth, self.poses) if file]

    @property
    def is_given(self) -> bool:
        return bool(self.files or self.gps)
