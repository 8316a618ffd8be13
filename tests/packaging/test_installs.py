"""Each way to install gives a working package, away from the checkout."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from support.commands import run
from support.needs import ROOT, need, need_program

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def keep_bytecode(monkeypatch):
    """These installs leave each module to be compiled when it is imported, and once is enough."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


def make_environment(folder, python=sys.executable):
    run(python, "-m", "venv", folder / "venv")
    return folder / "venv/bin"


def build_unoptimised(monkeypatch):
    """Such a build is ready much sooner."""
    monkeypatch.setenv("SKBUILD_CMAKE_BUILD_TYPE", "Debug")
    monkeypatch.setenv("SKBUILD_CMAKE_DEFINE", "CMAKE_C_FLAGS_DEBUG=-O0")


def install(programs, *requirements):
    run(programs / "python", "-m", "pip", "install", "--no-compile", *requirements)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """One environment for several installs, so that the dependencies are unpacked only once."""
    return make_environment(tmp_path_factory.mktemp("shared"))


def check_install(programs, requirement, folder):
    run(programs / "python", "-m", "pip", "uninstall", "--yes", "tickweave")
    assert list(programs.parent.glob("lib/*/site-packages/tickweave*")) == []
    install(programs, requirement)
    assert "moldudp64" in run(programs / "tickweave", "demo", cwd=folder).lower()
    asked = "from tickweave import *; print(get_include(), get_library(), get_cmake_dir())"
    paths = list(map(Path, run(programs / "python", "-c", asked, cwd=folder).split()))
    assert all(path.exists() and path.is_relative_to(programs.parent) for path in paths)


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, ROOT)
    return next(folder.glob("*.tar.gz"))


@pytest.fixture(scope="module")
def built(sdist):
    """What pip makes of the sdist, and would install."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        build_unoptimised(monkeypatch)
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", sdist.parent, sdist)
    return next(sdist.parent.glob("*.whl"))


def test_the_sdist(programs, built, tmp_path):
    check_install(programs, built, tmp_path)


def test_a_git_url(programs, tmp_path, monkeypatch):
    build_unoptimised(monkeypatch)
    need((ROOT / ".git").exists() and need_program("git"), "this is not a git checkout")
    check_install(programs, f"git+{ROOT.as_uri()}", tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="auditwheel is for Linux")
def test_a_repaired_wheel(programs, built, tmp_path):
    version = run(need_program("patchelf"), "--version").split()[1]
    need(tuple(map(int, version.split("."))) >= (0, 14, 5), "auditwheel needs a newer patchelf")
    run(sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", tmp_path / "repaired", built)
    wheel = next((tmp_path / "repaired").glob("*manylinux*.whl"))
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {f"tickweave/{name}" for name in ("py.typed", "_core.pyi", "native.pxd")} <= names
    assert any(name.startswith("tickweave/_reports/") and name.endswith(".js") for name in names)
    check_install(programs, wheel, tmp_path)


def test_the_wheel_settings_choose_the_promised_builds():
    def builds(platform, architectures):
        environment = os.environ | {"CIBW_ARCHS": architectures}
        command = [sys.executable, "-m", "cibuildwheel", "--print-build-identifiers"]
        return set(run(*command, "--platform", platform, cwd=ROOT, env=environment).split())

    wanted = {"manylinux_x86_64", "manylinux_aarch64", "macosx_arm64"}
    chosen = builds("linux", "x86_64 aarch64") | builds("macos", "arm64")
    assert {f"{python}-{each}" for python in ("cp311", "cp314t") for each in wanted} <= chosen


def test_with_the_gil_off(sdist, tmp_path, monkeypatch):
    build_unoptimised(monkeypatch)
    python = os.environ.get("FREE_THREADED_PYTHON") or shutil.which("python3.14t")
    need(python, "there is no python3.14t; FREE_THREADED_PYTHON can name one")
    programs = make_environment(tmp_path, python)
    install(programs, sdist, "dpkt", "hypothesis", "pandas", "pytest")
    asked = "import sys; from tickweave import *; print(sys._is_gil_enabled())"
    assert run(programs / "python", "-W", "error", "-c", asked) == "False\n"
    folders = [ROOT / "tests" / name for name in ("arbiter", "feed", "threads", "tracker")]
    folders.append(ROOT / "tests/handler/test_objects.py")
    command = [programs / "python", "-X", "gil=0", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    assert " passed" in run(*command, *folders, cwd=tmp_path)
