"""What a topic can be for, and the message types that serve each role, named as in ROS 2."""

IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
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
    "depth": IMAGES,
    "right": IMAGES,
    "right_camera_info": INFOS,
    "odometry": (*POSES, "geometry_msgs/msg/TransformStamped"),
    "gps": ("sensor_msgs/msg/NavSatFix",),
    "tf": TRANSFORMS,
    "tf_static": TRANSFORMS,
}
COMPANIONS = ("camera_info", "depth", "right", "right_camera_info")  # Kept with an image as messages.
