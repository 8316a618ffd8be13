"""What a test needs from outside the project. Without it, it skips; in CI it fails."""

import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CAPTURES = ROOT.parent / "shared" / "captures"


def need(is_met, reason):
    if not is_met:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need_captures():
    need(CAPTURES.is_dir(), "the real captures are not in ../shared/captures")
    return CAPTURES


def need_program(name, package=None):
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    path = shutil.which(name, path=search)
    need(path, f"{name} is not installed (Debian's {package or name})")
    return path


def need_file(path, package):
    need(Path(path).exists(), f"{path} is not installed (Debian's {package})")
