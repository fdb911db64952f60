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


@pytest.mark.parametrize(
    "text",
    [
        "time,x [mm],y [mm],z [mm],yaw [deg]\n1700000000.25,1524,3048,6096,90",
        "time x [ft] y (in feet) z [ft] yaw [\u00b0]\n1700000000.25 5 10 20 90",
        "Time (milliseconds);X_cm;Y/cm;Height in inches;thetaDeg\n1700000000250;152,4;304,8;240;90",
        "sec,nanosec,x,y,alt,yaw_deg\n1700000000,250000000,1.524,3.048,6.096,90",
        "tv_usec,tv_sec,east,north,up,yaw_deg\n250000,1700000000,1.524,3.048,6.096,90",
        "header.stamp.secs,header.stamp.nsecs,x,y,z,yaw_deg\n1700000000,250000000,1.524,3.048,6.096,90",
        "time_s,time_\u00b5s,x,y,z,yaw_deg\n1700000000.25,1700000000250000,1.524,3.048,6.096,90",
        "date,time (UTC),x,y,z,height,yaw_deg\n2023-11-14,22:13:20.25,1.524,3.048,6.096,7,90",
        ",time,x,y,z,yaw_deg,speed [m/s],frameId,who\n0,1700000000.25,1.524,3.048,6.096,90,1,2,me",
        "t,r11,r12,r13,x_ft,r21,r22,r23,y_ft,r31,r32,r33,z_ft\n1700000000.25,0,-1,0,5,1,0,0,10,0,0,1,20",
        "1700000000250000000,1.524,3.048,6.096,0.70711,0,0,0.70711,",  # VINS-Mono
        "1700000000250000000,1.524,3.048,6.096,0.70711,0,0,0.70711,1,2,3,",  # VINS-Fusion
        "1700000000250000000.000000 1.524 3.048 6.096 0 0 0.70711 0.70711",  # ORB-SLAM3
    ],
)
def test_a_column_is_read_with_all_that_its_title_says(table, text):
    trajectory = read_poses(table(text))
    assert trajectory.stamps == pytest.approx([1_700_000_000.25], abs=1e-6)
    np.testing.assert_allclose(
        trajectory.poses[0], matrix(turned(1.524, 3.048, 6.096, 0, 0, np.pi / 2)), atol=1e-9
    )


@pytest.mark.parametrize(
    ("unit", "seconds"), [("(milliseconds)", 1.5), ("[\u03bcs]", 0.0015), ("min", 90_000)]
)
def test_short_times_take_their_unit_from_the_title(table, unit, seconds):
    assert read_poses(table(f"time {unit},x,y\n1500,0,0")).stamps == pytest.approx([seconds])


@pytest.mark.parametrize(
    "text",
    [
        "Latitude (N),Longitude (W),altitude (feet)\n40.7,74.0,-300",
        "lat [rad],lon [rad],height\n0.7103490,-1.2915436,-91.44",
        "latitudeE7,longitudeE7,Elevation (m above sea level)\n407000000,-740000000,-91.44",
        "Lat (\u00b0N),lon_deg_west,z_cm\n40.7,74,-9144",
        "lat,NS,lon,EW,GPSAltitude,GPSAltitudeRef\n40.7,N,74,W,91.44,1",
        "lat (decimal degrees),lon (WGS84),alt\n40.7,-74,91.44 m Below Sea Level",
    ],
)
def test_a_geotag_is_read_with_all_that_its_titles_say(table, text):
    fix = read_geotags(table("image," + text.replace("\n", "\na.jpg,"))).find(Path("a.jpg"))
    assert (fix.latitude, fix.longitude, fix.altitude) == pytest.approx((40.7, -74, -91.44), abs=1e-5)


def test_an_images_height_is_no_altitude(table):
    fix = read_geotags(table("image,width,height,lat,lon\na.jpg,640,480,1,2")).find(Path("a.jpg"))
    assert np.isnan(fix.altitude)


def test_images_of_one_name_in_several_folders(tmp_path, table):
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
        cv2.imwrite(str(tmp_path / folder / "1.png"), picture(0))
    both = table("image,x,y,lat,lon\nb/1.png,1,2,3,4")
    frames, _ = read(tmp_path, both, recursive=True, geotags=both)
    assert [(frame.name, frame.pose is not None, bool(frame.gps)) for frame in frames] == [
        ("a/1.png", False, False),
        ("b/1.png", True, True),
    ]
    with pytest.raises(VprError, match="add the folders"):
        read(tmp_path, table("image,x,y\n1.png,1,2"), recursive=True)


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
        ("IMAGE;X;Y;Heading\na.jpg;0;0;1,5", "'Heading' is not known"),
        ("time,x,y,depth\n1,0,0,3", "'depth' is not known"),
        ("time,north,east,down\n1,0,0,3", "'down' is not known"),
        ("time,x,y,z,rx,ry,rz\n1,0,0,0,0,0,1", "'rx' is not known"),
        ("time,x,y,z,q0,q1,q2,q3\n1,0,0,0,1,0,0,0", "'q0' is not known"),
        ("time,x,y,z,phi,theta,psi\n1,0,0,0,0,0,1", "'phi' is not known"),
        ("time,x,y,z,qx,qy,qz\n1,0,0,0,0,0,1", "'qx' needs the rest"),
        ("time,x,y,z,x,y,z,w\n1,0,0,0,0,0,0,1", "'x' and 'x' could each be x"),
        ("time,x [px],y [px]\n1,0,0", r"'x \[px\]' has a unit or remark"),
        ("time,x,y,z (down)\n1,0,0,1", r"'z \(down\)' has a unit or remark"),
        ("time,x (north),y (east)\n1,0,0", r"'x \(north\)' has a unit or remark"),
        ('time,x,y,"yaw (deg, cw)"\n1,0,0,1', "yaw .* has a unit or remark"),
        ("time (UTC-5),x,y\n2024-03-31 10:00:00,0,0", "time .* has a unit or remark"),
        ("time,x,y,z [mm]\n1,0,0,1", "'x' has no unit"),
        ("time,x,y,robot_heading\n1,0,0,3", "'robot_heading' is not known"),
        ("1403715273262143000;0;0;0;1;0;0;0", "may be qw qx qy qz"),
        ("12500000000,0,0,0,1,0,0,0,", "may be qw qx qy qz"),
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
        ("hour,min,sec,lat,lon\n1,2,3,40,74", "'hour' is a part of the time"),
        ("image,lat,lon (W)\na.jpg,40,-74", "may lie on either side"),
        ("image,lat,lon (-W)\na.jpg,40,74", "has a unit or remark"),
        ("image,lat,lon [rad]\na.jpg,0.7,1.2", "'lat' has no unit"),
        ("image,lat,lon,rel_alt\na.jpg,40,74,12", "'rel_alt' may be an altitude"),
    ],
)
def test_unclear_geotags_are_refused(table, text, complaint):
    with pytest.raises(VprError, match=complaint):
        read_geotags(table(text)).find(Path("a.jpg"))


def test_at_names():
    name = parse_at_name("/x@1@2@/@0334416.40@6251925.40@56@H@@@None@@229@@@@20200101@@.jpg")
    assert (name.east, name.panorama, name.heading, name.timestamp) == (334416.4, "", 229, "20200101")
    assert (name.fix().latitude, name.fix().longitude) == pytest.approx((-33.86, 151.21), abs=1e-5)
    assert parse_at_name("@@@@@36.6@120.4@.jpg").fix().longitude == 120.4
    assert parse_at_name("@5@6@.jpg").fix() is None
    assert parse_at_name("me@5@6@.jpg") is None and parse_at_name("@nan@6@.jpg") is None
