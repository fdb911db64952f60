import fcntl
import mmap
import os
import socket
import sys
import time
from pathlib import Path

import pytest

from tests.scenes import mural

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux seals memory")


def memory(size, seals=None):
    file = os.fdopen(os.memfd_create("pixels", os.MFD_ALLOW_SEALING), "r+b")
    file.truncate(size)
    fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK if seals is None else seals)
    return file


def offer(servers, *files):
    client = servers.connect()
    socket.send_fds(client.socket, [client.message("open")], [file.fileno() for file in files])
    return client, client.reply()[0].get("memory")


def held(server):
    """Its descriptors, and its mappings of clients' memory."""
    process = Path(f"/proc/{server.pid}")
    return len(list((process / "fd").iterdir())), (process / "maps").read_text().count("memfd:pixels")


def test_frames_in_shared_memory_are_as_frames_in_messages_and_nothing_outlasts_the_client(servers, tmp_path):
    server, size = servers.start(), mural(0).size
    shape, before = " ".join(map(str, (*mural(0).shape, 1)[:3])), held(server)
    with memory(size + 7) as file, mmap.mmap(file.fileno(), 0) as pixels:
        client, taken = offer(servers, file, file, file)
        assert taken == str(size + 7)
        for wall in range(4):
            pixels[:size] = mural(wall).tobytes()
            assert client.ask("process", image=shape, intrinsics="300 300 160 120")[0]["id"] == str(wall)
        pixels[:size] = mural(1).tobytes()
        found = client.ask("locate", image=shape)
        assert found[1]["match_id"] == "1" and found == client.send(mural(1), "locate")
        assert client.send(mural(2), "locate")[1]["match_id"] == "2"
        for beyond in ({"image": f"{size} 2 1"}, {"image": shape, "depth": "1 2"}, {"image": "-1 1 1"}):
            assert "do not fit" in client.ask("process", **beyond)[0]["error"]
    clients = [client]

    # The first two could shrink under the server.
    unusable = memory(size, 0), (tmp_path / "file").open("w+b"), memory(0)
    for file in (*unusable, memory(size, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_WRITE)):
        with file:
            client, taken = offer(servers, file)
        assert taken is None and "do not fit" in client.ask("locate", image=shape)[0]["error"]
        assert client.send(mural(3), "locate")[1]["match_id"] == "3"
        clients.append(client)

    for client in clients:
        client.close()
    deadline = time.monotonic() + 20
    while held(server) != before and time.monotonic() < deadline:
        time.sleep(0.05)
    assert held(server) == before
