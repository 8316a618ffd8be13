"""Reads each stored format through public names, in a way that every release can run."""

import gzip
import json
import time

import tickweave
from support.commands import tickweave as command

TABLES = ("trades", "quotes", "book", "status", "reference", "gaps")
SYMBOLS = ("AAA", "BBB", "CCC")


def save_expected(folder, text):
    (folder / "expected.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


def load_expected(folder):
    return json.loads(gzip.decompress((folder / "expected.json.gz").read_bytes()))


def tables(store):
    return {name: tickweave.read_store(store, name).to_pylist() for name in TABLES}


def vwap(store):
    days = json.loads(command("vwap", store, "--json")[1])["days"]
    return [
        {"feed": day["feed"], "symbol": each["symbol"], **each["since_open"]}
        for day in days
        for each in day["symbols"]
    ]


def loaded(folder, store):
    files = sorted(path for path in folder.rglob("*.*") if path.suffix in (".txt", ".jsonl"))
    tickweave.load(files, store=store, feed="sample")
    return tables(store)


def replayed(archive):
    with tickweave.Handler.from_archive(archive) as handler:
        return [{"table": record.table, **record.to_dict()} for record in handler]


def cached_instruments(cache, line="127.0.0.1:31001"):
    """With no loop to read, a cache is used however old it is."""
    channel = {"protocol": "mdp3", "cme_channel": 1, "lines": [line]}
    records, until = [], time.monotonic() + 30
    with tickweave.Handler([channel | {"instrument_cache": str(cache)}]) as handler:
        while len(records) < 3 and time.monotonic() < until:
            records += [each for each in handler.poll(0.1) if each.table == "reference"]
    names = ("symbol", "instrument_id", "display_factor", "tick_size", "currency")
    return [{name: getattr(record, name) for name in names} for record in records]


def processor_settings(line_port, server_port):
    return f"""role = "processor"
[[partition]]
name = "all"
lines = ["127.0.0.1:{line_port}"]
[server]
listen = "127.0.0.1:{server_port}"
"""


def published(port):
    latest, until = {}, time.monotonic() + 60
    with tickweave.Subscriber([f"ws://127.0.0.1:{port}"], SYMBOLS) as subscriber:
        while len(latest) < len(SYMBOLS) and time.monotonic() < until:
            latest |= {update.symbol: update.since_open for update in subscriber.poll(0.1)}
    return [
        {
            "symbol": name,
            "notional": each.notional,
            "volume": each.volume,
            "complete": each.complete,
        }
        for name, each in sorted(latest.items())
    ]
