"""`vpr eval`, `vpr encode` and `vpr compare` on images."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.evaluation.conftest import command, linked, ranked, results, save, texture, textured_set, touch
from vpr import VprError


def test_london_from_the_command_line(cli, data, tmp_path):
    printed = cli("eval", data / "msls_london", "--out", tmp_path / "out", "--set", "evaluation.rerank=20")
    outcome = results(tmp_path / "out")
    assert "within 25 m" in printed and "1,000 database images" in printed and "re-ranked" in printed
    firsts = [row for row in outcome.predictions if row["rank"] == "1"]
    at = [
        np.array([Path(row[side]).name.split("@")[1:3] for row in firsts], float)
        for side in ("query", "match")
    ]
    assert outcome.metrics["recall"]["1"] == (np.linalg.norm(at[0] - at[1], axis=1) <= 25).sum() / 500
    # 38% is the reference DenseVLAD on this set.
    assert outcome.metrics["recall"]["1"] > max(0.38, outcome.metrics["before_rerank"]["recall"]["1"])
    assert outcome.page.count("data:image/jpeg") == 8 * 3 + 9 * 2
    assert not re.search(r"""(src|href)=["'](?!data:)""", outcome.page)


def test_a_result_ignores_names_order_and_the_other_queries(data, score, tmp_path):
    day, night = (
        sorted((data / "gardens_point" / t).glob("*.jpg"))[::8] for t in ("day_right", "night_right")
    )

    def answers(name, database, queries):
        for part, images in (("database", database), ("queries", queries)):
            (tmp_path / name / part).mkdir(parents=True)
            for number, image in enumerate(images):
                (tmp_path / name / part / f"@{100 * number}@{len(name)}@.jpg").symlink_to(image)
        rows = score(tmp_path / name).predictions
        return {(Path(r["query"]).resolve(), Path(r["match"]).resolve()): float(r["score"]) for r in rows}

    together, alone = answers("all", day, night), answers("alone", day[::-1], night[7:8])
    assert alone == pytest.approx(
        {pair: value for pair, value in together.items() if pair[0] == night[7]}, abs=1e-4
    )


def test_unreadable_and_blank_images_are_counted(score, tmp_path, capsys):
    dataset = textured_set(tmp_path / "set", 8)
    database, queries = (sorted((dataset / part).iterdir()) for part in ("database", "queries"))
    for path in (database[0], queries[1]):
        path.write_bytes(b"torn")
    for path in (database[2], queries[2]):
        save(path, np.zeros((120, 160), np.uint8))
    outcome = score(dataset)
    assert (outcome.metrics["recall"]["20"], outcome.metrics["denominator"]) == (5 / 8, 8)
    assert outcome.summary["blank"] == {"database": 1, "queries": 1}
    assert len(outcome.predictions) == 6 * 6 and all(
        np.isfinite(float(r["score"])) for r in outcome.predictions
    )
    assert "Unreadable queries, counted as misses: 1" in capsys.readouterr().out

    for path in queries:
        save(path, np.zeros((120, 160), np.uint8))
    assert score(dataset).metrics["recall"]["1"] == 0
    for path in database:
        path.write_bytes(b"")
    with pytest.raises(VprError, match="none of 8 images"):
        score(dataset)
    assert results(tmp_path / "out").metrics["denominator"] == 8  # The earlier results are still there.


def test_names_stay_text_and_a_single_image_is_found(score, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for part in ("database", "queries"):
        save(tmp_path / "=set" / part / "@1@2@<script>é.png", texture(0))
    outcome = score("=set")
    assert outcome.metrics["recall"]["1"] == 1 and "<script>" not in outcome.page
    assert outcome.predictions[0]["match"] == "./=set/database/@1@2@<script>é.png"


def test_encoded_descriptors_score_as_the_images_do(score, tmp_path):
    dataset = textured_set(tmp_path / "set")
    min((dataset / "database").iterdir()).write_bytes(b"torn")
    plain = score(dataset, "--set", "evaluation.rerank=0", "--set", "evaluation.centre=false")
    assert "before_rerank" not in plain.metrics
    command("encode", dataset, "--out", tmp_path / "both")
    command("encode", dataset / "queries", "--out", tmp_path / "one")
    database, queries = tmp_path / "both/database.npy", tmp_path / "one/descriptors.npy"
    assert np.array_equal(np.load(queries), np.load(tmp_path / "both/queries.npy"))
    assert np.allclose(np.linalg.norm(np.load(database), axis=1), [0] + [1] * 11, atol=1e-4)

    names = queries.with_suffix(".names.txt")  # The names, not the order, say which row is whose.
    np.save(queries, np.load(queries)[::-1])
    names.write_text("\n".join(names.read_text().split()[::-1]))
    assert score(dataset, "--descriptors", database, queries).predictions == plain.predictions


@pytest.mark.parametrize("options", [("--preset", "multivlad"), ("--set", "evaluation.adapt=true")])
def test_tiles_and_adaptation_find_the_places_and_change_the_scores(score, tmp_path, options):
    dataset = textured_set(tmp_path / "set", 6)
    plain, changed = score(dataset), score(dataset, *options)
    assert changed.metrics["recall"]["1"] == 1
    assert [row["similarity"] for row in changed.predictions] != [
        row["similarity"] for row in plain.predictions
    ]


def test_encode_reads_a_recording(data, encoder, tmp_path):
    command("encode", data / "bags/fiducials/aruco_images.bag", "--out", tmp_path / "out")
    assert np.load(tmp_path / "out/descriptors.npy").shape == (1, encoder.dimension)
    assert (tmp_path / "out/descriptors.names.txt").read_text() == "0\n"


@pytest.mark.parametrize(
    ("database", "queries", "cause"),
    [
        (np.eye(4), np.eye(4)[:3], "4 rows, but the split has 3"),
        (np.eye(3), np.eye(4)[:3], "3 dimensions"),
        (np.full((3, 3), np.nan), np.eye(3), "NaN"),
        (np.ones(3), np.eye(3), "shape"),
        (np.array([{}, {}, {}]), np.eye(3), "cannot be read"),
    ],
)
def test_bad_descriptors_are_named(score, tmp_path, database, queries, cause):
    folder = touch(tmp_path / "frames", ["0.jpg", "1.jpg", "2.jpg"])
    with pytest.raises(VprError, match=cause):
        score(folder, "--queries", folder, vectors=(database, queries))


def test_descriptors_of_any_length_type_and_layout(score, tmp_path):
    folder = touch(tmp_path / "frames", [f"{n}.jpg" for n in range(3)])
    database, queries = ranked(3, [0, 1], [1, 2], [2, 0])
    vectors = np.asfortranarray(database * [[1], [50], [1]]).astype(">f8"), queries.astype(np.float16)
    assert score(folder, "--queries", folder, "--tolerance", 0, vectors=vectors).metrics["recall"]["1"] == 1


def test_bad_data_sets_give_one_line(cli, data, score, tmp_path):
    assert "does not exist" in cli("eval", tmp_path / "absent", fails=True)
    with pytest.raises(VprError, match="no data set"):
        score(touch(tmp_path / "plain", ["a.jpg"]))
    with pytest.raises(VprError, match="no images"):
        score(touch(tmp_path / "empty", ["database/notes.txt", "queries/a.jpg"]))
    with pytest.raises(VprError, match="--images"):
        score(data / "splits/pitts30k_val.mat")
    with pytest.raises(VprError, match="--tolerance"):
        score(tmp_path / "plain", "--queries", tmp_path / "plain", "--radius", 5)


def test_a_users_file_is_not_overwritten(score, tmp_path):
    touch(tmp_path / "out", ["metrics.json"])
    with pytest.raises(VprError, match="not written by vpr"):
        score(textured_set(tmp_path / "set", 2))
    assert not (tmp_path / "cache").exists()  # Refused before any work.


def test_compare(data, encoder, score, tmp_path, capsys):
    day, night = (
        linked(tmp_path / name, sorted((data / "gardens_point" / name).glob("*.jpg"))[::10])
        for name in ("day_left", "night_right")
    )
    (tmp_path / "plain.yaml").write_text("evaluation: {rerank: 0}")
    methods = ["fast", str(tmp_path / "plain.yaml"), "fast+evaluation.centre=false"]
    options = ("--queries", night, "--tolerance", 0)
    command("compare", day, *methods, *options, "--out", tmp_path / "compared")
    assert "within 0 frames" in capsys.readouterr().out
    with (tmp_path / "compared/compare.csv").open(newline="") as file:
        full, plain, _ = rows = list(csv.DictReader(file))
    metrics = score(day, *options).metrics
    assert [row["method"] for row in rows] == methods
    assert float(full["Recall@1"]) == metrics["recall"]["1"]
    assert float(plain["Recall@1"]) == metrics["before_rerank"]["recall"]["1"]
    assert int(full["bytes a place"]) > int(plain["bytes a place"]) == 4 * encoder.dimension
    assert (tmp_path / "compared/compare.png").read_bytes().startswith(b"\x89PNG")
    summary = json.loads((tmp_path / "compared/summary.json").read_text())
    assert summary["methods"][2]["settings"]["evaluation"]["centre"] is False
    with pytest.raises(VprError, match=r"differ in evaluation\.tolerance"):
        command("compare", day, "fast", "fast+evaluation.tolerance=9", "--queries", night)
