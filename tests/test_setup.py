"""What pip is told to install, according to what is there already."""

import json
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("installed", "expected"),
    [
        ({}, {"numpy>=1.26", "opencv-python-headless>=4.11"}),
        ({"opencv_python": "4.8", "numpy": "1.21.5"}, {"numpy>=1.26", "numpy<2", "opencv-python>=4.11"}),
    ],
)
def test_the_users_opencv_and_numpy_stay(tmp_path, installed, expected):
    venv.create(tmp_path / "robot")
    for name, version in installed.items():
        (record := next(tmp_path.glob("robot/lib/*/site-packages")) / f"{name}-{version}.dist-info").mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    for folder in ("vpr", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / "clone" / folder)
    for file in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / file, tmp_path / "clone")
    pip = [sys.executable, "-m", "pip", "--python", "robot/bin/python", "install", "-q", "--report", "-"]
    report = subprocess.check_output([*pip, "--dry-run", "--no-deps", "./clone"], cwd=tmp_path)
    required = json.loads(report)["install"][0]["metadata"]["requires_dist"]
    assert {one for one in required if one.startswith(("numpy", "opencv"))} == expected
