# No wheel has ROS 2's tf2_msgs, so .ci/install-ros builds the one message that the node uses.
cmake_minimum_required(VERSION 3.20)
project(tf2_msgs)
set(BUILD_SHARED_LIBS ON)  # All that ament_cmake_ros would do.
file(WRITE ${CMAKE_BINARY_DIR}/ament_cmake_rosConfig.cmake "")
set(ament_cmake_ros_DIR ${CMAKE_BINARY_DIR})
find_package(ament_cmake REQUIRED)
foreach(part cmake generator_c generator_cpp typesupport_fastrtps_cpp typesupport_fastrtps_c typesupport_c generator_py)
  find_package(rosidl_${part} REQUIRED)
endforeach()
find_package(geometry_msgs REQUIRED)
foreach(package builtin_interfaces std_msgs geometry_msgs)  # The wheels name their builder's Python headers.
  set_property(TARGET ${package}::${package}__rosidl_generator_py PROPERTY INTERFACE_INCLUDE_DIRECTORIES "")
endforeach()
rosidl_generate_interfaces(tf2_msgs msg/TFMessage.msg DEPENDENCIES geometry_msgs)
ament_package()
