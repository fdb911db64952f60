"""`vpr encode`."""

from pathlib import Path
from typing import Annotated

import typer

from vpr.cli.options import Assignments, Config, Images, Out, Preset, Queries, Scheduler, resolve_settings


def encode(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE", help="What `vpr run` or `vpr eval` reads: a folder, bag or data set."
        ),
    ],
    queries: Queries = None,
    images: Images = None,
    scheduler: Scheduler = None,
    out: Out = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Write descriptors as .npy, with the images' names, for `vpr eval --descriptors` or other tools."""
    import vpr
    from vpr.cli.terminal import track
    from vpr.evaluation.retrieval.export import export, find_parts
    from vpr.evaluation.retrieval.split import Request
    from vpr.evaluation.workers.describer import Describer
    from vpr.evaluation.workers.pool import Pool
    from vpr.report.output import check_output, staged_output, write_config, write_json

    settings = resolve_settings(preset, config, assignments, {"evaluation.scheduler": scheduler})
    encoder = vpr.Encoder(settings.encoder)
    parts = find_parts(
        Request(source, settings.evaluation, queries, images), settings, encoder.preferred_side
    )
    files = [name + suffix for name in parts for suffix in (".npy", ".names.txt")]
    results = [*files, "config.yaml", "summary.json"]
    check_output(out, results, config or ())
    with Pool(settings.evaluation) as pool, staged_output(out, "encode", results) as (folder, draft):
        describer, lines = Describer(encoder, pool), []
        for name, part in parts.items():
            size, *remarks = export(draft / f"{name}.npy", part, describer, track)
            lines += [f"{folder / name}.npy: {size}", *remarks]
    if not encoder.is_dot_product:
        lines.append(
            "These vectors are compared by the encoder's own score; `vpr eval --descriptors` uses the cosine."
        )
    write_config(folder, settings)
    summary = {
        "source": source,
        "fingerprint": encoder.fingerprint,
        "cached": describer.cached,
        "notes": lines,
    }
    write_json(folder / "summary.json", summary)
    print(*lines, sep="\n")
