"""What the node publishes. ROS 1 and ROS 2 build these standard messages alike."""

from array import array
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from vpr.database.thumbnail import THUMBNAIL
from vpr.frame import Frame
from vpr.loops.detector import LoopDetector
from vpr.loops.result import Candidate, Result
from vpr.report.fields import match_fields
from vpr.ros.link import Middleware
from vpr.ros.markers import Markers
from vpr.sources.assembly import PendingFrame

_PAIR_HEIGHT = 180


class Outputs:
    def __init__(self, link: Middleware, detector: LoopDetector) -> None:
        self._link, self._detector, self._drawing = link, detector, Markers()
        self._loops = link.advertise("loops", DiagnosticArray, 1000)
        self._candidates = link.advertise("candidates", DiagnosticArray, 1000)
        self._markers = link.advertise("markers", MarkerArray, 20)
        self._pair = link.advertise("pair", Image, 1)
        self._diagnostics = link.advertise("/diagnostics", DiagnosticArray, 10)

    def publish(self, pending: PendingFrame, frame: Frame, result: Result) -> None:
        header = Header(stamp=pending.message.header.stamp, frame_id=pending.message.header.frame_id)
        recording, loop = self._detector.recording, result.loop
        if loop:
            status = self._status("loop", result.reason, match_fields(result, recording, loop, frame.sensor))
            self._loops.publish(DiagnosticArray(header=header, status=[status]))
        if self._link.listeners(self._candidates):
            verdict = {"query_id": result.id, "query_stamp": result.stamp, "gate": result.gate}
            verdict |= {"query_sensor": frame.sensor} if frame.sensor else {}
            statuses = [self._status("frame", result.reason, verdict)]
            statuses += [
                self._status("candidate", "", match_fields(result, recording, one, frame.sensor))
                for one in result.candidates
            ]
            self._candidates.publish(DiagnosticArray(header=header, status=statuses))
        if loop and self._link.listeners(self._pair):
            self._pair.publish(self._pair_image(header, frame, loop))
        if frame.pose is not None and result.vector is not None:
            here = frame.pose[:3, 3].tolist()
            self._drawing.add("track", here)
            if loop:
                # Another recording has another odometry frame, so a loop into it is drawn as a post.
                there = loop.place.pose if loop.place.recording == recording else None
                self._drawing.add(
                    "loops", here, [*here[:2], here[2] + 1] if there is None else there[:3, 3].tolist()
                )

    def publish_markers(self, frame: str) -> None:
        if changes := self._drawing.changes(frame, self._link.listeners(self._markers)):
            self._markers.publish(changes)

    def publish_health(self, warnings: list[str], numbers: Mapping[str, float]) -> None:
        status = self._status(
            f"{self._link.name.lstrip('/')}: loop closure", "; ".join(warnings) or "OK", numbers
        )
        status.level = DiagnosticStatus.WARN if warnings else DiagnosticStatus.OK
        self._diagnostics.publish(DiagnosticArray(header=Header(stamp=self._link.now()), status=[status]))

    def _status(self, name: str, message: str, fields: Mapping[str, object]) -> Any:
        values = [
            KeyValue(key=key, value="" if value is None else str(value)) for key, value in fields.items()
        ]
        return DiagnosticStatus(name=name, message=message, hardware_id=self._link.name, values=values)

    def _pair_image(self, header: Any, frame: Frame, loop: Candidate) -> Any:
        panels = [_panel(frame.image, f"frame {frame.id}")]
        if thumbnail := self._detector.database.attachment(loop.place.key, THUMBNAIL):
            match = cv2.imdecode(np.frombuffer(thumbnail, np.uint8), cv2.IMREAD_COLOR)
            if match is not None:
                panels.append(_panel(match, f"place {loop.match_id}, score {loop.score:.2f}"))
        pair = np.hstack(panels)
        image = Image(
            header=header, height=len(pair), width=pair.shape[1], encoding="bgr8", step=pair.strides[0]
        )
        # rclpy checks bytes one by one but takes an array as it is; rospy takes only bytes.
        image.data = array("B", pair.tobytes()) if isinstance(image.data, array) else pair.tobytes()
        return image


def _panel(image: np.ndarray, title: str) -> np.ndarray:
    width = min(max(1, _PAIR_HEIGHT * image.shape[1] // image.shape[0]), 4 * _PAIR_HEIGHT)
    panel = cv2.resize(image, (width, _PAIR_HEIGHT))
    if panel.ndim == 2:
        panel = cv2.cvtColor(panel, cv2.COLOR_GRAY2BGR)
    panel[:20] = 0
    return cv2.putText(panel, title, (4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255))
