import contextlib
import csv
import json
import os
import shutil
import signal
import subprocess
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from vpr.demo.drive import Drive
from vpr.demo.recording import record_bag

ROOT = Path(__file__).parents[2]
LAUNCH = ROOT / "launch"
PATIENCE = 240  # Seconds: only a failure waits this long, however loaded the machine.


class Robot:
    """Processes in a network namespace of their own, which has only a loopback interface."""

    def __init__(self, generation, environment, folder):
        self.generation, self.folder, self.namespace = generation, folder, f"vpr-{uuid.uuid4().hex[:8]}"
        self.processes, self.peer = [], None
        self.environment = os.environ | {
            "PATH": f"{environment / 'bin'}:{os.environ['PATH']}",
            "PYTHONUNBUFFERED": "1",
            "ROS_HOME": str(folder),
            "ROS_LOG_DIR": str(folder),
            "ROS_IP": "127.0.0.1",
            "ROS_MASTER_URI": "http://127.0.0.1:11311",
            "ROS_PACKAGE_PATH": f"{LAUNCH}:/usr/share",
            "ROS_DOMAIN_ID": str(1 + uuid.uuid4().int % 100),  # Shared memory crosses namespaces.
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        }

    def start(self, name, *command):
        with (self.folder / f"{name}.out").open("w") as log:
            process = subprocess.Popen(
                ["ip", "netns", "exec", self.namespace, *map(str, command)],
                env=self.environment,
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                text=True,
            )
        self.processes.append(process)
        return process

    def start_master(self):
        self.start("master", "roscore")
        self.wait(lambda: any(map(self.log("master").count, ("started core service", "process[master]"))))

    def start_peer(self):
        self.peer = self.start("peer", "python3", Path(__file__).with_name("peer.py"), self.generation)

    def log(self, name):
        return (self.folder / f"{name}.out").read_text()

    def heard(self, topic):
        lines = self.log("peer").split("\n")[:-1]
        return [json.loads(line)[1] for line in lines if line.startswith(f'["{topic}"')]

    def health(self):
        return (self.heard("/diagnostics") or [[{}]])[-1][0]

    def ask(self, *command):
        answered = len(self.heard("answer"))
        print(json.dumps(command, default=str), file=self.peer.stdin, flush=True)
        return self.wait(lambda: self.heard("answer")[answered:])[0]

    def wait(self, condition):
        """Fails at once if a process ends meanwhile."""
        deadline = time.monotonic() + PATIENCE
        while not (found := condition()):
            if time.monotonic() > deadline or any(process.poll() is not None for process in self.processes):
                logs = (f"--- {path.name}\n{path.read_text()[-3000:]}" for path in self.folder.glob("*.out"))
                pytest.fail("\n".join(logs), pytrace=True)
            time.sleep(0.2)
        return found

    def finish(self, process, signal_number=None):
        if signal_number:
            process.send_signal(signal_number)
        code = process.wait(PATIENCE)
        self.processes.remove(process)
        return code

    def close(self):
        # roslaunch detaches its children, but they cannot leave the namespace.
        for pid in subprocess.check_output(["ip", "netns", "pids", self.namespace]).split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        for process in self.processes:
            process.wait()
        subprocess.run(["ip", "netns", "del", self.namespace], check=True)


def _robot(generation, folder, require):
    environment = Path(os.environ.get("VPR_ROS", ROOT / ".venv-ros")).absolute() / f"ros{generation}"
    require(environment.is_dir() and shutil.which("ip"), f"ROS {generation}; run .ci/install-ros")
    robot = Robot(generation, environment, folder)
    require(
        subprocess.run(["ip", "netns", "add", robot.namespace]).returncode == 0,
        "root, for a network namespace",
    )
    try:
        subprocess.run(["ip", "-n", robot.namespace, "link", "set", "lo", "up"], check=True)
        yield robot
    finally:
        robot.close()


@pytest.fixture
def ros1(tmp_path, require):
    yield from _robot(1, tmp_path, require)


@pytest.fixture
def ros2(tmp_path, require):
    yield from _robot(2, tmp_path, require)


@pytest.fixture(scope="session")
def drive():
    """A rendered lap and a bit, with depth, odometry and GPS."""
    return list(Drive(rate=3, size=(320, 240), laps=1.25))


@pytest.fixture(scope="session")
def recorded(drive, cli, tmp_path_factory):
    """Record the drive, and find out what `vpr run` makes of that bag."""
    made = {}

    def record(storage):
        if storage not in made:
            folder = tmp_path_factory.mktemp(storage)
            bag, out, map_path = (
                folder / ("drive.bag" if storage == "ros1" else "drive"),
                folder / "out",
                folder / "map",
            )
            record_bag(drive, bag, storage)
            cli("run", bag, "--out", out, "--map", map_path, "--recording", "replayed")
            loops = list(csv.DictReader((out / "loops.csv").read_text().splitlines()))
            made[storage] = SimpleNamespace(bag=bag, loops=loops, map=map_path, frames=len(drive))
            made[storage].corrected = np.loadtxt(out / "corrected.tum")[:, 1:4]
        return made[storage]

    return record
