#!/usr/bin/env python3
"""Time vpr beside its peers, on one thread unless a row says otherwise. Run it on a quiet machine."""

import argparse
import os
import sys
from importlib import import_module
from pathlib import Path

import cv2
from threadpoolctl import threadpool_limits

AREAS = sorted(p.stem for p in Path(__file__).with_name("benchmarks").glob("*.py") if p.stem != "harness")
SETS = ("gardens_point", "lip6_outdoor", "msls_london", "tower")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", help=f"any of {', '.join(AREAS)}; all by default")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("VPR_DATA"), help="the data sets; default: $VPR_DATA"
    )
    parser.add_argument("--quick", action="store_true", help="shorten the soaks and skip the largest sizes")
    arguments = parser.parse_args()
    if unknown := set(arguments.areas) - set(AREAS):
        parser.error(f"there is no area {unknown.pop()}; choose from {', '.join(AREAS)}")
    if missing := [name for name in SETS if not (arguments.data and (arguments.data / name).is_dir())]:
        parser.error(
            f"--data or VPR_DATA must be a folder that holds {', '.join(missing)}; see docs/performance.md"
        )
    sys.path.append(str(Path(__file__).resolve().parents[1]))  # Some peers are the tests' oracles.
    cv2.setNumThreads(1)
    for area in arguments.areas or AREAS:
        print(f"\n{area}")
        module = import_module(f"benchmarks.{area}")
        with threadpool_limits(1):
            for row in module.measure(arguments.data.resolve(), arguments.quick):
                print(f"  {row.name:62} {row.value:10.2f} {row.unit:8} {row.remark}", flush=True)


if __name__ == "__main__":
    main()
