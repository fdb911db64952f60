import ast
import subprocess
import sys
from pathlib import Path

import vpr

LAYERS = [
    {"errors", "config", "geometry", "camera", "frame", "locking", "parallel", "sampling"},
    {"features"},
    {"encoding"},
    {"matching"},
    {"database"},
    {"graph"},
    {"loops"},
    {"sources"},
    {"evaluation", "report", "demo", "mapping"},
    {"jobs"},
    {"ros", "serve", "cli"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}


def test_a_layer_imports_only_from_those_before_it():
    root = Path(vpr.__file__).parent
    upward = []
    for path in root.rglob("*.py"):
        package = path.relative_to(root).parts[0].removesuffix(".py")
        if package in ("__init__", "__main__", "models", "presets"):
            continue
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for top, imported, *_ in (f"{prefix}{alias.name}.".split(".") for alias in node.names):
                    if top == "vpr" and imported and RANK.get(imported, len(LAYERS)) > RANK[package]:
                        upward.append(f"{path.relative_to(root)} imports vpr.{imported}")
    assert upward == []


def loaded_by(script):
    script += "; import sys; print(*sys.modules)"
    return set(
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        ).stdout.split()
    )


def test_help_loads_nothing_heavy():
    assert not loaded_by("import vpr.cli.app") & {"numpy", "pydantic", "cv2", "numba"}


def test_the_default_detector_loads_no_extra():
    script = "import numpy, vpr; vpr.LoopDetector.from_preset().process(numpy.eye(99, dtype='uint8') * 255)"
    assert not loaded_by(script) & {"torch", "onnxruntime", "gtsam", "dask", "faiss", "matplotlib", "rosbags"}
