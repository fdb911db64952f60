"""The feature sources and aggregations, by the names that settings use. Each is imported when chosen."""

from importlib import import_module
from typing import Any

from vpr.errors import VprError

TABLES = {
    "features": {
        "dense": "vpr.encoding.dense_source:DenseSift",
        "sift": "vpr.features.sift:KeypointSift",
        "dinov2": "vpr.features.networks.dinov2:Dinov2",
        "mop": "vpr.features.networks.mop:MultiScalePatches",
        "onnx": "vpr.features.networks.own:OwnNetwork",
        "plugin": "vpr.features.networks.own:OwnNetwork",
    },
    "aggregation": {
        "vlad": "vpr.encoding.aggregations.vlad:Vlad",
        "bow": "vpr.encoding.aggregations.bow:BagOfWords",
        "fisher": "vpr.encoding.aggregations.fisher:Fisher",
        "asmk": "vpr.encoding.aggregations.asmk:Asmk",
        "asmk*": "vpr.encoding.aggregations.asmk:BinaryAsmk",
        "triangulation": "vpr.encoding.aggregations.triangulation:Triangulation",
        "democratic": "vpr.encoding.aggregations.triangulation:Democratic",
        "netvlad": "vpr.encoding.aggregations.netvlad:NetVlad",
    },
}


def look_up(setting: str, name: str) -> Any:
    table = TABLES[setting]
    if name not in table:
        raise VprError(f"encoder.{setting} cannot be {name!r}; choose from {', '.join(table)}")
    module, _, attribute = table[name].partition(":")
    return getattr(import_module(module), attribute)
