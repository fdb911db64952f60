<!-- ROS 1: roslaunch vpr_ros bag.launch bag:=$PWD/drive.bag image:=/camera/image_raw -->
<launch>
  <arg name="bag" doc="Absolute path"/>
  <arg name="speed" default="1"/>
  <arg name="stop" default="true" doc="End the launch with the bag"/>
  <arg name="image" default="/camera/image_raw" doc="Image or CompressedImage"/>
  <arg name="camera_info" default="" doc="Default: beside the image"/>
  <arg name="depth" default="" doc="Registered to the image"/>
  <arg name="right" default="" doc="The right image of a stereo pair"/>
  <arg name="right_camera_info" default="" doc="Default: beside the right image"/>
  <arg name="odom" default="/odom" doc="Or none"/>
  <arg name="gps" default="/gps/fix" doc="Or none"/>
  <arg name="map" default="" doc="Absolute path of the map to write or resume"/>
  <arg name="localise" default="false" doc="Only read the map"/>
  <arg name="recording" default="" doc="This drive's name in the map"/>
  <arg name="preset" default=""/>
  <arg name="config" default="" doc="Absolute path of a YAML file of settings"/>
  <arg name="rviz" default="false"/>

  <param name="/use_sim_time" value="true"/>
  <!-- A recording can wait: long queues lose no frame. -->
  <include file="$(dirname)/camera.launch" pass_all_args="true">
    <arg name="queue_size" value="1000"/>
    <arg name="max_wait" value="2"/>
    <arg name="required" value="true"/>
  </include>

  <!-- The player waits until each of its topics has a subscriber, so it is given only the node's. -->
  <arg name="infos" value="$(eval ' '.join(info or topic.replace('/compressed', '').rpartition('/')[0] + '/camera_info'
    for topic, info in ((image, camera_info), (right, right_camera_info)) if topic))"/>
  <node pkg="rosbag" type="play" name="vpr_player" required="$(arg stop)"
        args="--quiet --clock --wait-for-subscribers --rate $(arg speed) '$(arg bag)' --topics
              $(arg image) $(arg infos) $(arg depth) $(arg right) $(arg odom) $(arg gps) /tf_static"/>
</launch>
