"""The socket, and a thread for each client."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from vpr.errors import VprError
from vpr.serve import protocol
from vpr.serve.memory import offered_memory
from vpr.serve.session import Session, SharedMap

MAX_CLIENTS = 64

_TICK = 0.2


@contextmanager
def listening(path: Path) -> Iterator[socket.socket]:
    """Clients can connect from now on, and wait to be served."""
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe, suppress(ConnectionRefusedError):
            probe.settimeout(_TICK)
            probe.connect(str(path))
            raise VprError(f"another server is on {path}; use that one, or give another --socket")
        path.unlink()  # Its server was killed.
    elif path.exists():
        raise VprError(f"{path} exists and is no socket; give another --socket")
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(str(path))
        except OSError as error:
            raise VprError(f"cannot make {path}: {error.strerror or error}; give another --socket") from error
        try:
            path.chmod(0o600)  # Nobody can connect until `listen`.
            listener.listen(MAX_CLIENTS)
            listener.settimeout(_TICK)
            yield listener
        finally:
            path.unlink(missing_ok=True)


def serve(listener: socket.socket, shared: SharedMap, stopped: Callable[[], object]) -> None:
    """Returns once every client's session has been closed."""
    clients: dict[threading.Thread, socket.socket] = {}
    try:
        while not stopped():
            try:
                connection, _ = listener.accept()
            except TimeoutError:
                continue
            clients = {thread: other for thread, other in clients.items() if thread.is_alive()}
            if len(clients) >= MAX_CLIENTS:
                with connection, suppress(OSError):
                    protocol.send(connection, [{"error": f"a server takes {MAX_CLIENTS} clients at once"}])
                continue
            thread = threading.Thread(target=_converse, args=(connection, shared), name="vpr-client")
            clients[thread] = connection
            thread.start()
    finally:
        for thread, connection in clients.items():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            thread.join()


def _converse(connection: socket.socket, shared: SharedMap) -> None:
    try:
        with connection, closing(Session(shared)) as session, suppress(EOFError, OSError):
            session.memory = offered_memory(connection)
            try:
                while True:
                    protocol.send(connection, _answer(session, *protocol.receive(connection)))
            except VprError as error:
                protocol.send(connection, [{"error": error}])
    except VprError as error:
        shared.say(str(error))


def _answer(session: Session, text: bytes, pixels: np.ndarray) -> list[protocol.Block]:
    try:
        return session.answer(protocol.parse(text), pixels)
    except Exception as error:  # One bad frame must not end a robot's loop closure.
        return [{"error": error if isinstance(error, VprError) else repr(error)[:300]}]
