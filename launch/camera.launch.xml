<!-- ROS 2: ros2 launch vpr_ros camera.launch.xml image:=/camera/image_raw -->
<launch>
  <arg name="image" default="unset" description="Several with commas. Default: as config says, else camera/image_raw"/>
  <arg name="camera_info" default="unset" description="Default: beside the image"/>
  <arg name="depth" default="unset" description="Registered to the image"/>
  <arg name="right" default="unset" description="The right image of a stereo pair"/>
  <arg name="right_camera_info" default="unset" description="Default: beside the right image"/>
  <arg name="odom" default="unset" description="Default: odom. Or none"/>
  <arg name="gps" default="unset" description="Default: gps/fix. Or none"/>
  <arg name="map" default="unset" description="Path of the map to write or resume"/>
  <arg name="localise" default="false" description="Only read the map"/>
  <arg name="recording" default="unset" description="This drive's name in the map"/>
  <arg name="publish_tf" default="unset" description="From map to odom. Default: false"/>
  <arg name="start_recording" default="unset" description="A hint: the recording on whose ground the robot starts"/>
  <arg name="preset" default="unset"/>
  <arg name="config" default="unset" description="Path of a YAML file of settings"/>
  <arg name="queue_size" default="unset"/>
  <arg name="max_wait" default="unset"/>
  <arg name="name" default="vpr" description="Another for each further node"/>
  <arg name="namespace" default=""/>
  <arg name="rviz" default="false"/>
  <arg name="use_sim_time" default="false"/>

  <!-- Names go as options: as a parameter, 2027-01-02 would be taken for a date, and 08 for a number. -->
  <node pkg="vpr_ros" exec="vpr_node" name="$(var name)" namespace="$(var namespace)" output="screen"
        args="--ros 2 --map $(var map) --recording $(var recording) --start $(var start_recording)">
    <remap from="default_image" to="camera/image_raw"/>
    <param name="source.image_topic" value="$(var image)"/>
    <param name="source.camera_info_topic" value="$(var camera_info)"/>
    <param name="source.depth_topic" value="$(var depth)"/>
    <param name="source.right_topic" value="$(var right)"/>
    <param name="source.right_camera_info_topic" value="$(var right_camera_info)"/>
    <param name="source.odometry_topic" value="$(var odom)"/>
    <param name="source.gps_topic" value="$(var gps)"/>
    <param name="localise" value="$(var localise)"/>
    <param name="node.publish_tf" value="$(var publish_tf)"/>
    <param name="preset" value="$(var preset)"/>
    <param name="config" value="$(var config)"/>
    <param name="node.queue_size" value="$(var queue_size)"/>
    <param name="node.max_wait" value="$(var max_wait)"/>
    <param name="use_sim_time" value="$(var use_sim_time)"/>
  </node>
  <node if="$(var rviz)" pkg="rviz2" exec="rviz2" name="$(var name)_rviz" namespace="$(var namespace)"
        args="-d $(dirname)/ros2.rviz">
    <remap from="/vpr/markers" to="$(var name)/markers"/>
    <remap from="/vpr/pair" to="$(var name)/pair"/>
  </node>
</launch>
