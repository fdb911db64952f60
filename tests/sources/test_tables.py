"""Pose lists and geotag tables, as people save them."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tests.sources.reading import matrix, notes, picture, read, turned
from vpr.errors import VprError
from vpr.sources.geotags import parse_at_name, read_geotags
from vpr.sources.poses import read_poses

STAMPS = [1_700_000_000.25, 1_700_000_001.5, 1_700_000_002.75]
POSES = [turned(1.5 * index, -2.25, 0.5, 0.1, -0.2, index) for index in range(3)]
LAYOUTS = {
    "": lambda t, p: [t, *p],
    "#timestamp tx ty tz qx qy qz qw": lambda t, p: [t, *p],
    "QW QX QY QZ Time[ms] X Y Z": lambda t, p: [p[6], *p[3:6], round(t * 1000), *p[:3]],
    "#timestamp[ns] p_RS_R_x p_RS_R_y p_RS_R_z q_RS_w q_RS_x q_RS_y q_RS_z v_RS_R_x": lambda t, p: [
        *(round(t * 100) * 10**7, *p[:3], p[6], *p[3:6], 0.0)
    ],
    "time x y z roll_deg pitch_deg yaw_deg": lambda t, p: [
        *(t, *p[:3], *Rotation.from_quat(p[3:]).as_euler("xyz", degrees=True))
    ],
    " ": lambda t, p: matrix(p)[:3].ravel(),
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def write(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return path

    return write


@given(
    separator=st.sampled_from([",", ";", "\t", " ", ", ", "   "]),
    comma=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    title=st.sampled_from(["", "\ufeff", "Drive 3, north loop\n", "# exported 2024\n\n"]),
    trailing=st.booleans(),
    quoted=st.booleans(),
)
@pytest.mark.parametrize("header", LAYOUTS)
def test_any_spelling_of_a_pose_list(table, header, separator, comma, newline, title, trailing, quoted):
    def cell(number):
        text = str(number).replace(".", ",") if comma and (quoted or "," not in separator) else str(number)
        return f'"{text}"' if quoted else text

    rows = [header.split()] + [
        map(cell, LAYOUTS[header](*sample)) for sample in zip(STAMPS, POSES, strict=True)
    ]
    text = title + newline.join(separator.join(row) + separator * trailing for row in rows)
    trajectory = read_poses(table(text))
    np.testing.assert_allclose(trajectory.poses, [matrix(pose) for pose in POSES], atol=1e-9)
    assert (
        trajectory.stamps is None if header == " " else trajectory.stamps == pytest.approx(STAMPS, abs=1e-6)
    )


@pytest.mark.parametrize("x", ["1,234.5", "1.234,5", "1\u00a0234,5", "\uff11234.5", "1.2345E+03"])
def test_grouped_digits(table, x):
    assert read_poses(table(f"x;y\n{x};0")).poses[0, 0, 3] == 1234.5


@pytest.mark.parametrize("time", ["14.11.2023 22:13:20", "11/14/2023 10:13:20 PM", "14 Nov 2023 22:13:20"])
def test_other_dates(table, time):
    assert read_poses(table(f"time,x,y\n{time},0,0")).stamps == [1_700_000_000]


def test_dates_are_times(table):
    text = (
        "time,x,y\n2023-11-14T22:13:20.25Z,0,0\n2023/11/14 22:13:21.5,1,0\n2023-11-14 18:43:22.75-03:30,2,0"
    )
    assert read_poses(table(text)).stamps == pytest.approx(STAMPS, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "no poses"),
        ("time,x,y\n", "no poses"),
        ("1 2 3 4\n2 2 3 4", "cannot tell what its 4 columns are"),
        ("1 0 0 0 0 0 0 1\n2 0 0 0 0 0 1\n3 0 0 0 0 0 0 1", "line 2: 7 values"),
        ("1 0 0 0 5 6 7 1", "line 1: .* not a unit quaternion"),
        ("1 2 3 4 5 6 7 8 9 10 11 12", "not a 3x4 pose"),
        ("time,x,y,yaw\n1,0,0,90", "yaw_deg"),
        ("IMAGE;X;Y;Heading\na.jpg;0;0;1,5", "'Heading' may turn either way"),
        ("time,x,y\n1,0,zero", "line 2: 'zero' is not a number"),
        ("time,x,y\n01/02/2024 10:00:00,0,0", "day or the month first"),
        ("time,x,y\n45366.41667,0,0\n45366.41668,1,0", "day numbers"),
        ('time,x,y\n1,"334,416",0.5', "thousands or decimals"),
        ("time,x,y\n#REF!,1,2\n2,3,4", "line 2"),
        ("time,x,y\n1,0,5,2,5", "5 values under 3 titles"),
        ("time,x,y\n1.7E+18,0,0\n1.7E+18,1,0\n1.7E+18,2,0", "rounded"),
    ],
)
def test_unclear_pose_lists_are_refused(table, text, complaint):
    with pytest.raises(VprError, match=complaint):
        read_poses(table(text))


def test_other_text_encodings_are_named(table):
    with pytest.raises(VprError, match="UTF-8"):
        read_poses(table("time,x,y\n1,2,3", "utf-16"))


def test_poses_and_geotags_reach_the_frames(tmp_path, table):
    for name in ("1.png", "2.png", "10.png"):
        cv2.imwrite(str(tmp_path / name), picture(0))
    (tmp_path / "2.png").write_bytes(b"")
    frames, _ = read(tmp_path, table("time,x,y\n5,1,0\n6,2,0\n7,3,0"))
    assert [(frame.stamp, frame.pose[0, 3]) for frame in frames] == [(5, 1), (7, 3)]
    frames, source = read(tmp_path, table("image,x,y\n10.PNG,4,0"))
    assert frames[0].pose is None and frames[1].pose[0, 3] == 4 and "no pose for 1 of 2" in notes(source)
    with pytest.raises(VprError, match="2 poses for 3 frames"):
        read(tmp_path, table("x,y\n1,0\n2,0"))
    frames, _ = read(tmp_path, rate=4, geotags=table("time,lat,lon\n1,11,20\n0,10,20"))
    assert [frame.gps.latitude for frame in frames] == [10, 10.5]


@pytest.mark.parametrize(
    "text",
    [
        "image,latitude,longitude\ncaf\u00e9 1.jpg,-33.86,151.21",
        "Photos 2024;;\n;;\nLon;Lat;File name\n151,21;\u221233,86;C:\\photos\\CAFE\u0301 1.JPG\n;;other.jpg",
        'SourceFile,GPSLatitude,GPSLongitude\n./caf\u00e9 1.jpg,"33 deg 51\' 36.00"" S",151\u00b012.6\'E',
        "name\tlat\tlat_ref\tlng\ncaf\u00e9 1\t33.86\tSouth\t151.21",
        "image,easting,northing,zone\ncaf\u00e9 1.jpg,334416.4,6251925.4,56H",
        "image,lat,lon\na/caf\u00e9 1.jpg,1,2\nphotos/caf\u00e9 1.jpg,-33.86,151.21",
    ],
)
def test_any_spelling_of_a_geotag(table, text):
    geotags = read_geotags(table(text))
    fix = geotags.find(Path("photos/caf\u00e9 1.jpg"))
    assert (fix.latitude, fix.longitude) == pytest.approx((-33.86, 151.21), abs=1e-5)
    assert geotags.find(Path("photos/other.jpg")) is None


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a.jpg,10,20", "columns titled"),
        ("image,lat,lon\na.jpg,151,-33", "line 2: .* no position"),
        ("image,lat,lon\na.jpg,10 E,20 N", "order of the columns"),
        ("image,lat,lon\na.jpg,10,20\nA.jpg,11,20", "several positions"),
        ("image,east,north,zone\na.jpg,334416,6251925,56S", "for the south"),
    ],
)
def test_unclear_geotags_are_refused(table, text, complaint):
    with pytest.raises(VprError, match=complaint):
        read_geotags(table(text)).find(Path("a.jpg"))


def test_at_names():
    name = parse_at_name("/x@1@2@/@0334416.40@6251925.40@56@H@@@None@@229@@@@20200101@@.jpg")
    assert (name.east, name.panorama, name.heading, name.timestamp) == (334416.4, "", 229, "20200101")
    assert (name.fix().latitude, name.fix().longitude) == pytest.approx((-33.86, 151.21), abs=1e-5)
    assert parse_at_name("@5@6@.jpg").fix() is None
    assert parse_at_name("me@5@6@.jpg") is None and parse_at_name("@nan@6@.jpg") is None
