<!-- ROS 1: roslaunch vpr_ros camera.launch image:=/camera/image_raw -->
<launch>
  <arg name="image" default="" doc="Several with commas. Default: as config says, else camera/image_raw"/>
  <arg name="camera_info" default="" doc="Default: beside the image"/>
  <arg name="depth" default="" doc="Registered to the image"/>
  <arg name="right" default="" doc="The right image of a stereo pair"/>
  <arg name="right_camera_info" default="" doc="Default: beside the right image"/>
  <arg name="odom" default="" doc="Default: odom. Or none"/>
  <arg name="gps" default="" doc="Default: gps/fix. Or none"/>
  <arg name="map" default="" doc="Absolute path of the map to write or resume"/>
  <arg name="localise" default="false" doc="Only read the map"/>
  <arg name="recording" default="" doc="This drive's name in the map"/>
  <arg name="publish_tf" default="" doc="From map to odom. Default: false"/>
  <arg name="start_recording" default="" doc="A hint: the recording on whose ground the robot starts"/>
  <arg name="preset" default=""/>
  <arg name="config" default="" doc="Absolute path of a YAML file of settings"/>
  <arg name="queue_size" default=""/>
  <arg name="max_wait" default=""/>
  <arg name="name" default="vpr" doc="Another for each further node"/>
  <arg name="namespace" default=""/>
  <arg name="rviz" default="false"/>
  <arg name="required" default="false" doc="End the launch if the node ends"/>

  <!-- roslaunch refuses an empty ns, and / would undo that of a file which includes this one. -->
  <include if="$(eval namespace != '')" file="$(dirname)/camera.launch" ns="$(arg namespace)" pass_all_args="true">
    <arg name="namespace" value=""/>
  </include>
  <group if="$(eval namespace == '')">
    <node pkg="vpr_ros" type="vpr_node" name="$(arg name)" args="--ros 1" output="screen" clear_params="true"
          required="$(arg required)">
      <remap from="default_image" to="camera/image_raw"/>
      <param name="source/image_topic" value="$(arg image)"/>
      <param name="source/camera_info_topic" value="$(arg camera_info)"/>
      <param name="source/depth_topic" value="$(arg depth)"/>
      <param name="source/right_topic" value="$(arg right)"/>
      <param name="source/right_camera_info_topic" value="$(arg right_camera_info)"/>
      <param name="source/odometry_topic" value="$(arg odom)"/>
      <param name="source/gps_topic" value="$(arg gps)"/>
      <param name="map" value="$(arg map)" type="str"/>
      <param name="localise" value="$(arg localise)"/>
      <param name="recording" value="$(arg recording)" type="str"/>
      <param name="node/publish_tf" value="$(arg publish_tf)"/>
      <param name="graph/start_recording" value="$(arg start_recording)" type="str"/>
      <param name="preset" value="$(arg preset)"/>
      <param name="config" value="$(arg config)"/>
      <param name="node/queue_size" value="$(arg queue_size)"/>
      <param name="node/max_wait" value="$(arg max_wait)"/>
    </node>
    <node if="$(arg rviz)" pkg="rviz" type="rviz" name="$(arg name)_rviz" args="-d '$(dirname)/ros1.rviz'">
      <remap from="/vpr/markers" to="$(arg name)/markers"/>
      <remap from="/vpr/pair" to="$(arg name)/pair"/>
    </node>
  </group>
</launch>
