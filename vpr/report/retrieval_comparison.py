"""Several methods in one table and one plot."""

import base64
from collections.abc import Sequence
from pathlib import Path

from vpr.evaluation.retrieval.comparison import MethodResult
from vpr.evaluation.retrieval.metrics import SubsetScore
from vpr.report.output import COMMON_FILES, CsvWriter, write_json
from vpr.report.page import render
from vpr.report.retrieval import figures, headline, notes, percentage

FILES = (*COMMON_FILES, "compare.csv", "compare.png")
_COSTS = {"encode ms": ",.1f", "dimensions": ",", "bytes a place": ","}


def write_comparison(folder: Path, entries: Sequence[MethodResult], title: str) -> None:
    rows = [_row(entry) for entry in entries]
    with CsvWriter(folder / "compare.csv", ["method", *rows[0]]) as file:
        for entry, row in zip(entries, rows, strict=True):
            file.write([entry.name, *row.values()])
    methods = [
        {"method": entry.name, **row, "settings": entry.settings.model_dump(mode="json")}
        for entry, row in zip(entries, rows, strict=True)
    ]
    write_json(folder / "summary.json", {"protocol": caption(entries), "methods": methods})
    _plot(folder / "compare.png", entries)
    render(
        "retrieval_comparison.html",
        folder / "report.html",
        title=title,
        subtitle=caption(entries),
        table=table(entries),
        remarks=remarks(entries),
        plot="data:image/png;base64," + base64.b64encode((folder / "compare.png").read_bytes()).decode(),
    )


def caption(entries: Sequence[MethodResult]) -> str:
    first = entries[0].evaluation
    return f"{headline(first)}, of which {first.scores[0].denominator:,} are scored"


def remarks(entries: Sequence[MethodResult]) -> list[str]:
    """A note that holds for only some of the methods names them."""
    names: dict[str, list[str]] = {}
    for entry in entries:
        for note in notes(entry.evaluation):
            names.setdefault(note, []).append(entry.name)
    return [note if len(who) == len(entries) else f"{', '.join(who)}: {note}" for note, who in names.items()]


def table(entries: Sequence[MethodResult]) -> list[list[str]]:
    rows = [_row(entry) for entry in entries]
    cells = [[format(v, _COSTS[k]) if k in _COSTS else percentage(v) for k, v in row.items()] for row in rows]
    return [["method", *rows[0]], *([entry.name, *row] for entry, row in zip(entries, cells, strict=True))]


def _main_figure(score: SubsetScore) -> tuple[str, float]:
    return next(iter(figures(score).items()))


def _row(entry: MethodResult) -> dict[str, float]:
    evaluation = entry.evaluation
    name, before = _main_figure((evaluation.scores_before or evaluation.scores)[0])
    costs = entry.encode_milliseconds, evaluation.dimension, evaluation.bytes_per_place
    return {
        f"{name} before re-ranking": before,
        **figures(evaluation.scores[0]),
        **dict(zip(_COSTS, costs, strict=True)),
    }


def _plot(path: Path, entries: Sequence[MethodResult]) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

    figure = Figure((13, 4.2 + 0.08 * len(entries)), layout="constrained")
    curves, times, sizes = figure.subplots(1, 3)
    for index, entry in enumerate(entries):
        score = entry.evaluation.scores[0]
        name, value = _main_figure(score)
        style = {"color": f"C{index % 10}", "marker": "osD^vP"[index // 10 % 6]}
        label = " " + entry.name.replace("$", r"\$")  # Neither mathematics nor, with a leading _, hidden.
        marks = [n - 1 for n in score.recall]
        curves.plot(range(1, len(score.curve) + 1), 100 * score.curve, markevery=marks, label=label, **style)
        times.plot(entry.encode_milliseconds, 100 * value, markersize=9, **style)
        sizes.plot(entry.evaluation.bytes_per_place / 1000, 100 * value, markersize=9, **style)
    curves.set(xlabel="N", ylabel="Recall@N (%)")
    curves.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    for axes, label in ((times, "Milliseconds to encode an image, one thread"), (sizes, "Kilobytes a place")):
        low, high = axes.dataLim.intervalx
        axes.set(xlabel=label, ylabel=f"{name} (%)", xscale="log", xlim=(low / 2, high * 2))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    for axes in (curves, times, sizes):
        axes.set_ylim(0, 102)
        axes.grid(color="#e3e7ec")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=min(4, len(entries)), frameon=False)
    figure.savefig(path, dpi=130)
