"""What a topic can be for, and the message types that serve each role, named as in ROS 2."""

STILLS = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
VIDEOS = ("foxglove_msgs/msg/CompressedVideo", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket")
IMAGES = (*STILLS, *VIDEOS)
INFOS = ("sensor_msgs/msg/CameraInfo",)
POSES = (
    "nav_msgs/msg/Odometry",
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
)
TRANSFORMS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
TYPES = {
    "image": IMAGES,
    "camera_info": INFOS,
    "depth": STILLS,
    "right": IMAGES,
    "right_camera_info": INFOS,
    "odometry": (*POSES, "geometry_msgs/msg/TransformStamped"),
    "gps": ("sensor_msgs/msg/NavSatFix",),
    "tf": TRANSFORMS,
    "tf_static": TRANSFORMS,
}
COMPANIONS = ("camera_info", "depth", "right", "right_camera_info")  # Kept with an image as messages.


def role_of(name: str) -> str:
    """In a rig, an input's name begins with its camera's: "rear image"."""
    return name.rpartition(" ")[2]
