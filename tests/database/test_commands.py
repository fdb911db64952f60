"""`vpr map` and `vpr query`, on rendered photos."""

import csv
import io
import json
import shutil
import sqlite3
from contextlib import closing, redirect_stdout
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image
from pyproj import Geod, Proj

import vpr
from vpr.cli.app import app
from vpr.database.place import Place
from vpr.database.position import estimate_position
from vpr.demo.drive import Drive

GEOD = Geod(ellps="WGS84")
AWKWARD = "=<b>é #1'.jpg"


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def metres(row, latitude, longitude):
    return GEOD.inv(float(row["longitude"]), float(row["latitude"]), longitude, latitude)[2]


def save_with_exif(image, path, latitude, longitude):
    """On its side, as a phone saves it."""
    exif, gps = Image.Exif(), ExifTags.GPS
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.IFD.GPSInfo] = {
        gps.GPSLatitudeRef: "NS"[latitude < 0],
        gps.GPSLatitude: (abs(latitude), 0, 0),
        gps.GPSLongitudeRef: "EW"[longitude < 0],
        gps.GPSLongitude: (abs(longitude), 0, 0),
    }
    Image.fromarray(np.rot90(image[..., ::-1])).save(path, exif=exif, quality=90)


def run(*arguments):
    """A command in this process, which is quicker than `cli`."""
    with redirect_stdout(io.StringIO()) as output:
        app(list(map(str, arguments)), standalone_mode=False)
    return output.getvalue()


@pytest.fixture(scope="module")
def views():
    drive = Drive(rate=1, size=(320, 240), laps=1, depth=False)
    return [drive[index].image for index in range(0, 64, 8)]


@pytest.fixture(scope="module")
def site(views, tmp_path_factory):
    """A map with positions from every kind of source, and the truth for each view."""
    root = tmp_path_factory.mktemp("site")
    (photos := root / "photos").mkdir()
    truth = {
        0: (-16.8, 179.99995),
        1: (-16.8, -179.99),
        2: (51.5, -0.0001),
        3: (51.5, 0.001),
        4: (48.1, 11.5),
    }
    for number in (0, 1):
        save_with_exif(views[number], photos / f"IMG_{number}.JPG", *truth[number])
    for number, zone in ((2, 30), (3, 31)):
        east, north = Proj(proj="utm", zone=zone, ellps="WGS84")(*truth[number][::-1])
        cv2.imwrite(str(photos / f"@{east:010.2f}@{north:010.2f}@{zone}@U@@@@@@@@@@@.jpg"), views[number])
    save_with_exif(views[4], photos / AWKWARD, 1, 1)
    (root / "tags.csv").write_text(f"image,lat,lon\n{AWKWARD},48.1,11.5\n", "utf-8")
    cv2.imwrite(str(photos / "untagged.png"), views[5])
    cv2.imwrite(str(photos / "lens cap.png"), views[5] * 0)
    (photos / "broken.jpg").write_bytes(b"no image")
    output = run("map", "build", photos, "--geotags", root / "tags.csv", "--map", root / "site.map")
    return root, truth, output


def test_build_accounts_for_every_photo(site, cli):
    root, _, output = site
    for line in (
        "6 added",
        "1 without a position",
        "1 skipped as blank",
        "1 skipped as unreadable",
        "6 places",
    ):
        assert line in output
    summary = json.loads(cli("map", "info", root / "site.map", "--json"))
    assert (summary["places"], summary["format"]) == (6, 2)
    assert [(entry["name"], entry["with_gps"]) for entry in summary["recordings"]] == [("photos", 5)]


def test_building_again_adds_only_what_changed(site, views, tmp_path):
    root = Path(shutil.copytree(site[0], tmp_path / "site"))
    cv2.imwrite(str(root / "photos" / "0.png"), views[6])
    (root / "tags.csv").write_text(f"image,lat,lon\n{AWKWARD},48.2,11.5\n", "utf-8")
    output = run("map", "build", root / "photos", "--geotags", root / "tags.csv", "--map", root / "site.map")
    assert "5 already in the map" in output and "1 added" in output and "1 moved" in output
    with vpr.LoopDetector.from_preset(map_path=root / "site.map", read_only=True) as detector:
        assert len({place.id for place in detector.database}) == len(detector.database) == 7
        assert detector.locate(views[4])[0].place.gps.latitude == 48.2


def test_building_again_without_the_table_keeps_its_positions(site, views, tmp_path):
    root = Path(shutil.copytree(site[0], tmp_path / "site"))
    (root / "tags.csv").write_text("image,lat,lon\nuntagged.png,10,20\n")
    build = "map", "build", root / "photos", "--map", root / "site.map"
    run(*build, "--geotags", root / "tags.csv")
    save_with_exif(views[0], root / "photos" / "IMG_0.JPG", 30, 40)
    Image.fromarray(views[1][..., ::-1]).save(root / "photos" / "IMG_1.JPG", quality=90)
    output = run(*build)
    assert "1 moved" in output and "1 kept at a saved position" in output
    with vpr.LoopDetector.from_preset(map_path=root / "site.map", read_only=True) as detector:
        latitudes = {place.name: place.gps.latitude for place in detector.database if place.gps}
    expected = {AWKWARD: 48.1, "untagged.png": 10, "IMG_0.JPG": 30, "IMG_1.JPG": -16.8}
    assert {name: latitudes[name] for name in expected} == pytest.approx(expected)


def test_every_command_says_what_it_evicted(site, tmp_path):
    root, three = site[0], "--set=database.capacity=3"
    assert "3 evicted" in run("map", "build", root / "photos", three, "--map", tmp_path / "built.map")
    assert "3 evicted" in run("map", "merge", root / "site.map", three, "--map", tmp_path / "merged.map")
    assert "Evicted  3 places" in run("run", root / "photos", three, "--out", tmp_path / "out")
    assert "3 (3 evicted)" in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "Evicted" not in run("run", root / "photos", "--out", tmp_path / "out")


def test_a_damaged_map_is_found_out_and_salvaged(site, views, cli, tmp_path):
    saved, damaged = site[0] / "site.map", tmp_path / "damaged.map"
    assert "6 places, all sound" in run("map", "verify", saved)
    with closing(sqlite3.connect(shutil.copy(saved, damaged), isolation_level=None)) as connection:
        connection.execute("UPDATE places SET stamp = 0 WHERE name LIKE '%IMG_0%'")
    for command in ("verify", "info"):
        assert "vpr map salvage" in cli("map", command, damaged, fails=True)
    assert "1 lost" in run("map", "salvage", damaged, "--map", tmp_path / "first.map")

    with closing(sqlite3.connect(damaged, isolation_level=None)) as connection:
        connection.execute("UPDATE meta SET value = zeroblob(99) WHERE name = 'encoder'")
    again = "map", "salvage", damaged, "--map", tmp_path / "second.map"
    for options, message in (((), "lost its encoder"), (("--preset", "sde"), "another encoder")):
        with pytest.raises(vpr.VprError, match=message):
            run(*again, *options)
    assert "5 sound" in run(*again, "--preset", "fast")
    with vpr.LoopDetector.from_preset(map_path=tmp_path / "second.map", read_only=True) as detector:
        assert detector.locate(views[4])[0].place.gps.latitude == 48.1


def test_a_trained_folder_can_be_moved(site, views, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("body.png", np.tri(48, 64, 30, np.uint8) * 255)
    chosen = "encoder.words=8", "encoder.mask=body.png", f"source.geotags={site[0] / 'tags.csv'}"
    run("train", site[0] / "photos", *(f"--set={each}" for each in chosen), "--out", "mine")
    overrides = {"encoder.words": 8, "encoder.mask": "body.png", "encoder.model": "mine/model.npz"}
    expected = vpr.Encoder.from_preset(overrides=overrides).encode(views[0])
    Path("body.png").unlink()
    Path("mine").rename("moved")
    Path("model.npz").write_text("another")
    assert str(tmp_path.parent) not in Path("moved/config.yaml").read_text("utf-8")
    encoder = vpr.Encoder(vpr.load_settings(file="moved/config.yaml"))
    np.testing.assert_array_equal(encoder.encode(views[0]), expected)
    with pytest.raises(vpr.VprError, match="not a vpr model"):
        encoder.model.save("model.npz")
    encoder.model.save("moved/model.npz")


def test_query_gives_positions_ranks_and_pictures(site, views, cli, tmp_path):
    root, truth, _ = site
    (queries := tmp_path / "queries").mkdir()
    for number in range(6):
        cv2.imwrite(str(queries / f"{number}.png"), views[number][8:, 10:] // 2)
    cv2.imwrite(str(queries / "6.png"), views[0] * 0)
    (queries / "7.png").write_bytes(b"no image")
    save_with_exif(views[1], queries / "8.jpg", *truth[0])  # A wrong geotag must not steer the search.
    output = cli("query", root / "site.map", queries, "--top", 3, "--out", tmp_path / "out")

    positions = rows(tmp_path / "out" / "positions.csv")
    assert [metres(positions[number], *truth[number]) for number in truth] == pytest.approx([0] * 5, abs=0.05)
    assert [row["latitude"] for row in positions[5:8]] == [""] * 3
    assert "no match" in positions[6]["note"] and "skipped" in positions[7]["note"]
    assert float(positions[8]["error"]) == pytest.approx(metres(positions[1], *truth[0]), abs=0.1)
    predictions = rows(tmp_path / "out" / "predictions.csv")
    assert [(row["rank"], row["match"]) for row in predictions[12:13]] == [("1", f"./{AWKWARD}")]
    assert "48.100000, 11.500000" in output
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert page.count("data:image/jpeg") == 8 + len(predictions)
    assert "<b>é" not in page and "&lt;b&gt;é" in page


def test_with_tiles_query_says_which_part_of_a_place_matched(data, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for number in (20, 90, 150):
        shutil.copy(data / "gardens_point" / "day_left" / f"Image{number:03}.jpg", photos)
    cv2.imwrite(str(tmp_path / "part.png"), cv2.imread(str(photos / "Image090.jpg"))[:360, 320:])
    run("map", "build", photos, "--preset", "multivlad", "--map", tmp_path / "tiled.map")
    run("query", tmp_path / "tiled.map", tmp_path / "part.png", "--out", tmp_path / "out")
    best = rows(tmp_path / "out" / "predictions.csv")[0]
    assert best["match"] == "Image090.jpg"
    edges = [float(best[edge]) for edge in ("left", "top", "right", "bottom")]
    assert edges == pytest.approx([1 / 3, 0, 1, 2 / 3], abs=0.2)


@pytest.mark.parametrize(
    ("first", "second", "middle"),
    [((-16.8, 179.9999), (-16.8, -179.9999), (-16.8, 180)), ((51.5, 359.9999), (51.5, 0.0001), (51.5, 0))],
)
def test_an_estimate_lies_between_its_places_across_any_border(first, second, middle):
    places = [Place(0, "r", gps=vpr.GpsFix(*fix)) for fix in (first, (40, 40), second)]
    position = estimate_position(places, [0.5, 0.5, 0.5])
    assert position.support == 2
    assert GEOD.inv(position.gps.longitude, position.gps.latitude, *middle[::-1])[2] < 0.01


def test_merge_keeps_recordings_apart_and_export_lists_them(site, views, tmp_path):
    root, truth, _ = site
    other, merged = shutil.copy(root / "site.map", tmp_path / "other.map"), tmp_path / "merged.map"
    assert "12 places" in run("map", "merge", root / "site.map", other, "--map", merged)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["merged.map", "other.map"]
    with vpr.LoopDetector.from_preset(map_path=merged, read_only=True) as detector:
        first, second = detector.locate(views[2], 2)
        assert {first.place.recording, second.place.recording} == {"photos", "other/photos"}
        assert first.agreement == second.agreement > 0
        vector = detector.encoder.encode(views[5])

    run("map", "export", merged, "--out", tmp_path / "out")
    table, descriptors = rows(tmp_path / "out" / "places.csv"), np.load(tmp_path / "out" / "descriptors.npy")
    assert len(table) == len(descriptors) == 12
    assert table[(descriptors @ vector).argmax()]["name"] == "untagged.png"
    assert f"'{AWKWARD}" in [row["name"] for row in table]
    features = json.loads((tmp_path / "out" / "places.geojson").read_text())["features"]
    points = sorted(feature["geometry"]["coordinates"][::-1] for feature in features)
    by_longitude = sorted(points, key=lambda point: point[1])[::2]
    assert np.allclose(by_longitude, sorted(truth.values(), key=lambda point: point[1]), atol=1e-6, rtol=0)


def test_mistakes_are_explained_and_change_nothing(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root, new = site[0], tmp_path / "new.map"
    saved, photo = root / "site.map", root / "photos" / "untagged.png"
    town = shutil.copy(Path(__file__).with_name("format1") / "town.map", tmp_path)
    before = saved.read_bytes()
    for arguments, message in [
        (("map", "info", photo), "not a vpr map"),
        (("map", "export", new), "there is no map"),
        (("map", "merge", saved, town, "--map", new), "different models"),
        (("map", "merge", saved, saved, "--map", new), "twice"),
        (("map", "merge", town, "--map", saved), "exists already"),
        (("map", "build", tmp_path, "--map", new), "no images"),
        (("query", saved, tmp_path / "missing.jpg"), "does not exist"),
        (("query", photo, saved), "not a vpr map"),
    ]:
        with pytest.raises(vpr.VprError, match=message):
            run(*arguments)
    assert saved.read_bytes() == before
    assert [file.name for file in tmp_path.iterdir()] == ["town.map"]
