"""Live ROS 1 and ROS 2 nodes."""
