"""Loading a handler's archive gives the trades that the handler gave."""

import pytest

from support.live import origin_options, simulator
from tickweave import Handler, arbitrate, load, read_store

COUNT = 1000
FIELDS = ("seq", "price", "size")


def run_handler(folder, protocol, loss):
    """Return the archive's files, and the trades that the handler gave before it was stopped.

    Stopping gives up any hole that is still being replayed, so gaps may follow those trades.
    """
    config, trades = folder / "feed.toml", []
    options = "--protocol", protocol, "--count", COUNT, "--rate", 2000, "--loss", loss
    with simulator(
        *options, *origin_options(protocol), "--start-after", 2, "--write-config", config
    ):
        config.write_text(f'{config.read_text()}[handler]\narchive = "{folder / "archive"}"\n')
        with Handler.from_toml(config) as handler:
            for record in handler:
                assert record.table != "gaps"
                if record.table == "trades":
                    trades.append(tuple(getattr(record, name) for name in FIELDS))
                if (record.seq or 0) >= COUNT - 100:
                    break
    return sorted(folder.glob("archive/*/*.pcapng")), trades


@pytest.mark.parametrize(
    ("protocol", "loss"), [("moldudp64", 0.2), ("iex-tp", 0.2), ("mdp3", 0), ("mdp3", 0.1)]
)
def test_the_store_has_the_handlers_trades(tmp_path, protocol, loss):
    files, trades = run_handler(tmp_path, protocol, loss)
    load(files, store=tmp_path / "store", feed="f")
    stored = read_store(tmp_path / "store", "trades").to_pylist()
    assert len(trades) > 50
    assert [tuple(row[name] for name in FIELDS) for row in stored[: len(trades)]] == trades
    gaps = read_store(tmp_path / "store", "gaps").to_pylist()
    assert [gap for gap in gaps if gap["gap_start"] <= trades[-1][0]] == []
    if protocol != "mdp3":  # CME's loops are channels too
        assert [len(each.lines) for each in arbitrate(files).channels] == [3]
