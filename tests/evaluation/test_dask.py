"""A real scheduler and two worker processes, all on the loopback interface."""

import json
import subprocess
import sys
import time
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pytest

from tests.evaluation.conftest import linked
from vpr import VprError, load_settings
from vpr.config.evaluation import EvaluationSettings
from vpr.evaluation.retrieval import store
from vpr.evaluation.retrieval.evaluate import evaluate
from vpr.evaluation.retrieval.formats import read_split
from vpr.evaluation.retrieval.split import SplitRequest
from vpr.evaluation.workers import describer
from vpr.sources.images import read_image

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def cluster(require, tmp_path_factory):
    require(find_spec("distributed"), "Dask: pip install '.[dask]'")
    from distributed import Client

    folder, processes = tmp_path_factory.mktemp("dask"), []

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", 0, "--scheduler-file", folder / "address.json")
        deadline = time.monotonic() + 120
        while not (folder / "address.json").exists() or not (folder / "address.json").read_text().endswith(
            "}"
        ):
            assert time.monotonic() < deadline and processes[0].poll() is None
            time.sleep(0.05)
        address = json.loads((folder / "address.json").read_text())["address"]
        with Client(address, set_as_default=False) as client:

            def two_workers():
                for _ in range(2 - sum(process.poll() is None for process in processes[1:])):
                    start("worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", folder)
                client.wait_for_workers(2, 120)
                return [process for process in processes[1:] if process.poll() is None]

            yield client, two_workers
    finally:
        for process in processes:
            process.kill()
            process.wait()


def tasks_done(client):
    return list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_dask_gives_the_local_result_also_when_a_worker_is_killed(cluster, data, encoder, tmp_path):
    client, two_workers = cluster
    two_workers()
    for name in ("day_right", "night_right"):
        linked(tmp_path / name, sorted((data / "gardens_point" / name).glob("*.jpg"))[::2])
    (tmp_path / "night_right/5.jpg").unlink()
    (tmp_path / "night_right/5.jpg").write_bytes(b"torn")
    split = read_split(SplitRequest(tmp_path / "day_right", queries=tmp_path / "night_right"))

    def run(progress=lambda items, label, total: items, **settings):
        with mock.patch.object(store, "BLOCK_IMAGES", 32):  # Several shards.
            return evaluate(split, EvaluationSettings(rerank=10, **settings), encoder, tmp_path, progress)

    killed = []

    def killing(items, label, total):
        for done, item in enumerate(items):
            if done == 20 and label in ("database", "search"):
                killed.append(two_workers()[0])
                killed[-1].kill()
                killed[-1].wait()
            yield item

    local = run(cache_gigabytes=0)
    remote = run(scheduler=client.scheduler.address, cache_gigabytes=0)
    assert min(tasks_done(client)) > 10
    survived = run(killing, scheduler=client.scheduler.address)
    assert len(killed) == 2 and survived.cached == 0
    resumed = run(scheduler=client.scheduler.address)
    assert resumed.cached == 199
    for other in (remote, survived, resumed):
        assert other.unreadable == local.unreadable and other.scores[0].recall == local.scores[0].recall
        for ours, theirs in zip(local.rankings, other.rankings, strict=True):
            assert np.array_equal(ours.matches, theirs.matches) and np.allclose(ours.scores, theirs.scores)


def test_a_worker_with_other_code_is_refused(cluster, data, encoder):
    client, two_workers = cluster
    two_workers()
    settings = load_settings(overrides={"evaluation.scheduler": client.scheduler.address})
    with (
        mock.patch.object(describer, "code_digest", lambda: "newer"),
        pytest.raises(VprError, match="version"),
    ):
        list(describer.describe_files(encoder, [data / "gardens_point/day_left/Image000.jpg"], settings))


def test_the_commands_take_a_scheduler(cluster, cli, data, encoder, tmp_path):
    client, two_workers = cluster
    two_workers()
    before = sum(tasks_done(client))
    folder = linked(tmp_path / "night", sorted((data / "gardens_point/night_right").glob("*.jpg"))[:24])
    cli("encode", folder, "--scheduler", client.scheduler.address, "--out", tmp_path / "out")
    assert sum(tasks_done(client)) >= before + 24 / 8
    image = read_image(folder / "23.jpg", encoder.preferred_side)
    assert np.allclose(np.load(tmp_path / "out/descriptors.npy")[23], encoder.encode(image))
