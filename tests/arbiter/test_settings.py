import sys

import pytest

from support.commands import run
from tickweave import Arbiter, InputError

BAD_SETTINGS = [
    *({"ttl_seconds": value} for value in (0, -1, float("nan"), float("inf"), "1", True)),
    *({"max_signatures": value} for value in (0, 1.5, 10**10, True)),
    *({"expected_regions": value} for value in ("tokyo", [""], [1], list(map(str, range(33))))),
    {"win_rate_window": 0},
    {"silence_threshold_seconds": 0},
    {"on_alarm": 1},
]


@pytest.mark.parametrize("bad", BAD_SETTINGS, ids=lambda bad: repr(bad)[:30])
def test_a_bad_setting_is_named(bad):
    with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
        Arbiter(**bad)


@pytest.mark.parametrize("head", ["", "[arbiter]\n", "\ufeff[arbiter]\r\n"])
def test_settings_come_from_toml(tmp_path, head):
    path = tmp_path / "arbiter.toml"
    path.write_text(head + 'max_signatures = 7\nexpected_regions = ["東京"]\n', encoding="utf-8")
    arbiter = Arbiter.from_toml(path)
    assert arbiter.get_dedup_cache_stats().max_signatures == 7
    assert list(arbiter.get_regional_health()) == ["東京"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ttl_second = 1", "unknown key 'ttl_second'; did you mean 'ttl_seconds'"),
        ("ttl_seconds = -1", "ttl_seconds must be a number from 1e-09 to 1e.09, not -1"),
        ("\nttl_seconds =", "line 2|end of document"),
        ("[arbiter]\n[other]", "unknown key 'other'"),
    ],
)
def test_bad_toml_names_the_file_and_the_cause(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=f"bad.toml: .*({message})"):
        Arbiter.from_toml(tmp_path / "bad.toml")


def test_an_arbiter_loads_no_heavy_package():
    program = "import sys, tickweave; tickweave.Arbiter().accept('a', 'X', 1); print(*sys.modules)"
    loaded = set(run(sys.executable, "-c", program).split())
    assert "tickweave._core" in loaded
    assert not loaded & {"numpy", "pyarrow", "rich", "xopen"}
