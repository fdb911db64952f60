import json
import signal
import stat
import struct
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from tests.scenes import mural


@pytest.fixture(scope="module")
def laps(data):
    """One real route, twice."""
    folders = (data / "gardens_point" / name for name in ("day_left", "day_right"))
    return [[cv2.imread(str(path), 0) for path in sorted(folder.glob("*.jpg"))[:60]] for folder in folders]


def places(cli, map_path):
    return json.loads(cli("map", "info", map_path, "--json"))["places"]


def test_robots_at_work_together_find_one_anothers_places(servers, laps, cli, tmp_path):
    server = servers.start("--map", tmp_path / "map")
    clients = servers.connect(recording="first"), servers.connect(recording="second")
    for image in laps[0][:30]:
        clients[0].send(image)
    with ThreadPoolExecutor() as pool:  # The second follows where the first has been.
        onward = pool.submit(lambda: [clients[0].send(image) for image in laps[0][30:]])
        replies = [clients[1].send(image) for image in laps[1][:30]]
    loops = [(int(head["id"]), matches[0]) for head, *matches in replies if head["loop"] == "true"]
    assert len(loops) >= 10 and all(head["loop"] == "false" for head, *_ in onward.result())
    for frame, match in loops:
        assert match["match_recording"] == "first" and abs(int(match["match_id"]) - frame) <= 8
    server.send_signal(signal.SIGTERM)
    assert server.wait() == 0 and not servers.path.exists()
    assert f"second: left after 30 frames and {len(loops)} loops" in server.stdout.read()

    before = (tmp_path / "map").read_bytes()
    server = servers.start("--map", tmp_path / "map", "--localise")
    visitor = servers.connect(recording="")
    _, *matches = visitor.send(laps[0][45], "locate", top=2)
    assert len(matches) == 2 and (matches[0]["match_recording"], matches[0]["match_id"]) == ("first", "45")
    assert visitor.send(laps[0][45])[0]["id"] == "0" and "--localise" in visitor.ask("save")[0]["error"]
    server.send_signal(signal.SIGINT)
    assert server.wait() == 0 and (tmp_path / "map").read_bytes() == before


def test_a_client_that_dies_loses_nothing_and_holds_up_nobody(servers, cli, tmp_path):
    server = servers.start("--map", tmp_path / "map")
    dying, other = servers.connect(recording="rover"), servers.connect(recording="other")
    assert "another client has" in servers.connect().ask("open", recording="rover")[0]["error"]
    for wall in range(5):
        dying.send(mural(wall))
    dying.socket.sendall(dying.message("process", bytes(10_000), image="100 100 1")[:5000])
    assert other.send(mural(3), "locate")[1]["match_id"] == "3"
    dying.close()
    assert server.stdout.readline() == "rover: left after 5 frames and 0 loops\n"
    server.kill()
    server.wait()
    assert places(cli, tmp_path / "map") == 5

    servers.start("--map", tmp_path / "map")  # Over the socket that was left behind.
    assert servers.connect(recording="rover").send(mural(5))[0]["id"] == "5"


def test_a_bad_request_is_explained_and_the_next_is_served(servers):
    servers.start()
    assert "open` first" in servers.connect().ask("reset")[0]["error"]
    client, image = servers.connect(recording=""), mural(0)
    for fields, cause in [
        ({"request": "add"}, "one of open, process"),
        ({"stmap": 1}, "no key 'stmap'"),
        ({"stamp": "1,5"}, "stamp takes 1 number"),
        ({"id": 1.5}, "whole number"),
        ({"depth": "10 10"}, "do not fit"),
        ({"depth": "0 0"}, "do not fit"),
        ({"pose": "1 2"}, "7 or 12 or 16"),
        ({"pose": "0 " * 16}, "no rotation"),
        ({"gps": "200 0"}, "latitude"),
        ({"distortion": 0.1}, "needs intrinsics"),
        ({"intrinsics": "1 1 1 1", "model": "wide"}, "choose among"),
        ({"request": "locate", "top": 101}, "1 to 100"),
    ]:
        assert cause in client.send(image, **fields)[0]["error"]
    random = np.random.default_rng(0)
    for size in range(1, 60):
        client.socket.sendall(struct.pack("<4sII", b"VPR1", size, 3) + random.bytes(size + 3))
        assert "Error(" not in client.reply()[0]["error"]
    assert client.send(image, stamp="nan")[0]["id"] == "0"

    for prefix, cause in [
        ((b"VPR2", 0, 0), "speaks VPR1"),
        ((b"VPR1", (64 << 10) + 1, 0), "64 KiB"),
        ((b"VPR1", 0, (256 << 20) + 1), "256 MiB"),
    ]:
        (lost := servers.connect()).socket.sendall(struct.pack("<4sII", *prefix))
        assert cause in lost.reply()[0]["error"] and lost.replies.read() == b""
    for _ in range(62):
        servers.connect(recording="")
    assert "64 clients" in servers.connect().reply()[0]["error"]
    assert client.send(mural(1))[0]["id"] == "1"


def test_the_socket_is_its_owners_and_replaces_nothing(servers, cli, tmp_path):
    servers.start()
    assert stat.S_IMODE(servers.path.stat().st_mode) == 0o600
    assert "another server" in cli("serve", "--socket", servers.path, fails=True)
    servers.connect(recording="still there")
    (file := tmp_path / "notes").write_text("mine")
    assert "is no socket" in cli("serve", "--socket", file, fails=True) and file.read_text() == "mine"
    assert "too long" in cli("serve", "--socket", tmp_path / ("x" * 120), fails=True)
