"""A result as the keys and values that the node and the server publish."""

from vpr.geometry import pose_vector
from vpr.loops.result import Candidate, Result


def match_fields(result: Result, recording: str, match: Candidate, sensor: str = "") -> dict[str, object]:
    fields: dict[str, object] = {
        "query_id": result.id,
        "match_id": match.match_id,
        "query_stamp": result.stamp,
        "match_stamp": match.match_stamp,
        "score": match.score,
        "query_recording": recording,
        "match_recording": match.place.recording,
    }
    if sensor or match.sensor:
        fields |= {"query_sensor": sensor, "match_sensor": match.sensor}
    if constraint := match.constraint:
        fields |= {"has_scale": str(constraint.has_scale).lower(), "inliers": constraint.inliers}
        # Other names, so that a reader who ignores `has_scale` cannot take a direction for metres.
        position = ("x", "y", "z") if constraint.has_scale else ("direction_x", "direction_y", "direction_z")
        fields |= zip((*position, "qx", "qy", "qz", "qw"), pose_vector(constraint.pose).tolist(), strict=True)
        if constraint.information is not None:
            fields["information"] = " ".join(map(str, constraint.information.ravel().tolist()))
        if constraint.body_from_camera is not None:
            fields["body_from_camera"] = " ".join(map(str, pose_vector(constraint.body_from_camera).tolist()))
    return fields
