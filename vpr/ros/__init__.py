"""The live node: one streaming core, and a thin link to each generation of ROS."""
