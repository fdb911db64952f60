<!-- ROS 2: ros2 launch vpr_ros bag.launch.xml bag:=drive image:=/camera/image_raw
     It takes the arguments of camera.launch.xml too. -->
<launch>
  <arg name="bag"/>
  <arg name="speed" default="1"/>
  <arg name="delay" default="10" description="Seconds for the node to get ready"/>

  <set_env name="FASTRTPS_DEFAULT_PROFILES_FILE" value="$(env FASTRTPS_DEFAULT_PROFILES_FILE $(dirname)/fastdds.xml)"/>
  <!-- A recording can wait: long queues lose no frame. -->
  <include file="$(dirname)/camera.launch.xml">
    <arg name="queue_size" value="1000"/>
    <arg name="max_wait" value="2"/>
    <arg name="use_sim_time" value="true"/>
  </include>
  <executable cmd="ros2 bag play $(var bag) --clock --rate $(var speed) --delay $(var delay)" output="screen"/>
</launch>
