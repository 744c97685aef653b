"""Recurra as users get it: installed outside the checkout, in a folder and with a home that cannot be written."""

import os
import shutil
import stat
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from saved_models import FOLDER

from recurra import load

ROOT = Path(__file__).parent.parent
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
# Root may write anywhere, until it gives up that right.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if IS_ROOT else []

pytestmark = pytest.mark.skipif(
    os.name != "posix" or (IS_ROOT and not shutil.which("setpriv")), reason="needs folders that cannot be written"
)


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder := tmp_path_factory.mktemp("wheel"), ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture
def git_url(tmp_path):
    shutil.copytree(ROOT / "src", (clone := tmp_path / "clone") / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    git = [
        "git",
        "-C",
        clone,
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.org",
        "-c",
        "commit.gpgsign=false",
    ]
    for words in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        run(*git, *words)
    return f"git+{clone.as_uri()}"


@pytest.fixture
def install_read_only(tmp_path):
    """Installs from a source, beside this environment's dependencies, and gives a way to run its command."""
    locked, work = tmp_path / "locked", tmp_path / "work"

    def install(source):
        run(*PIP, "install", *OFFLINE, "--target", locked / "site", source)
        for folder in (locked / "home", work):
            folder.mkdir()
        for path in (locked, *locked.rglob("*")):
            path.chmod(path.stat().st_mode & ~0o222)
        options = {
            "cwd": work,
            "env": {"PATH": os.environ["PATH"], "HOME": locked / "home", "PYTHONPATH": locked / "site"},
        }
        where = run(*AS_A_USER, sys.executable, "-c", "import recurra; print(recurra.__file__)", **options)
        assert Path(where.strip()).is_relative_to(locked)
        assert subprocess.run([*AS_A_USER, "touch", locked / "home" / "file"], capture_output=True).returncode
        return lambda *words, **more: run(*AS_A_USER, locked / "site" / "bin" / "recurra", *words, **options, **more)

    yield install
    for path in (locked, *locked.rglob("*")):
        path.chmod(path.stat().st_mode | stat.S_IWUSR)


def assert_forecasts(recurra, work):
    words = ["--horizon", 4, "--epochs", 1, "--report", "report.html", "--save", "co2.model"]
    assert len(recurra("forecast", ROOT / "examples" / "co2.csv", *words).splitlines()) == 1 + 4
    assert "<svg" in (work / "report.html").read_text(encoding="utf-8")


def test_a_wheel_forecasts_and_tags_read_only(wheel, install_read_only, tmp_path):
    recurra = install_read_only(wheel)
    assert_forecasts(recurra, tmp_path / "work")
    load(FOLDER / "format_1" / "tag_spans.safetensors").export_onnx(tmp_path / "tag.onnx")
    assert recurra("predict", tmp_path / "tag.onnx", input="Two words\n").split()[::2] == ["Two", "words"]


@pytest.mark.full
@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_an_install_trains_exports_and_predicts_read_only(source, request, install_read_only, tmp_path):
    recurra, work = install_read_only(request.getfixturevalue(source)), tmp_path / "work"
    assert_forecasts(recurra, work)
    rows = [f"{word} number {number},{word}" for number in range(40) for word in ("good", "bad")]
    (work / "reviews.csv").write_text("\n".join(["text,label", *rows]))
    recurra("train", "classify", "reviews.csv", "-o", "reviews.model")
    recurra("export", "reviews.model", "reviews.onnx")
    assert recurra("predict", "reviews.onnx", input="so bad\nso good\n").split() == ["bad", "good"]


def test_the_list_for_running_without_torch_keeps_the_projects_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = (ROOT / "requirements-onnx.txt").read_text().splitlines()[1:]
    assert set(listed) <= {*project["dependencies"], *project["optional-dependencies"]["onnx"]}


@pytest.mark.full
def test_the_example_runs_in_a_new_environment_without_torch(wheel, tmp_path):
    """This one downloads packages."""
    example, python = ROOT / "examples" / "without_torch.py", tmp_path / "venv" / "bin" / "python"
    run(sys.executable, example, tmp_path, "--train")
    clean = {"env": {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}}
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(python, *PIP[1:], "install", "--no-compile", "--requirement", ROOT / "requirements-onnx.txt", **clean)
    run(python, *PIP[1:], "install", "--no-deps", wheel, **clean)
    assert "torch" not in run(python, "-m", "pip", "list", **clean)
    printed = run(python, example, tmp_path, **clean)
    assert "superb. praise" in printed
    assert "late. complaint" in printed
    assert len(run(python.with_name("recurra"), "predict", tmp_path / "co2.onnx", **clean).splitlines()) == 1 + 4
