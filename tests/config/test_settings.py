from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import vpr
from vpr.config import dump_settings, preset_names, setting_fields


def test_overrides_beat_the_file_which_beats_the_preset(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("encoder:\n  side: 500\n  min_contrast: 0.01\n")
    encoder = vpr.load_settings("densevlad", file, {"encoder.side": 400}).encoder
    assert (encoder.side, encoder.min_contrast, encoder.words) == (400, 0.01, 128)


def test_each_of_several_files_counts_and_the_last_wins(cli, tmp_path):
    (tmp_path / "a.yaml").write_text("database.capacity: 7\nloops.threshold: 0.6\n")
    (tmp_path / "b.yaml").write_text("loops.threshold: 0.7\n")
    listing = cli("settings", "--config", tmp_path / "a.yaml", "--config", tmp_path / "b.yaml")
    assert "database.capacity: 7 " in listing and "loops.threshold: 0.7 " in listing
    assert "config.yaml" in cli("settings", "--config", tmp_path, fails=True)


@pytest.mark.parametrize("name", ["Encoder", "LoopDetector"])
def test_the_classes_take_loaded_settings_and_refuse_a_path(name):
    made = getattr(vpr, name)(vpr.load_settings("sde"))
    assert getattr(made, "encoder", made).fingerprint == vpr.Encoder.from_preset("sde").fingerprint
    with pytest.raises(vpr.VprError, match="load_settings"):
        getattr(vpr, name)("mine/config.yaml")


@pytest.mark.parametrize("preset", preset_names())
def test_settings_read_back_as_written(preset, tmp_path):
    settings = vpr.load_settings(preset)
    (tmp_path / "config.yaml").write_text(dump_settings(settings))
    assert vpr.load_settings(file=tmp_path / "config.yaml").model_dump() == settings.model_dump()


def test_only_what_differs_from_the_defaults_is_written():
    settings = vpr.load_settings("sde", overrides={"loops.threshold": 0.5, "encoder.network.threads": 2})
    assert yaml.safe_load(dump_settings(settings)) == {"encoder": {"sde": True, "network": {"threads": 2}}}
    assert yaml.safe_load(dump_settings(vpr.load_settings())) is None


def test_the_listing_is_a_settings_file_that_explains_every_key(cli, tmp_path):
    (tmp_path / "all.yaml").write_text(cli("settings", "--set", "database.capacity=77"))
    expected = vpr.load_settings(overrides={"database.capacity": 77})
    assert vpr.load_settings(file=tmp_path / "all.yaml").model_dump() == expected.model_dump()
    assert [key for key, field in setting_fields().items() if not field.description] == []


@given(st.sampled_from(["database.capacity", "loops.threshold", "encoder.bin_sizes"]), st.integers(0, 14))
def test_a_misspelt_key_suggests_the_right_one(key, dropped):
    with pytest.raises(vpr.VprError, match=f"did you mean '{key}'"):
        vpr.load_settings(overrides={key[:dropped] + key[dropped + 1 :]: 1})


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfdatabase:\r\n  capacity: 5000\r\n",
        "database.capacity: 5000\n".encode("utf-16"),
        b"# Mine\n---\n\nDatabase:\n    Capacity: '5000'  \n\nloops:\n",
        b"database: {capacity: 5000.0}",
        b"database:\n  capacity: 5e3\n",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "mine.yaml").write_bytes(content)
    assert vpr.load_settings(file=tmp_path / "mine.yaml").database.capacity == 5000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("capacity: 5", "did you mean 'database.capacity'"),
        ("database: 5", "group of settings"),
        ("database:\n\tcapacity: 5", "line 2"),
        ("database.capacity: 0", "greater than or equal to 1"),
        ("database.capacity: yes", "database.capacity"),
        ("loops.threshold: 0,6", "loops.threshold"),
        ("loops.threshold: .nan", "loops.threshold"),
        ("loops:\n  threshold: 0.6\nloops:\n  candidates: 3", "given twice"),
        ("loops:\n  threshold: 0.6\nloops.threshold: 0.7", "given twice"),
        ("a: &a [1]\nb: [*a, *a]", "write the value out"),
        ("encoder.mask: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("[" * 5000, "nested too deeply"),
        ("- 1", "key: value"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_gets_one_line(tmp_path, content, message):
    (tmp_path / "mine.yaml").write_text(content)
    with pytest.raises(vpr.VprError, match=message) as error:
        vpr.load_settings(file=tmp_path / "mine.yaml")
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "capacity"),
    [
        ("database:\n  capacity: 20000\n  compress_above: 20000\n", 20_000),
        (dump_settings(vpr.load_settings(overrides={"database.capacity": 20_000})), 20_000),
        (dump_settings(vpr.load_settings()), None),
        ("database.capacity: 20000  # Places kept; from then on each new place evicts the most", None),
    ],
    ids=["typed", "chosen and saved", "saved", "listed by 0.1.0"],
)
def test_only_the_user_sets_a_capacity(tmp_path, content, capacity):
    (tmp_path / "mine.yaml").write_text(content)
    assert vpr.load_settings(file=tmp_path / "mine.yaml").database.capacity == capacity


def test_a_file_is_sought_beside_the_settings_and_then_where_the_user_is(tmp_path):
    (tmp_path / "mine.yaml").write_text("encoder: {mask: body.png, model: fast}\nsource.geotags: tags.csv")
    for name in ("body.png", "fast"):
        (tmp_path / name).touch()
    settings = vpr.load_settings(file=tmp_path / "mine.yaml")
    assert (settings.encoder.mask, settings.encoder.model) == (str(tmp_path / "body.png"), "fast")
    assert str(settings.source.geotags) == "tags.csv"


def test_a_count_with_a_leading_zero_is_not_octal(tmp_path):
    (tmp_path / "mine.yaml").write_text("database.capacity: 0500\nencoder.mask: 2027-01-02")
    settings = vpr.load_settings(file=tmp_path / "mine.yaml")
    assert (settings.database.capacity, settings.encoder.mask) == (500, "2027-01-02")


def test_the_command_line_refuses_in_one_line(cli):
    assert "key=value" in cli("settings", "--set", "capacity", fails=True)
    assert "choose from" in cli("settings", "--preset", "quick", fails=True)
    assert "does not exist" in cli("settings", "--config", "absent.yaml", fails=True)
    assert "--preset" in cli("settings", "--prest", "fast", fails=True)
    assert "SOURCE" in cli("run", fails=True).upper()


def test_a_released_config_loads_with_todays_loop_settings(tmp_path):
    released = Path(__file__).parents[1] / "database/format1/config.yaml"
    assert "judge_rivals" in released.read_text()
    assert vpr.load_settings(file=released).loops == vpr.load_settings().loops
    (tmp_path / "own.yaml").write_text("loops: {max_roll: 45.0, candidates: 6}")
    assert vpr.load_settings(file=tmp_path / "own.yaml").loops.max_roll == 45
    with pytest.raises(vpr.VprError, match="retired"):
        vpr.load_settings(overrides={"loops.candidates": 6})
