<?xml version="1.0" encoding="UTF-8"?>
<!-- Asks publishers to send over UDP; see transport.py. It adds no transport, so ROS's own limits all hold. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="vpr" is_default_profile="true">
    <rtps>
      <defaultUnicastLocatorList>
        <locator><udpv4/></locator>
      </defaultUnicastLocatorList>
    </rtps>
  </participant>
</profiles>
