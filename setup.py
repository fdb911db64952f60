"""Fit the requirements in pyproject.toml to the environment that pip is installing into.

OpenCV's four wheels overwrite one another's files, and pip cannot be asked for any one of them. It would also
bring numpy 2 to a ROS whose modules load only numpy 1. `python -m build` sees neither, and changes nothing.
"""

import json
import subprocess
import sys
from pathlib import Path

from setuptools import setup

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

HEADLESS = "opencv-python-headless"
OTHER_WHEELS = ("opencv-contrib-python", "opencv-contrib-python-headless", "opencv-python")
LIST_INSTALLED = """
import importlib.metadata, json
found = reversed(list(importlib.metadata.distributions()))
print(json.dumps({str(one.metadata["Name"]).lower().replace("_", "-"): one.version for one in found}))
"""

# pip hides the environment from a build through variables, which -E ignores.
installed = json.loads(subprocess.check_output([sys.executable, "-E", "-c", LIST_INSTALLED]))
opencv = next((name for name in OTHER_WHEELS if name in installed), HEADLESS)
listed = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["dependency-groups"]["runtime"]
requirements = [requirement.replace(HEADLESS, opencv) for requirement in listed]
if installed.get("numpy", "").startswith("1."):
    requirements.append("numpy<2")
setup(install_requires=requirements)
