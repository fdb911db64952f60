<!-- ROS 1: roslaunch vpr_ros localise.launch map:=$PWD/site.map image:=/camera/image_raw
     It takes the arguments of camera.launch too. -->
<launch>
  <arg name="map" doc="Absolute path"/>
  <include file="$(dirname)/camera.launch" pass_all_args="true">
    <arg name="localise" value="true"/>
    <arg name="publish_tf" value="true"/>
  </include>
</launch>
