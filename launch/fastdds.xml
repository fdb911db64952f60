<?xml version="1.0" encoding="UTF-8"?>
<!-- Shared memory for raw images: 32 MiB in place of 512 KiB. It helps only if the publisher has it too, in
     FASTRTPS_DEFAULT_PROFILES_FILE. It adds no network transport, so ROS's own limits all hold. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>images</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>images</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
