"""Each named protocol, through `vpr eval --descriptors`, against brute force or values worked out by hand."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from PIL import ExifTags, Image
from scipy.spatial.distance import cdist

from tests.evaluation.conftest import ranked, save, texture, touch
from vpr import VprError

NS = (1, 5, 10, 20)


def recall(outcome):
    return [outcome.metrics["recall"][str(n)] for n in NS]


def matches(outcome):
    return [Path(row["match"]).name for row in outcome.predictions]


def position_codes(*positions):
    """Unit vectors that say roughly where each image is, and that the views of a panorama nearly share."""
    rng = np.random.default_rng(0)
    waves = rng.normal(0, 1 / 40, (2, 12))
    for utm in positions:
        phases = (utm - positions[0][0]) @ waves
        codes = np.c_[np.cos(phases), np.sin(phases)]
        codes += rng.normal(0, 0.2 if utm is positions[0] else 1.0, codes.shape)
        yield (codes / np.linalg.norm(codes, axis=1, keepdims=True)).astype(np.float32)


def brute_force(record, database, queries, views=1, by_date=False):
    hits = np.zeros(len(NS))
    utm = record["utmDb"].T.copy()
    for query, (vector, at) in enumerate(zip(queries, record["utmQ"].T, strict=True)):
        order = np.argsort(-(database @ vector))[: 20 * (10 if by_date else views)].tolist()
        if by_date:
            order = [i for i in order if record["dbTimeStamp"][i] != record["qTimeStamp"][query]]
        best_views = {}
        for index in order:
            best_views.setdefault(index // views, index)
        right = cdist([at], utm[list(best_views.values())])[0] <= 25
        hits += [right[:n].any() for n in NS]
    return (hits / len(queries)).tolist()


def real_split(data, name):
    record = scipy.io.loadmat(data / "splits" / name, simplify_cells=True)["dbStruct"]
    return record, list(position_codes(record["utmDb"].T, record["utmQ"].T))


def test_pitts30k_equals_brute_force(data, score, capsys):
    record, vectors = real_split(data, "pitts30k_test.mat")
    outcome = score(data / "splits/pitts30k_test.mat", vectors=vectors)
    assert recall(outcome) == brute_force(record, *vectors)
    assert 0.1 < recall(outcome)[0] < recall(outcome)[-1] < 0.95
    assert outcome.metrics["database"] == 10_000 and outcome.metrics["without_positive"] == 0
    assert len(outcome.predictions) == 20 * 6816
    printed = capsys.readouterr().out
    assert "pittsburgh" in printed and "25 m" in printed and "6,816" in printed


def test_tokyo247_equals_brute_force_with_suppression(data, score):
    record, vectors = real_split(data, "tokyo247.mat")
    outcome = score(data / "splits/tokyo247.mat", vectors=vectors)
    assert recall(outcome) == brute_force(record, *vectors, views=12)
    assert (outcome.metrics["protocol"], outcome.metrics["denominator"]) == ("tokyo247", 315)
    plain = score(
        data / "splits/tokyo247.npz", "--set", "evaluation.suppress_panoramas=false", vectors=vectors
    )
    assert plain.metrics["protocol"] == "tokyo247"
    assert recall(plain) == brute_force(record, *vectors)
    assert recall(plain)[0] == recall(outcome)[0] and recall(plain)[1] < recall(outcome)[1]


def write_dbstruct(path, database, queries, **fields):
    """`database` and `queries` map names to eastings."""
    for names, utm, images in (("dbImageFns", "utmDb", database), ("qImageFns", "utmQ", queries)):
        fields[names] = np.array(list(images), object)[:, None]
        fields[utm] = np.array([list(images.values()), [4e6] * len(images)], float)
    path.parent.mkdir(exist_ok=True)
    scipy.io.savemat(path, {"dbStruct": {"posDistThr": np.uint8(25), **fields}})
    return path


def test_tokyo_time_machine_equals_brute_force(data, score, tmp_path):
    record, (database, _) = real_split(data, "tokyoTM_val.mat")
    numbers = {name: number for number, name in enumerate(record["dbImageFns"])}
    record |= {key: record[key][..., :150] for key in ("qImageFns", "utmQ", "qTimeStamp")}
    queries = database[[numbers[name] for name in record["qImageFns"]]]  # Each would find itself.
    scipy.io.savemat(tmp_path / "part.mat", {"dbStruct": record})
    outcome = score(tmp_path / "part.mat", vectors=(database, queries))
    assert outcome.metrics["protocol"] == "tokyo-tm"
    assert recall(outcome) == brute_force(record, database, queries, by_date=True)
    assert all(row["query"] != row["match"] for row in outcome.predictions)


def test_dbstruct_of_two_images_and_one_query(score, tmp_path):
    split = write_dbstruct(tmp_path / "s.mat", {"a.jpg": 500_000, "b.jpg": 500_050}, {"q.jpg": 500_025})
    assert recall(score(split, vectors=ranked(2, [1]))) == [1, 1, 1, 1]
    assert recall(score(split, "--radius", 24.9, vectors=ranked(2, [1]))) == [0, 0, 0, 0]
    write_dbstruct(split, {"a.jpg": 0, "b.jpg": np.nan}, {"q.jpg": 0})
    with pytest.raises(VprError, match=r"position of b\.jpg"):
        score(split, vectors=ranked(2, [1]))


def test_tokyo247_from_images_by_time_of_day(score, tmp_path):
    database = {f"03814/{n}.jpg": 100 * (n // 12) for n in range(24)}
    split = write_dbstruct(
        tmp_path / "datasets/tokyo247.mat", database, {"0.jpg": 0, "1.jpg": 0, "2.jpg": 100}
    )
    for n in range(24):
        save(tmp_path / f"images/03814/{n}.png", texture(n))
    for query, (view, light) in enumerate([(3, "D"), (20, "S"), (15, "N")]):
        save(tmp_path / f"query/{query}.jpg", texture(view))
        (tmp_path / f"query/{query}.csv").write_text(f"{query}.jpg,35.6,139.7,90,0,{light},1,2\r\n")
    subsets = score(split).metrics["subsets"]
    found = {name: (subset["recall"]["1"], subset["denominator"]) for name, subset in subsets.items()}
    assert found == {
        "all": (2 / 3, 3),
        "day": (1, 1),
        "sunset": (0, 1),
        "night": (1, 1),
        "sunset and night": (0.5, 2),
    }


def test_patch_netvlad_with_its_name_lists(score, tmp_path):
    frames = np.repeat(np.arange(20), 2).reshape(-1, 2)  # Nordland's coding: radius 10 is 7 frames.
    np.savez(tmp_path / "nordland.npz", utmDb=frames, utmQ=frames[:2], posDistThr=10)
    (tmp_path / "nordland_imageNames_index.txt").write_text("".join(f"summer/{n}.png\n" for n in range(20)))
    outcome = score(tmp_path / "nordland.npz", vectors=ranked(20, [7], [9]))
    assert recall(outcome)[0] == 0.5 and matches(outcome)[0] == "7.png"


def test_at_names(score, tmp_path):
    root = tmp_path / "an@odd@folder"
    database = ["@0500000.00@4000000.00@17@T@.jpg", "@0500100.00@4000000.00@17@T@.JPG"]
    queries = [f"@{at}@17@T@.jpg" for at in ("0500015.00@4000020.00", "0500125.01@4000000.00")]
    touch(root / "images/test/database", database)
    touch(root / "images/test/queries/nested", [*queries, "@0500000.00@4000000.00@33@U@.png"])
    outcome = score(root, vectors=ranked(2, [0], [0], [1]))
    # The same numbers in another zone, exactly 25 m, and just beyond it.
    assert [row["right"] for row in outcome.predictions if row["rank"] == "1"] == ["0", "1", "0"]
    assert (outcome.metrics["denominator"], outcome.metrics["without_positive"]) == (3, 2)
    assert recall(outcome) == [1 / 3] * 4


def test_at_names_across_a_zone_border(score, tmp_path):
    """Two points 14 m apart, either side of the Greenwich meridian."""
    touch(tmp_path / "set/database", ["@0708209.94@5709696.70@30@U@.jpg", "@0700000.00@5709696.70@30@U@.jpg"])
    touch(tmp_path / "set/queries", ["@0291790.06@5709696.70@31@U@.jpg"])
    outcome = score(tmp_path / "set", vectors=ranked(2, [1]))
    assert float(outcome.predictions[0]["metres"]) == pytest.approx(13.9, abs=0.2)


@pytest.mark.parametrize("name", ["@{0:.6f}@36.6@.jpg", "@36.6@{0:.3f}@51@S@.jpg", "@{1:.5f}@-3.25@.jpg"])
def test_degrees_are_not_taken_for_metres(score, tmp_path, name):
    for part, steps in (("database", (0, 1, 2)), ("queries", (20,))):
        touch(tmp_path / "set" / part, [name.format(120.4 + n / 1000, 8.5 + n / 37) for n in steps])
    with pytest.raises(VprError, match="look like degrees"):
        score(tmp_path / "set", vectors=ranked(3, [0]))


def test_degrees_in_a_split_file_are_not_taken_for_metres(score, tmp_path):
    degrees = np.array([[8.5, 47.3001], [8.5, 47.3002], [8.6, 47.4]])
    np.savez(tmp_path / "city.npz", utmDb=degrees[:2], utmQ=degrees[2:], posDistThr=25)
    with pytest.raises(VprError, match="look like degrees"):
        score(tmp_path / "city.npz", vectors=ranked(2, [0]))


@pytest.mark.parametrize(
    ("names", "metres"),
    [
        (["@@@@@36.6@120.4@.jpg", "@@@@@36.6001@120.4@.jpg", "@@@@@36.7@120.4@.jpg"], 11.1),
        (["@1.234567@2.5@.jpg", "@4.234567@6.5@.jpg", "@60.123456@2.5@.jpg"], 5),  # Indoors.
    ],
)
def test_at_names_without_utm(score, tmp_path, names, metres):
    touch(tmp_path / "set/database", names[1:])
    touch(tmp_path / "set/queries", names[:1])
    outcome = score(tmp_path / "set", vectors=ranked(2, [0]))
    assert float(outcome.predictions[0]["metres"]) == pytest.approx(metres, abs=0.1)


def test_a_list_beside_the_folder_gives_the_images_and_their_order(score, tmp_path):
    names = [f"@{east}@0@.jpg" for east in (300, 100, 200)]
    touch(tmp_path / "set/database", names)
    touch(tmp_path / "set/queries", names[:1])
    (tmp_path / "set/database_images_paths.txt").write_text(
        "\ufeff@300@0@.jpg\r\n\r\n@100@0@.jpg\r\n", "utf-8"
    )
    assert matches(score(tmp_path / "set", vectors=ranked(2, [0]))) == names[:2]


def test_one_name_without_a_position_is_an_error(score, tmp_path):
    touch(tmp_path / "set/database", ["@1@2@.jpg", "holiday.jpg"])
    touch(tmp_path / "set/queries", ["@1@2@.jpg", "@3@4@.jpg"])
    with pytest.raises(VprError, match=r"holiday\.jpg"):
        score(tmp_path / "set", vectors=ranked(2, [0], [1]))


def test_traverses(score, tmp_path):
    day = touch(tmp_path / "day", [f"{n}.jpg" for n in range(12)])
    night = touch(tmp_path / "night", [f"frame{n}.png" for n in range(12)])
    vectors = ranked(12, *([(n + 2) % 12, n] for n in range(12)))
    outcome = score(day, "--queries", night, vectors=vectors)
    assert recall(outcome)[0] == 10 / 12 and matches(outcome)[:2] == ["2.jpg", "0.jpg"]
    assert (outcome.metrics["radius"], outcome.metrics["radius_unit"]) == (2, "frames")
    assert recall(score(day, "--queries", night, "--tolerance", 1, vectors=vectors))[:2] == [0, 1]
    exact = ("--tolerance", 0, "--set", "evaluation.ignore=8")
    assert recall(score(day, "--queries", night, *exact, vectors=vectors))[0] == 10 / 12

    sparse = touch(tmp_path / "sparse", ["0.jpg", "1.jpg"])
    with pytest.raises(VprError, match="12 database images and 2 queries"):
        score(day, "--queries", sparse, vectors=ranked(12, [0], [10]))
    outcome = score(day, "--queries", sparse, "--set", "evaluation.stride=10", vectors=ranked(12, [0], [10]))
    assert recall(outcome)[0] == 1


def write_msls(folder, rows):
    """Each row is key, easting, panorama, in the subtask d2n."""
    touch(folder / "images", [f"{row[0]}.jpg" for row in rows])
    tables = {
        "postprocessed": ("key,easting,northing,night", "{0},{1},6000000.5,False"),
        "raw": ("key,lon,lat,ca,captured_at,pano", "{0},12.5,55.6,90,2018-01-01,{2}"),
        "subtask_index": ("key,all,d2n", "{0},True,{3}"),
    }
    for name, (header, line) in tables.items():
        body = "".join(f"{index},{line.format(*row)}\n" for index, row in enumerate(rows))
        (folder / f"{name}.csv").write_text(f",{header}\n{body}")


def test_msls(score, tmp_path):
    cph, sf = tmp_path / "msls/train_val/cph", tmp_path / "msls/train_val/sf"
    database = [("-a", 0, False, True), ("b", 20, False, False), ("pano", 500, True, True)]
    write_msls(cph / "database", database)
    write_msls(cph / "query", [("q", 5, False, True), ("lonely", 500, False, True), ("round", 0, True, True)])
    write_msls(sf / "database", [("c", 0, False, True)])
    write_msls(sf / "query", [("r", 0, False, False)])
    outcome = score(tmp_path / "msls", vectors=ranked(3, [2, 0, 1], [2]))
    assert (outcome.metrics["denominator"], outcome.metrics["dropped_queries"]) == (2, 1)
    assert recall(outcome) == [0.5, 1, 1, 1]  # The other city's image has the same coordinates, and is wrong.
    assert outcome.metrics["mAP@5"] == pytest.approx(((1 / 2 + 2 / 3) / 2 + 1) / 2)
    outcome = score(tmp_path / "msls", "--set", "evaluation.subtask=d2n", vectors=ranked(2, [0]))
    assert matches(outcome) == ["-a.jpg", "c.jpg"]
    assert score(sf, vectors=ranked(1, [0])).metrics["database"] == 1


def test_holidays_by_hand(score, tmp_path):
    folder = touch(tmp_path / "jpg", [f"{n}.jpg" for n in (100000, 100001, 100100, 100101, 100102)])
    outcome = score(folder, vectors=ranked(5, [0, 2, 1], [2, 3, 0, 4]))
    # One positive in second place; then positives first and third.
    assert outcome.metrics["mAP"] == pytest.approx((0.25 + (1 + (1 / 2 + 2 / 3) / 2) / 2) / 2)
    assert matches(outcome)[:2] == ["100100.jpg", "100001.jpg"]


def test_the_real_holidays_list(data, score):
    names = (data / "splits/holidays_images.dat").read_text().split()
    numbers = np.array([int(name[:6]) for name in names])
    database = np.eye(500)[numbers // 100 - 1000]
    outcome = score(data / "splits/holidays_images.dat", vectors=(database, database[numbers % 100 == 0]))
    assert [outcome.metrics[key] for key in ("database", "denominator", "mAP")] == [1491, 500, 1]


def test_oxford_crops_the_query_and_passes_over_junk(score, tmp_path):
    root = tmp_path / "oxford"
    save(root / "images/whole.jpg", np.hstack([texture(1), texture(2)]))
    for name, seed in (("left", 1), ("right", 2), ("again", 2), ("other", 3)):
        save(root / f"images/{name}.jpg", texture(seed))
    (root / "groundtruth").mkdir()
    truth = {"query": "oxc1_whole 160.2 0 320.0 120", "good": "right", "ok": "", "junk": "again\nwhole"}
    for kind, text in truth.items():
        (root / f"groundtruth/tower_1_{kind}.txt").write_text(text + "\n")
    outcome = score(root)
    assert (outcome.metrics["protocol"], outcome.metrics["mAP"]) == ("oxford", 1)
    assert float(outcome.predictions[0]["similarity"]) > 0.9 and "again.jpg" not in matches(outcome)

    (root / "groundtruth/tower_1_ok.txt").write_text("other\n")  # Sorted: again, left, other, right, whole.
    assert score(root, vectors=ranked(5, [4, 1, 3, 0, 2])).metrics["mAP"] == pytest.approx(
        (0.25 + (1 / 2 + 2 / 3) / 2) / 2
    )


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("kind", [list, np.array, lambda values: list(np.array(values))])
def test_revisited_by_hand(score, tmp_path, protocol, kind):
    truths = [{"easy": [0], "hard": [1], "junk": [2]}, {"easy": [3], "hard": [], "junk": []}]
    gnd = [{key: kind(value) for key, value in (t | {"bbx": [0.5, 0, 9, 9]}).items()} for t in truths]
    content = {"imlist": list("abcde"), "qimlist": ["q", "r"], "gnd": gnd}
    (tmp_path / "gnd_roxford5k.pkl").write_bytes(pickle.dumps(content, protocol))
    subsets = score(tmp_path, vectors=ranked(5, [2, 1, 4, 0], [3])).metrics["subsets"]
    assert subsets["easy"]["mAP"] == pytest.approx((0.25 + 1) / 2)
    assert subsets["medium"]["mAP"] == pytest.approx(((1 + (1 / 2 + 2 / 3) / 2) / 2 + 1) / 2)
    assert subsets["medium"]["mP@5"] == pytest.approx((2 / 3 + 1) / 2)
    assert (subsets["hard"]["mAP"], subsets["hard"]["denominator"]) == (1, 1)


def test_a_pickle_runs_no_code(score, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "gnd_rparis6k.pkl").write_bytes(pickle.dumps({"imlist": MakesFolder()}))
    with pytest.raises(VprError, match="only plain data"):
        score(tmp_path / "gnd_rparis6k.pkl")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "name", ["pitts30k_val.mat", "pitts30k_test.npz", "loop_truth/kitti06GroundTruth.mat"]
)
def test_a_damaged_or_foreign_split_gives_one_line(data, score, tmp_path, name):
    copy = Path(shutil.copyfile(data / "splits" / name, tmp_path / Path(name).name))
    if "pitts" in name:
        copy.write_bytes(copy.read_bytes()[:5000])
    with pytest.raises(VprError, match="cannot be read as") as caught:
        score(copy)
    assert "\n" not in str(caught.value)


def test_positions_from_exif(score, tmp_path):
    def photograph(path, seconds_north):
        exif = Image.Exif()
        exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (45.0, 0.0, seconds_north), 3: "W", 4: (9.0, 0.0, 0.0)}
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8)).save(path, exif=exif)

    for name, seconds in (("database/a", 0.0), ("database/b", 1.5), ("queries/q", 0.5)):
        photograph(tmp_path / f"set/{name}.jpg", seconds)
    outcome = score(tmp_path / "set", vectors=ranked(2, [1, 0]))
    # A second of latitude is 30.87 m at 45 degrees.
    assert [float(row["metres"]) for row in outcome.predictions] == pytest.approx([30.87, 15.43], abs=0.02)
    assert recall(outcome)[:2] == [0, 1]
