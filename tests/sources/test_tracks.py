"""GPX tracks and drones' subtitles, on the clocks of videos and photos."""

from datetime import datetime, timezone

import av
import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.sources.reading import notes, picture, read
from vpr.errors import VprError

NOON = 1_711_886_400  # 2024-03-31 12:00:00 UTC


def video(path, **tags):
    """Frames at 0 to 7 seconds."""
    with av.open(str(path), "w", options={"movflags": "use_metadata_tags"}) as container:
        container.metadata.update(tags)
        stream = container.add_stream("mpeg4", rate=1, width=64, height=48)
        for index in range(8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(index), "gray")))
        container.mux(stream.encode())
    return path


@pytest.fixture
def track(tmp_path):
    """A point every five seconds, at a latitude of 50 and a thousandth for each second past noon."""
    points = "".join(
        f'<trkpt lon="-1.5" lat="{50 + second / 1000}"><ele>12.5</ele>'
        f"<time>{datetime.fromtimestamp(NOON + second, timezone.utc):%Y-%m-%dT%H:%M:%SZ}</time></trkpt>"
        for second in range(-20, 41, 5)
    )
    path = tmp_path / "ride.GPX"
    path.write_text(
        '<?xml version="1.0"?><gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">'
        '<wpt lat="1" lon="1"><time>2024-03-31T12:00:12Z</time></wpt>'
        f'<trk><trkseg><trkpt lat="2" lon="2"/>{points}</trkseg></trk></gpx>'
    )
    return path


def seconds(frames):
    return [(frame.gps.latitude - 50) * 1000 for frame in frames]


@pytest.mark.parametrize(
    ("tags", "settings"),
    [
        ({"creation_time": "2024-03-31T12:00:10Z"}, {}),
        ({"creation_time": "2024-03-31T12:00:18Z", "com.android.version": "14"}, {}),
        (
            {
                "creation_time": "2025-01-01T00:00:00Z",
                "com.apple.quicktime.creationdate": "2024-03-31T14:00:10+0200",
            },
            {},
        ),
        ({"creation_time": "2024-03-31T14:00:10Z"}, {"time_offset": -7200}),
        ({"creation_time": "2016-01-01T00:00:00Z"}, {"start_time": "2024-03-31 07:00:10-05:00"}),
        ({}, {"start_time": str(NOON + 10)}),
    ],
)
def test_a_video_is_placed_on_a_track_and_among_poses_by_its_start(tmp_path, track, tags, settings):
    poses = tmp_path / "poses.csv"
    poses.write_text("time,x,y\n" + "".join(f"{NOON + second},{second},0\n" for second in range(30)))
    frames, source = read(video(tmp_path / "a.mp4", **tags), poses, geotags=track, **settings)
    assert seconds(frames) == pytest.approx(range(10, 18), abs=1e-3) and "12:00:10 UTC" in notes(source)
    assert [frame.pose[0, 3] for frame in frames] == pytest.approx(range(10, 18))
    assert (frames[0].stamp, frames[0].gps.longitude, frames[0].gps.altitude) == (0, -1.5, 12.5)


@pytest.mark.parametrize(
    ("tags", "complaint"),
    [
        ({}, "does not say when"),
        ({"creation_time": "2024-03-31T14:00:10Z"}, "starts at 2024-03-31 14:00:10 UTC"),
    ],
)
def test_a_video_that_misses_its_track_is_refused(tmp_path, track, tags, complaint):
    with pytest.raises(VprError, match=f"{complaint}.*source.start_time"):
        read(video(tmp_path / "a.mp4", **tags), geotags=track)


def test_photos_are_placed_on_a_track_by_their_exif_time(tmp_path, track):
    def photo(**zone):
        tags = {"DateTimeOriginal": "2024:03:31 14:00:12", "SubsecTimeOriginal": "25", **zone}
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif] = {ExifTags.Base[name]: value for name, value in tags.items()}
        Image.fromarray(picture(0)).save(tmp_path / "a.jpg", exif=exif)

    photo(OffsetTimeOriginal="+02:00")
    assert seconds(read(tmp_path, geotags=track)[0]) == pytest.approx([12.25], abs=1e-3)
    photo()
    with pytest.raises(VprError, match="time zone"):
        read(tmp_path, geotags=track)
    assert seconds(read(tmp_path, geotags=track, time_offset=-7200)[0]) == pytest.approx([12.25], abs=1e-3)


@pytest.mark.parametrize(
    ("cue", "altitude"),
    [
        (
            '<font size="28">1\n[latitude: {}] [longitude: -1.5] [rel_alt: 1.3 abs_alt: 80.5]</font>',
            80.5,
        ),
        ("[iso : 100] [latitude : {}] [longtitude : -1.5] [altitude: 80.5]", 80.5),
        ("HOME(-1.4,49.9) 2024.03.31 14:00:00\nGPS(-1.5,{},16) BAROMETER:1.9", np.nan),
        (
            "F/2.8, RTK (-1.5, {}, 19), HOME (-1.4, 49.9, 5.5m), F.PRY (2\u00b0, 1\u00b0, 0\u00b0)",
            np.nan,
        ),
        ("2024.03.31 14:00:00\nGPS({},-1.5,0.0M) BAROMETER:0.3M", np.nan),
        ("HOME(W: 1.4, N: 49.9)\nGPS(W: 1.5, N: {}, 12m)", np.nan),
    ],
)
def test_a_drones_subtitles_are_found_beside_its_video(tmp_path, cue, altitude):
    cues = (
        f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n{cue.format(50 + n / 1000)}\n\n" for n in range(8)
    )
    (tmp_path / "DJI_0001.SRT").write_text("".join(cues), "latin-1", newline="\r\n")
    frames, _ = read(video(tmp_path / "DJI_0001.MP4", creation_time="2024-03-31T12:00:10Z"))
    assert seconds(frames) == pytest.approx(range(8), abs=1e-3)
    np.testing.assert_equal((frames[3].gps.longitude, frames[3].gps.altitude), (-1.5, altitude))


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.srt", "1\n00:00:00,000 --> 00:00:01,000\nHello.", "no positions"),
        ("a.srt", "1\n00:00:00,000 --> 00:00:01,000\nGPS(39.9,16.3,69.8)", "or the longitude first"),
        ("a.gpx", '<gpx><rte><rtept lat="1" lon="2"/></rte></gpx>', "no positions"),
        ("a.gpx", "<gpx><trk>", "not a sound GPX"),
    ],
)
def test_unusable_tracks_are_refused(tmp_path, name, text, complaint):
    (tmp_path / name).write_text(text)
    with pytest.raises(VprError, match=complaint):
        read(video(tmp_path / "a.mp4"), geotags=tmp_path / name)
    assert read(tmp_path / "a.mp4")[0][0].gps is None
