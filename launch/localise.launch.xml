<!-- ROS 2: ros2 launch vpr_ros localise.launch.xml map:=$PWD/site.map image:=/camera/image_raw
     It takes the arguments of camera.launch.xml too. -->
<launch>
  <arg name="map" description="Path of the map"/>
  <include file="$(dirname)/camera.launch.xml">
    <arg name="localise" value="true"/>
    <arg name="publish_tf" value="true"/>
  </include>
</launch>
