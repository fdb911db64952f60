<!-- ROS 1: roslaunch vpr_ros bag.launch bag:=$PWD/drive.bag image:=/camera/image_raw -->
<launch>
  <arg name="bag" doc="Absolute path"/>
  <arg name="speed" default="1"/>
  <arg name="stop" default="true" doc="End the launch with the bag"/>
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
  <arg name="preset" default=""/>
  <arg name="config" default="" doc="Absolute path of a YAML file of settings"/>
  <arg name="name" default="vpr" doc="Another for each further node"/>
  <arg name="namespace" default=""/>
  <arg name="rviz" default="false"/>

  <param name="/use_sim_time" value="true"/>
  <!-- A recording can wait: long queues lose no frame. -->
  <include file="$(dirname)/camera.launch" pass_all_args="true">
    <arg name="queue_size" value="1000"/>
    <arg name="max_wait" value="2"/>
    <arg name="required" value="true"/>
  </include>

  <node pkg="rosbag" type="play" name="$(anon vpr_player)" required="$(arg stop)"
        launch-prefix="'$(dirname)/vpr_play' '$(arg namespace)' '$(arg name)'"
        args="--quiet --clock --wait-for-subscribers --rate $(arg speed) '$(arg bag)'"/>
</launch>
