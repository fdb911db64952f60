import subprocess
import sys

SCRIPT = """
import gc, numba, vpr
from vpr.features import spare_cores

def signatures():
    kernels = (one for one in gc.get_objects() if isinstance(one, numba.core.dispatcher.Dispatcher))
    return {(one.__name__, types) for one in kernels if one.stats.cache_path for types in one.signatures}

tasks = []
spare_cores.expect = lambda *expected: tasks.extend(expected)
with vpr.LoopDetector() as detector:
    detector.warm_up()
needed = signatures()
for task in set(tasks):
    task()
print(len(set(tasks)), *{name for name, _ in signatures() - needed})
"""


def test_spare_cores_compile_nothing_that_a_detector_does_not_need():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split() == ["8"]
