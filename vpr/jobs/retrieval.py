"""Scoring single-image retrieval on a data set, for one method or several."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from vpr.config import Settings, checked_settings
from vpr.encoding.encoder import Encoder
from vpr.errors import VprError
from vpr.evaluation.retrieval.comparison import MethodResult, encode_milliseconds
from vpr.evaluation.retrieval.evaluate import Evaluation, evaluate, require_images
from vpr.evaluation.retrieval.formats import read_split
from vpr.evaluation.retrieval.split import SplitRequest
from vpr.jobs.job import DEFAULTS, job
from vpr.progress import Progress, silently
from vpr.report import retrieval as report
from vpr.report import retrieval_comparison as comparison_report
from vpr.report.output import check_output, prepare_output, write_config
from vpr.report.retrieval_page import write_page


class Evaluated(NamedTuple):
    folder: Path
    evaluation: Evaluation


class Compared(NamedTuple):
    folder: Path
    methods: list[MethodResult]


@job
def evaluate_dataset(
    dataset: Path,
    settings: Settings = DEFAULTS,
    out: Path | None = None,
    *,
    queries: Path | None = None,
    images: Path | None = None,
    descriptors: tuple[Path, Path] | None = None,
    method: str | None = None,
    protect: Sequence[Path] = (),
    progress: Progress = silently,
) -> Evaluated:
    """`vpr eval`. `method` names the settings on the page."""
    if descriptors and settings.evaluation.adapt:
        raise VprError("evaluation.adapt needs the images; leave it or --descriptors out")
    inputs = [*protect, *(descriptors or ())]
    check_output(out, report.FILES, inputs)
    split = read_split(SplitRequest(dataset, settings.evaluation, queries, images))
    source = descriptors or Encoder(settings.encoder)
    folder = prepare_output(out, "eval", ())
    evaluation = evaluate(split, settings.evaluation, source, folder, progress)

    prepare_output(folder, "eval", report.FILES, inputs)  # Only now, so that a failure loses no results.
    origin: dict[str, object]
    if isinstance(source, tuple):
        origin, method = {"descriptors": source}, f"Descriptors from {source[0].name} and {source[1].name}"
    else:
        origin, method = {"fingerprint": source.fingerprint}, method or f"Encoder {source.fingerprint}"
    report.write_results(folder, evaluation, settings, {"dataset": dataset, **origin})
    title = f"{queries.absolute().name} against " if queries and dataset.is_dir() else "Retrieval on "
    write_page(folder / "report.html", evaluation, title + dataset.absolute().name, method)
    return Evaluated(folder, evaluation)


@job
def compare_methods(
    dataset: Path,
    methods: Mapping[str, Settings],
    out: Path | None = None,
    *,
    queries: Path | None = None,
    images: Path | None = None,
    protect: Sequence[Path] = (),
    progress: Progress = silently,
) -> Compared:
    """`vpr compare`. `methods` holds each one's settings by its name."""
    first = _check_protocols(methods)
    check_output(out, comparison_report.FILES, protect)
    split = read_split(SplitRequest(dataset, first.evaluation, queries, images))
    require_images(split)
    folder = prepare_output(out, "compare", ())
    results = []
    for name, settings in methods.items():
        encoder = Encoder(settings.encoder)
        evaluation = evaluate(split, settings.evaluation, encoder, folder, progress)
        results.append(MethodResult(name, settings, evaluation, encode_milliseconds(encoder, split)))

    prepare_output(folder, "compare", comparison_report.FILES)
    comparison_report.write_comparison(folder, results, f"Methods compared on {dataset.absolute().name}")
    write_config(folder, first)
    return Compared(folder, results)


def _check_protocols(methods: Mapping[str, Settings]) -> Settings:
    """The first method's settings, if all the others are scored by the same rules."""
    if not methods:
        raise VprError("there is nothing to compare; give at least one method")
    first = next(iter(methods))
    for name, settings in methods.items():
        for key in checked_settings(settings).evaluation.PROTOCOL:
            if getattr(settings.evaluation, key) != getattr(methods[first].evaluation, key):
                raise VprError(f"{name} and {first} differ in evaluation.{key}; give it once, with --set")
    return methods[first]
