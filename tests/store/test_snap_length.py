"""A channel that the capture's snap length hides is flagged in the result."""

import struct

import pytest

from support import itch
from support.commands import tickweave
from support.framings import MOLD
from support.pcaps import A, B, ethernet, pcap
from support.stores import statuses, vwap_days
from tickweave import InputError, arbitrate, load, read_store

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
OPEN_NS, HIDDEN = itch.MIDNIGHT_NS + itch.OPEN_NS, "233.252.0.2:31002"


def capture(path, to, snap_length=65_535, session=1, beats=()):
    trades = [itch.message("P", 1, n, 0, "B", 100, "ACME    ", 10_000, n) for n in range(1, 9)]
    packets = [MOLD.pack(n, [], session) for n in beats]
    packets += [MOLD.pack(n, [each], session) for n, each in enumerate(trades, 1)]
    records = [pcap([])]
    for n, frame in enumerate(ethernet(to, each) for each in packets):
        kept = frame[:snap_length]
        records += struct.pack("<4I", OPEN_NS // 10**9, n, len(kept), len(frame)), kept
    path.write_bytes(b"".join(records))
    return path


@pytest.mark.parametrize("beats", [(), (1, 1)], ids=["all", "all but its heartbeats"])
def test_a_channel_that_is_all_cut_leaves_a_gap(tmp_path, beats):
    paths = [capture(tmp_path / "a", A), capture(tmp_path / "b", B, 70, 2, beats)]
    assert arbitrate(paths).unreadable == [HIDDEN]
    status, output, _ = tickweave(
        "arbitrate", *paths, "--fail-on-gap", "--html", page := tmp_path / "p.html"
    )
    assert "channel may be missing" in page.read_text()
    assert status == 1 and f"cut the packets to {HIDDEN}" in output
    load(paths, store=(store := tmp_path / "s"), feed="f")
    gaps = read_store(store, "gaps").to_pylist()
    assert (HIDDEN, "unreadable") in [(row["channel"], row["reason"]) for row in gaps]
    assert statuses(store)["gaps"] == "incomplete"
    assert [day["complete"] for day in vwap_days(store) + vwap_days(*paths)] == [False, False]


@pytest.mark.parametrize(("to", "pairs"), [(A, []), (B, [f"233.252.0.1:31001,{HIDDEN}"])])
def test_a_whole_copy_of_the_channel_is_enough(tmp_path, to, pairs):
    paths = [capture(tmp_path / "a", A), capture(tmp_path / "b", to, 70)]
    assert not arbitrate(paths, pairs=pairs).is_in_doubt()
    assert load(paths, store=tmp_path / "s", feed="f", pairs=pairs).partitions[0].gaps == 0


def test_a_capture_that_is_all_cut_is_refused(tmp_path):
    with pytest.raises(InputError, match="snap length"):
        load(capture(tmp_path / "a", A, 70), store=tmp_path / "s", feed="f")
