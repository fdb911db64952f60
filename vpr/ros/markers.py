"""The track and its loops for RViz, sent piece by piece so that the cost does not grow with the map."""

import threading
from collections import deque
from dataclasses import dataclass, field

from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

_POINTS = 100  # In one marker.
_MARKERS = 200  # Of each kind; the oldest is then drawn over.
_BATCH = 4
_STYLES = {
    "track": (Marker.POINTS, 0.15, {"r": 0.2, "g": 0.6, "b": 1.0}),
    "loops": (Marker.LINE_LIST, 0.08, {"r": 1.0, "g": 0.4, "b": 0.1}),
}


@dataclass(slots=True)
class _Piece:
    id: int
    points: list[list[float]] = field(default_factory=list)
    sent: bool = False


class Markers:
    def __init__(self) -> None:
        self._pieces = {kind: deque([_Piece(0)], _MARKERS) for kind in _STYLES}
        self._lock = threading.Lock()
        self._listeners = 0

    def add(self, kind: str, *points: list[float]) -> None:
        with self._lock:
            pieces = self._pieces[kind]
            if len(pieces[-1].points) >= _POINTS:
                pieces.append(_Piece((pieces[-1].id + 1) % _MARKERS))
            pieces[-1].points += points
            pieces[-1].sent = False

    def changes(self, frame: str, listeners: int) -> MarkerArray | None:
        """Some of the markers that a listener lacks, newest first."""
        with self._lock:
            pieces = [(kind, piece) for kind, kept in self._pieces.items() for piece in kept if piece.points]
            if listeners > self._listeners:
                for _, piece in pieces:
                    piece.sent = False
            self._listeners = listeners
            due = [(kind, piece) for kind, piece in pieces if listeners and not piece.sent][-_BATCH:]
            return MarkerArray(markers=[_marker(*entry, frame) for entry in due]) if due else None


def _marker(kind: str, piece: _Piece, frame: str) -> Marker:
    shape, size, colour = _STYLES[kind]
    marker = Marker(ns=kind, id=piece.id, type=shape, color=ColorRGBA(a=1.0, **colour))
    marker.header.frame_id, marker.pose.orientation.w = frame, 1.0
    marker.scale.x, marker.scale.y = size, size if shape == Marker.POINTS else 0.0
    marker.points, piece.sent = [Point(x=x, y=y, z=z) for x, y, z in piece.points], True
    return marker
