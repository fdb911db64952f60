import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep cached descriptors out of the user's home, but leave networks and kernels where they are."""
    with pytest.MonkeyPatch.context() as patch:
        home = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
        patch.setenv("NUMBA_CACHE_DIR", os.environ.get("NUMBA_CACHE_DIR") or home)
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def require():
    """Skip a test whose prerequisite is missing on a user's machine; fail it in CI."""

    def check(present, what):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")

    return check


@pytest.fixture(scope="session")
def data(require):
    """The folder of real images, splits and bags."""
    folder = os.environ.get("VPR_DATA")
    require(folder and Path(folder).is_dir(), "real data sets in VPR_DATA")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def cli():
    """Run the command as a user does. With `fails=True`, expect one line on stderr and return it."""

    def run(*arguments, fails=False, **options):
        command = [sys.executable, "-m", "vpr", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert (done.returncode != 0) == fails, done.stderr
        if fails:
            assert len(done.stderr.strip().splitlines()) == 1, done.stderr
            return done.stderr
        return done.stdout

    return run
