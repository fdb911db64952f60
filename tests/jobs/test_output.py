import itertools
import threading
import time

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.jobs.support import read_json, rows
from tests.scenes import mural
from vpr.errors import VprError
from vpr.parallel import ahead, cores
from vpr.report.ledger import release_folders
from vpr.report.output import CsvWriter, prepare_output, write_json
from vpr.sampling import Thinned


def test_only_earlier_results_are_replaced(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(VprError, match=r"config\.yaml was not written by vpr"):
        prepare_output(tmp_path, "run")
    (prepare_output(tmp_path, "run", ["a.tum"]) / "a.tum").write_text("result")
    with pytest.raises(VprError, match="is an input"):
        prepare_output(tmp_path, "run", ["a.tum"], [tmp_path / "a.tum"])
    prepare_output(tmp_path, "run", ["a.tum"])
    left = {path.name: path.read_text() for path in tmp_path.glob("[!.]*")}
    assert left == {"notes.txt": "mine", "config.yaml": "mine"}


def test_only_training_replaces_the_settings_of_a_model(tmp_path):
    files = ["model.npz", "config.yaml"]
    prepare_output(tmp_path, "train", files)
    for name in files:
        (tmp_path / name).write_text("trained")
    with pytest.raises(VprError, match="holds a trained model"):
        prepare_output(tmp_path, "run")
    assert (tmp_path / "config.yaml").read_text() == "trained"
    assert not (prepare_output(tmp_path, "train", files) / "config.yaml").exists()


def finished(folder, command, *files):
    prepare_output(folder, command, files)
    for name in files:
        (folder / name).write_text("result")
    release_folders()


def test_a_result_that_the_user_changed_is_theirs(tmp_path):
    finished(tmp_path, "run", "config.yaml")
    (tmp_path / "config.yaml").write_text("edited")
    with pytest.raises(VprError, match="changed since"):
        prepare_output(tmp_path, "run")
    assert (tmp_path / "config.yaml").read_text() == "edited"


def test_results_listed_by_0_1_0_are_replaced(tmp_path):
    (tmp_path / ".vpr-results").write_text("config.yaml\n")
    (tmp_path / "config.yaml").write_text("result")
    assert not (prepare_output(tmp_path, "run") / "config.yaml").exists()


def test_results_of_two_commands_are_not_mixed(tmp_path):
    finished(tmp_path, "demo", "config.yaml", "truth.tum", "drive.bag")
    finished(tmp_path, "calibrate", "threshold.yaml")
    with pytest.raises(VprError, match=r"drive\.bag from `vpr demo`"):
        prepare_output(tmp_path, "run", inputs=[tmp_path.with_name("other.bag")])
    prepare_output(tmp_path, "run", inputs=[tmp_path / "drive.bag"])
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"truth.tum", "drive.bag", "threshold.yaml"}


def test_a_folder_takes_one_command_at_a_time(tmp_path, cli):
    (photos := tmp_path / "photos").mkdir()
    cv2.imwrite(str(photos / "0.png"), mural(0))
    (prepare_output(out := tmp_path / "out", "run") / "config.yaml").write_text("first")
    assert "another vpr command" in cli("run", photos, "--out", out, fails=True)
    assert (out / "config.yaml").read_text() == "first"
    release_folders()
    cli("run", photos, "--out", out)


def test_default_folders_are_always_new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len({prepare_output(None, "run") for _ in range(3)}) == 3


def test_text_stays_text_and_nan_is_never_written(tmp_path):
    with CsvWriter(tmp_path / "t.csv", list("abcdef")) as table:
        table.write(["=1+1", 'é,"\n', -1.5, np.float32("nan"), None, 1700000000.123456])
    assert list(rows(tmp_path / "t.csv")[0].values()) == [
        "'=1+1",
        'é,"\n',
        "-1.5",
        "",
        "",
        "1700000000.123456",
    ]
    write_json(tmp_path / "t.json", {1: np.array([np.nan, 2])})
    assert read_json(tmp_path / "t.json") == {"1": [None, 2]}


@given(count=st.integers(0, 2000), limit=st.integers(2, 50))
def test_a_thinned_stream_is_bounded_and_even(count, limit):
    sample = Thinned(limit)
    for index in range(count):
        sample.offer(lambda index=index: index)
    assert min(count, limit // 2) <= len(sample.items) <= limit
    assert sample.items == list(range(0, count, sample.items[1] if count > 1 else 1))


def test_reading_ahead_is_bounded_and_leaves_no_thread():
    threads, endless = threading.active_count(), itertools.count()
    stream = ahead(lambda number: -number, endless)
    assert list(itertools.islice(stream, 50)) == [-number for number in range(50)]
    time.sleep(0.05)
    stream.close()
    assert next(endless) < 60 + cores()
    assert threading.active_count() == threads


def test_a_reading_error_comes_after_what_was_read():
    def damaged():
        yield from range(30)
        raise VprError("cut short")

    seen = []
    with pytest.raises(VprError, match="cut short"):
        for text in ahead(str, damaged()):
            seen.append(int(text))
    assert seen == list(range(30))
