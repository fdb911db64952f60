"""The commands as functions, with paths as text and default settings."""

import json

import numpy as np
import pytest

import vpr
from tests.evaluation.conftest import textured_set
from vpr.jobs import maps
from vpr.jobs.encoding import encode_images
from vpr.jobs.inspection import map_info, verify_map
from vpr.jobs.pairs import write_pairs
from vpr.jobs.retrieval import evaluate_dataset
from vpr.jobs.training import train_model
from vpr.locking import FileLock


@pytest.fixture(autouse=True)
def beside_a_data_set(tmp_path, monkeypatch):
    textured_set(tmp_path / "set", 6)
    monkeypatch.chdir(tmp_path)


def test_train_encode_and_evaluate():
    small = vpr.load_settings(overrides={"encoder.words": 8})
    settings = vpr.load_settings(file=train_model("set/database", small).folder / "config.yaml")
    encode_images("set", settings, "vectors")
    assert np.load("vectors/queries.npy").shape == (6, 8 * 32)
    folder, evaluation = evaluate_dataset("set", descriptors=("vectors/database.npy", "vectors/queries.npy"))
    assert (
        evaluation.scores[0].recall[1]
        == 1
        == json.loads((folder / "metrics.json").read_text())["recall"]["1"]
    )


def test_maps():
    for part in ("database", "queries"):
        maps.build([f"set/{part}"], f"{part}.map")
    maps.merge(["database.map", "queries.map"], "both.map")
    assert map_info("both.map")["places"] == 12 and "all sound" in verify_map("both.map")


def test_a_finished_job_lets_go_of_its_folder_and_then_spares_an_edited_result():
    file, _ = write_pairs("set", out="out", top=1)
    FileLock(file.with_name(".vpr-lock")).close()
    file.write_text("mine")
    with pytest.raises(vpr.VprError, match="changed since"):
        write_pairs("set", out="out", top=1)


def test_wrong_arguments_get_one_line():
    with pytest.raises(vpr.VprError, match=r"^folders: [^\n]*$"):
        maps.build("set/database", "a.map")
    with pytest.raises(vpr.VprError, match="load_settings"):
        evaluate_dataset("set", "learned")
