"""The manual's examples work, and what it names exists."""

import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import cv2
import pytest
import typer

from tests.scenes import mural
from vpr.cli.app import app
from vpr.config import Settings, setting_fields
from vpr.demo.drive import Drive
from vpr.demo.recording import record_bag
from vpr.jobs.replay import replay

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("street.jpg", mural(0))
    record_bag(Drive(rate=1, laps=0.05), Path("drive.bag"), storage="ros1")
    for code in blocks(page, "python"):
        exec(compile(code, page.name, "exec"), {})
        assert bool(capsys.readouterr().out) == ("print(" in code)


def commands(page):
    lines = "\n".join(blocks(page, "sh")).replace("\\\n", " ")
    return re.findall(r"(?:^|&& )vpr (.*)", lines, re.M)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The inputs that the examples name, all rendered and tiny."""
    folder, drive = tmp_path_factory.mktemp("home"), Drive(rate=1, laps=0.15, size=(320, 240))
    record_bag(drive, folder / "drive.bag", storage="ros1")
    for name in ("monday", "tuesday", "tonight"):
        shutil.copy(folder / "drive.bag", folder / f"{name}.bag")
    parts = "photos", "more_photos", "gardens_point/day_right", "gardens_point/night_right"
    for part in (*parts, "msls_london/database", "msls_london/queries"):
        (folder / part).mkdir(parents=True)
        for seed in range(12):
            name = f"@{500000 + 100 * seed}@5000000@30@U@.jpg" if "msls" in part else f"{seed}.jpg"
            cv2.imwrite(str(folder / part / name), mural(seed))
    cv2.imwrite(str(folder / "holiday.jpg"), mural(0))
    for name in ("north", "south"):
        replay(folder / "drive.bag", out=folder / "out", map_path=folder / f"{name}.map")
    return folder


# The others need a server, ROS, a rig, a network or Pittsburgh, and are run by the tests of those.
@pytest.mark.parametrize(
    "name", ["replay", "localisation", "maps", "recipes", "evaluation", "methods", "models"]
)
def test_commands_run_in_their_order(name, home, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(home, tmp_path / "home"))
    for line in commands(ROOT / "docs" / f"{name}.md"):
        if "pittsburgh" not in line:
            assert cli(*shlex.split(line, comments=True))


@each_page
def test_commands_have_the_options_shown(page):
    for line in commands(page):
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        context = command.make_context("vpr", words)
        for assignment in context.params.get("assignments") or ():
            assert assignment.partition("=")[0] in setting_fields()


@each_page
def test_settings_and_links_exist(page):
    text = page.read_text(encoding="utf-8")
    for key in re.findall(rf"`((?:{'|'.join(Settings.model_fields)})\.[a-z_.]+)[`=]", text):
        is_file = key.endswith((".csv", ".npy", ".launch", ".xml", ".py", ".md"))
        assert is_file or any(f"{known}.".startswith(f"{key}.") for known in setting_fields()), key
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in headings]


def test_the_wheel_holds_every_module_preset_model_and_template(tmp_path, require):
    require((ROOT / ".git").exists(), "a git checkout")
    subprocess.run(["git", "clone", "-q", ROOT, tmp_path / "clone"], check=True)
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "./clone"], cwd=tmp_path, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        sizes = {entry.filename: entry.file_size for entry in wheel.infolist()}
    tracked = subprocess.check_output(
        ["git", "ls-files", "vpr", "configs"], cwd=tmp_path / "clone", text=True
    )
    assert {name.replace("configs/", "vpr/presets/") for name in tracked.split()} <= set(sizes)
    assert sum(size for name, size in sizes.items() if name.endswith(".npz")) < 5e6
