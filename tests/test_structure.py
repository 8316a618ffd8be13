"""The shape of the source: layers that point one way, and venues that stay in their folders."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = [
    path
    for folder in ("include", "pyx", "src")
    for path in (ROOT / folder).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
]

# The folders of src/core, lowest first, and then src/io. Python's layers are in pyproject.toml.
C_LAYERS = """
    base arbiter tracker capture book transport venues channel merge decode recovery handler depth
    export feed audit vwap plant io
""".split()  # noqa: SIM905

VENUE_FOLDERS = [
    ROOT / f"src/{name}" for name in ("core/venues", "core/transport", "tickweave/_venues")
]
VENUE_NAMES = re.compile(
    r"(?<![a-z])(cme|globex|glbx|mdp|sbe|nasdaq|xnas|itch|mold(udp)?|soup(bintcp)?|glimpse|iexg?|xdp"
    r"|pitch|mach|binance|coinbase)(?![a-z])"
)
MOST_FILES_THAT_NAME_A_VENUE = 15


def upward_includes(layer, text):
    included = re.findall(r'#\s*include "(?:\.\./)*(\w+)/', text)
    allowed = ["tickweave", *C_LAYERS[: C_LAYERS.index(layer) + 1]]
    return [name for name in included if name not in allowed]


def names_a_venue(text):
    """A name counts in snake_case and CamelCase, and not inside a word such as `switch`."""
    return bool(
        VENUE_NAMES.search(
            re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", text).lower()
        )
    )


def test_a_c_folder_includes_only_those_below_it():
    found = {}
    for path in SOURCES:
        parts = path.relative_to(ROOT).parts
        if parts[:2] in (("src", "core"), ("src", "io")):
            found[path] = upward_includes(parts[2 if parts[1] == "core" else 1], path.read_text())
    assert len(found) > 100
    assert {path: names for path, names in found.items() if names} == {}


def test_the_include_check_sees_an_include_that_points_up():
    assert upward_includes("book", '#include "base/hash.h"\n#include "plant/loader.h"') == ["plant"]


def test_a_python_package_imports_only_those_below_it():
    """The linter disables every other logger of its process, so it gets a process of its own."""
    program = "from importlinter.cli import lint_imports; exit(lint_imports(no_cache=True))"
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_few_files_outside_the_venues_folders_name_a_venue():
    naming = [
        str(path.relative_to(ROOT))
        for path in SOURCES
        if not any(map(path.is_relative_to, VENUE_FOLDERS))
        and names_a_venue(f"{path.name} {path.read_text()}")
    ]
    assert len(naming) <= MOST_FILES_THAT_NAME_A_VENUE, "\n".join(sorted(naming))


@pytest.mark.parametrize(
    "text", ["TW_MDP3", "tw_itch_decode", "CmeVenue", "isIEXFeed", "MoldUDP64"]
)
def test_a_venue_is_seen_in_any_kind_of_name(text):
    assert names_a_venue(text)


def test_a_venue_is_not_seen_inside_another_word():
    assert not names_a_venue("switch the machine")
