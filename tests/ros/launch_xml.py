"""A stand-in for ROS 2's `launch`, which no package index has."""

import re
from xml.etree import ElementTree

import yaml

from tests.ros.conftest import LAUNCH


def node_command(file, **arguments):
    """The node's command as `ros2 launch` would make it."""
    launch = ElementTree.parse(LAUNCH / file).getroot()
    if (include := launch.find("include")) is not None:
        passed = {arg.get("name"): arg.get("value") for arg in include}
        return node_command(include.get("file").removeprefix("$(dirname)/"), **passed | arguments)
    defaults = {arg.get("name"): arg.get("default") for arg in launch.findall("arg")}
    assert set(arguments) <= set(defaults)
    values, node = defaults | arguments, launch.find("node")
    assert node.get("pkg") == ElementTree.parse(LAUNCH / "package.xml").findtext("name")

    def fill(text):
        return re.sub(r"\$\(var (\w+)\)", lambda found: str(values[found[1]]), text)

    words = re.findall(r"(?:\$\(.*?\)|\S)+", node.get("args"))
    command = [LAUNCH / node.get("exec"), *map(fill, words), "--ros-args"]
    command += ["-r", f"__node:={fill(node.get('name'))}", "-r", f"__ns:=/{fill(node.get('namespace'))}"]
    for remap in node.findall("remap"):
        command += ["-r", f"{remap.get('from')}:={fill(remap.get('to'))}"]
    for parameter in node.findall("param"):
        value = fill(parameter.get("value"))
        assert isinstance(yaml.safe_load(value), bool | int | float | str), "launch would refuse this value"
        command += ["-p", f"{parameter.get('name')}:={value}"]
    return command
