import subprocess
import sys

KERNEL = """
from constants import STEP
from vpr.features.jit import kernel

@kernel
def advance(position):
    return position + STEP

print(advance(1), sum(advance.stats.cache_hits.values()))
"""


def test_a_kernel_is_kept_until_something_that_it_imports_changes(tmp_path):
    def run():
        return subprocess.check_output([sys.executable, "main.py"], cwd=tmp_path, text=True).split()

    (tmp_path / "main.py").write_text(KERNEL)
    (tmp_path / "constants.py").write_text("STEP = 1")
    assert (run(), run()) == (["2", "0"], ["2", "1"])
    (tmp_path / "constants.py").write_text("STEP = 100")
    assert run() == ["101", "0"]
