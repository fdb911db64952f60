"""Which photos of a folder are worth matching, for structure from motion."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vpr.config import Settings
from vpr.config.database import MAX_PLACES
from vpr.database.place import Place
from vpr.encoding.description import Description
from vpr.errors import VprError
from vpr.frame import Frame
from vpr.jobs.job import DEFAULTS, job
from vpr.loops.detector import LoopDetector
from vpr.parallel import ahead
from vpr.progress import Progress, silently
from vpr.report.output import check_output, prepare_output, write_config, write_json
from vpr.sources.images import find_images, read_image

_FILES = ("pairs.txt", "config.yaml", "summary.json")


@dataclass
class Pairing:
    photos: int
    pairs: list[tuple[str, str]] = field(default_factory=list)  # Names relative to the folder.
    problems: list[str] = field(default_factory=list)  # Why each photo that is left out was.


@job
def write_pairs(
    folder: Path,
    settings: Settings = DEFAULTS,
    out: Path | None = None,
    *,
    top: int = 20,
    queries: Path | None = None,
    protect: Sequence[Path] = (),
    progress: Progress = silently,
) -> tuple[Path, Pairing]:
    """`vpr pairs`. Also returns the path of pairs.txt."""
    check_output(out, _FILES, protect)
    found = find_pairs(folder, top, settings, queries, progress)
    results = prepare_output(out, "pairs", _FILES)
    lines = "".join(f"{first} {second}\n" for first, second in found.pairs)
    (results / "pairs.txt").write_text(lines, "utf-8", "surrogateescape")
    write_config(results, settings)
    summary = {"folder": folder, "photos": found.photos, "pairs": len(found.pairs), "skipped": found.problems}
    write_json(results / "summary.json", summary)
    return results / "pairs.txt", found


@job
def find_pairs(
    folder: Path,
    top: int = 20,
    settings: Settings = DEFAULTS,
    queries: Path | None = None,
    progress: Progress = silently,
) -> Pairing:
    """Pair each photo with the `top` most like it. No pair comes twice, in either order.

    With `queries`, a subfolder, only its photos are paired, and only with those outside it.
    """
    names = _names(folder)
    mapped, asked = _split(folder, names, queries) if queries else (names, names)
    everything = settings.database.model_copy(update={"capacity": MAX_PLACES})
    pairing, problems = Pairing(len(names)), {}
    seen: set[tuple[str, str]] = set()
    with LoopDetector(settings.model_copy(update={"database": everything})) as detector:
        encoder = detector.encoder

        def describe(name: str) -> Description:
            image = read_image(folder / name, encoder.preferred_side)
            if (description := encoder.describe(image)).blank:
                raise VprError(f"{folder / name} is blank")
            return encoder.with_landmarks(description, image)

        def rank(name: str) -> list[str]:
            # A drone's next strip is flown the other way round, however well its own strip matches.
            photo = Frame(read_image(folder / name, encoder.preferred_side))
            found = detector.locator.locate(photo, top + 1, every_view=True)
            if not found and len(detector.database):
                raise VprError(f"{folder / name} is blank")
            return [one.place.name for one in found if one.place.name != name][:top]

        def each(work: Callable[[str], Any], label: str, chosen: list[str]) -> Iterator[tuple[str, Any]]:
            def attempt(name: str) -> Any:
                try:
                    return work(name)
                except VprError as error:
                    return error.with_traceback(None)

            with closing(ahead(attempt, chosen)) as outcomes:
                for name, outcome in zip(chosen, progress(outcomes, label, len(chosen)), strict=True):
                    if isinstance(outcome, VprError):
                        problems[name] = str(outcome)
                    else:
                        yield name, outcome

        for number, (name, description) in enumerate(each(describe, "Describing", mapped)):
            detector.database.add(Place(number, "photos", name=name), description)
        for name, others in each(rank, "Ranking", [name for name in asked if name not in problems]):
            pairing.pairs += [(name, other) for other in others if (other, name) not in seen]
            seen.update((name, other) for other in others)
    pairing.problems = list(problems.values())
    if not pairing.pairs:
        cause = "".join(f" ({problem})" for problem in pairing.problems[:1])
        raise VprError(f"{folder} holds no two usable photos to pair{cause}")
    return pairing


def _names(folder: Path) -> list[str]:
    if not folder.is_dir():
        raise VprError(f"{folder} is not a folder; give the folder of the photos")
    names = [path.relative_to(folder).as_posix() for path in find_images(folder, recursive=True)]
    for name in names:
        if name.split() != [name] or name.startswith("#"):
            raise VprError(f"hloc and COLMAP misread a space or a leading # in a pair; rename {name!r}")
    return names


def _split(folder: Path, names: list[str], queries: Path) -> tuple[list[str], list[str]]:
    """`queries` may be given from inside the folder or from outside."""
    inside = queries.absolute()
    inside = inside.relative_to(folder.absolute()) if inside.is_relative_to(folder.absolute()) else queries
    asked = [name for name in names if Path(name).is_relative_to(inside)]
    if not 0 < len(asked) < len(names):
        raise VprError(f"--queries must be a subfolder of {folder} with some of its photos, but not all")
    return [name for name in names if not Path(name).is_relative_to(inside)], asked
