"""Several maps into one."""

import tempfile
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from vpr.config.database import DatabaseSettings
from vpr.database.mapfile import holds_data, required_encoder
from vpr.database.place import Place
from vpr.database.places import PlaceDatabase, Rename
from vpr.errors import VprError


def merge_maps(
    sources: Sequence[Path], target: Path, settings: DatabaseSettings, rename: Rename
) -> Iterator[Place]:
    """Yield each place as it is copied. `target` appears when the last one is saved."""
    if holds_data(target):
        raise VprError(f"{target} exists already; merge into a new file")
    fingerprints = [required_encoder(source).fingerprint for source in sources]
    for index, source in enumerate(sources):
        if fingerprints[index] != fingerprints[0]:
            raise VprError(
                f"{source} and {sources[0]} were made with different models or encoder settings; "
                "make one of them again with the other's"
            )
        if any(source.samefile(earlier) for earlier in sources[:index]):
            raise VprError(f"{source} is given twice; name each map once")
    encoder = required_encoder(sources[0])
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".merging-") as folder:
        draft = Path(folder, target.name)
        with PlaceDatabase(settings, encoder, draft) as merged:
            for source in sources:
                with PlaceDatabase(settings, encoder, source, read_only=True) as other:
                    names = {name: _claim(merged, name, source.stem) for name in other.recordings}
                    yield from merged.absorb(other, names, rename)
            merged.settle()
        draft.replace(target)


def _claim(database: PlaceDatabase, name: str, origin: str) -> str:
    """Recordings stay apart, even under one name: each has its own clock and odometry frame."""
    taken, choice = database.recordings, name
    for attempt in count(1):
        if choice not in taken:
            break
        choice = f"{origin}/{name}" if attempt == 1 else f"{origin}/{name}-{attempt}"
    return database.begin_recording(choice)
