"""Visual place recognition and loop closure for robots."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vpr.camera import Camera as Camera
    from vpr.config import Settings as Settings
    from vpr.config import load_settings as load_settings
    from vpr.encoding.encoder import Encoder as Encoder
    from vpr.encoding.model import Model as Model
    from vpr.encoding.own_features import aggregate as aggregate
    from vpr.encoding.own_features import fit_model as fit_model
    from vpr.errors import VprError as VprError
    from vpr.features.local import LocalFeatures as LocalFeatures
    from vpr.frame import Frame as Frame
    from vpr.geometry import GpsFix as GpsFix
    from vpr.loops.detector import LoopDetector as LoopDetector

__version__ = "0.1.0"

# Imported on first use, so that `vpr --help` does not wait for numba and OpenCV.
_EXPORTS = {
    "Camera": "vpr.camera",
    "Encoder": "vpr.encoding.encoder",
    "Frame": "vpr.frame",
    "GpsFix": "vpr.geometry",
    "LocalFeatures": "vpr.features.local",
    "LoopDetector": "vpr.loops.detector",
    "Model": "vpr.encoding.model",
    "Settings": "vpr.config",
    "VprError": "vpr.errors",
    "aggregate": "vpr.encoding.own_features",
    "fit_model": "vpr.encoding.own_features",
    "load_settings": "vpr.config",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'vpr' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)
