"""New maps from the places of others."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from vpr.config.database import DatabaseSettings
from vpr.database.mapfile import drafting, required_encoder, writer_lock
from vpr.database.places import PlaceDatabase
from vpr.errors import VprError

if TYPE_CHECKING:
    from vpr.encoding.encoder import Encoder


@contextmanager
def new_map(target: Path, settings: DatabaseSettings, encoder: "Encoder") -> Iterator[PlaceDatabase]:
    """`target` appears when the last place is saved."""
    with (
        closing(writer_lock(target)),
        drafting(target) as draft,
        PlaceDatabase(settings, encoder, draft) as database,
    ):
        yield database
        database.settle()
        database.flush()


def common_encoder(sources: Sequence[Path]) -> "Encoder":
    encoder = required_encoder(sources[0])
    for index, source in enumerate(sources[1:], 1):
        if required_encoder(source).fingerprint != encoder.fingerprint:
            raise VprError(
                f"{source} and {sources[0]} were made with different models or encoder settings; "
                "make one of them again with the other's"
            )
        if any(source.samefile(earlier) for earlier in sources[:index]):
            raise VprError(f"{source} is given twice; name each map once")
    return encoder


def claim_recordings(merged: PlaceDatabase, other: PlaceDatabase, origin: str) -> dict[str, str]:
    """The name that each of the other map's recordings gets."""
    return {name: _claim(merged, name, origin) for name in other.recordings}


def _claim(database: PlaceDatabase, name: str, origin: str) -> str:
    """Recordings stay apart, even under one name: each has its own clock and odometry frame."""
    taken, choice = database.recordings, name
    for attempt in count(1):
        if choice not in taken:
            break
        choice = f"{origin}/{name}" if attempt == 1 else f"{origin}/{name}-{attempt}"
    return database.begin_recording(choice)
