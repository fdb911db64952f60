import os
import platform
import re
import subprocess
import sys

import pytest

KERNEL = """
import numba
from constants import STEP
from vpr.features.jit import kernel

@kernel
def advance(position):
    return position + STEP

print(advance(1), sum(advance.stats.cache_hits.values()))
assert not numba.config.CACHE_DIR.count("kernels")
"""


@pytest.fixture
def package(tmp_path):
    (folder := tmp_path / "package").mkdir()
    (folder / "main.py").write_text(KERNEL)
    (folder / "constants.py").write_text("STEP = 1")
    return folder


def run(package, **variables):
    """The kernel's result, and whether it came from the cache. Nothing may appear in the package."""
    environment = os.environ | {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": ""} | variables
    files = set(package.iterdir())
    output = subprocess.check_output([sys.executable, "-B", "main.py"], cwd=package, env=environment)
    assert set(package.iterdir()) == files
    return tuple(map(int, output.split()))


@pytest.mark.parametrize("variable", ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"])
def test_a_kernel_is_kept_outside_its_package(package, tmp_path, variable):
    assert run(package, **{variable: str(tmp_path / "chosen")}) == (2, 0)
    assert list((tmp_path / "chosen").rglob("*.nbc"))


def test_a_kernel_is_kept_until_something_that_it_imports_changes(package, tmp_path):
    home = {"HOME": str(tmp_path / "home")}
    assert (run(package, **home), run(package, **home)) == ((2, 0), (2, 1))
    (package / "constants.py").write_text("STEP = 100")
    assert run(package, **home) == (101, 0)
    assert len(list((tmp_path / "home").rglob("*.nbc"))) == 1


def test_kernels_run_where_no_cache_can_be_written(package):
    assert run(package, HOME=str(package / "main.py")) == (2, 0)


def test_a_kernel_outlasts_a_change_to_a_file_that_it_does_not_import(package, tmp_path):
    home = {"HOME": str(tmp_path / "home")}
    (package / "other.py").write_text("STEP = 2")
    run(package, **home)
    (package / "other.py").write_text("STEP = 3")
    assert run(package, **home) == (2, 1)


LATER = """
from vpr.features.jit import kernel

@kernel
def double(number):
    return 2 * number

def task():
    assert double(2) == 4
"""
EXPECTING = """
import threading, later
from vpr.features import spare_cores

started, start = [], threading.Thread.start
threading.Thread.start = lambda thread: (started.append(thread), start(thread))
spare_cores.cores = lambda: 2
spare_cores.expect(later.task)
{}
for waiting in started:
    waiting.join()
    print(later.double(3), sum(later.double.stats.cache_hits.values()))
"""


def test_a_spare_core_compiles_what_is_expected_only_while_anything_is_missing(package, tmp_path):
    (package / "later.py").write_text(LATER)
    (package / "main.py").write_text(EXPECTING.format(KERNEL))
    assert run(package, HOME=str(tmp_path / "home")) == (2, 0, 6, 1)
    assert run(package, HOME=str(tmp_path / "home")) == (2, 1)


SPILLING = """
import numpy as np
from vpr.features.products import find_best, pack_columns

best = np.zeros(32, np.int32)
find_best(np.zeros((4, 8), np.int32), pack_columns(np.zeros((32, 32), np.int8), best), best, best)
print(*find_best.inspect_asm().values())
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86 assembly")
def test_a_spilled_register_cannot_straddle_two_pages(tmp_path):
    avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2", "NUMBA_CACHE_DIR": str(tmp_path)}
    assembly = subprocess.check_output([sys.executable, "-c", SPILLING], env=os.environ | avx2, text=True)
    assert set(re.findall(r"(vmovdq.)\s+%ymm\d+, -?\d*\(%rsp\)", assembly)) == {"vmovdqa"}
