import os
import socket
import struct
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest


class Client:
    """Written from the manual; it shares no code with the server."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(120)
        self.socket.connect(str(path))
        self.replies = self.socket.makefile("rb")

    def message(self, request, pixels=b"", **fields):
        text = "".join(f"{key} {value}\n" for key, value in {"request": request, **fields}.items()).encode()
        return struct.pack("<4sII", b"VPR1", len(text), len(pixels)) + text + pixels

    def reply(self):
        magic, size, pixels = struct.unpack("<4sII", self.replies.read(12))
        assert (magic, pixels) == (b"VPR1", 0)
        blocks = [{}]
        for line in self.replies.read(size).decode().splitlines():
            if line:
                blocks[-1].update([line.split(" ", 1)])
            else:
                blocks.append({})
        return blocks

    def ask(self, request, pixels=b"", **fields):
        self.socket.sendall(self.message(request, pixels, **fields))
        return self.reply()

    def send(self, image, request="process", **fields):
        shape = " ".join(map(str, (*image.shape, 1)[:3]))
        return self.ask(request, image.tobytes(), image=shape, **fields)

    def close(self):
        self.replies.close()
        self.socket.close()


class Servers:
    """Each takes the default socket, in a home of the test's own."""

    def __init__(self, home):
        self.environment, self.path = os.environ | {"HOME": home}, Path(home, ".vpr.sock")
        self.started, self.clients = [], []

    def start(self, *options):
        command = [sys.executable, "-m", "vpr", "serve", *map(str, options)]
        self.started.append(server := subprocess.Popen(command, env=self.environment, stdout=-1, text=True))
        assert server.stdout.readline().startswith(f"Ready on {self.path}")
        return server

    def connect(self, **fields):
        self.clients.append(client := Client(self.path))
        if fields:
            assert client.ask("open", **fields)[0].keys() == {"recording"}
        return client


@pytest.fixture
def servers():
    with TemporaryDirectory() as home:  # pytest's own paths are too long for a socket.
        yield (made := Servers(home))
        for client in made.clients:
            client.close()
        for server in made.started:
            server.kill()
            server.communicate()
