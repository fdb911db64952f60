import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import vpr

LAYERS = [
    {"errors", "config", "geometry", "camera", "frame", "locking", "parallel", "progress", "sampling"},
    {"features"},
    {"encoding", "models"},
    {"matching"},
    {"database"},
    {"graph"},
    {"loops"},
    {"sources"},
    {"evaluation", "report", "demo"},
    {"jobs"},
    {"ros", "serve", "cli"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
ROOT = Path(vpr.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imports_of(path):
    """The modules of vpr, also those imported inside a function or only for their types."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                module = name if name in MODULES else name.rpartition(".")[0]
                if module.startswith("vpr."):
                    yield module


@pytest.fixture(scope="module")
def imports():
    entries = ("vpr", "vpr.__main__")
    return {module: set(imports_of(path)) for module, path in MODULES.items() if module not in entries}


def package(module):
    return module.split(".")[1]


def test_a_layer_imports_only_from_those_before_it(imports):
    assert {package(module) for module in imports} == set(RANK)
    pairs = [(module, other) for module, others in imports.items() for other in others]
    assert [pair for pair in pairs if RANK[package(pair[1])] > RANK[package(pair[0])]] == []


def test_no_modules_import_each_other(imports):
    TopologicalSorter(imports).prepare()  # Its CycleError names them.


def test_retrieval_loop_scoring_and_the_workers_stay_apart(imports):
    def part(module):
        return module.split(".")[2] if module.startswith("vpr.evaluation.") else None

    uses = {(part(module), part(other)) for module, others in imports.items() for other in others}
    assert {pair for pair in uses if all(pair) and pair[0] != pair[1]} == {("retrieval", "workers")}


def test_the_tests_mirror_the_packages():
    tests = Path(__file__).parent
    folders = {path.relative_to(tests).parts[0] for path in tests.glob("*/**/test_*.py")}
    assert folders <= {name for name in RANK if (ROOT / name).is_dir()}
    loose = {path.stem.removeprefix("test_") for path in tests.glob("test_*.py")}
    assert loose <= {path.stem for path in ROOT.glob("*.py")} | {"docs", "examples", "layers", "setup"}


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
