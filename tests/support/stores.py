"""Making captures to load, and looking into a store with DuckDB."""

import io
import json
import re
from contextlib import redirect_stdout

import duckdb

from tickweave import verify
from tickweave._cli import _run

from .needs import ROOT
from .pcaps import A, B, ethernet, pcap


def write_capture(path, *lines):
    """Each line is a list of (nanoseconds since 1970, payload)."""
    frames = [
        (t, ethernet(to, p)) for to, line in zip((A, B), lines, strict=False) for t, p in line
    ]
    path.write_bytes(pcap(sorted(frames, key=lambda frame: frame[0])))
    return path


def query(store, sql, table="trades"):
    """`raw` is the table as its files hold it; the rest are the store's views."""
    with duckdb.connect() as database:
        database.execute((store / "views.sql").read_text())
        files = [str(path) for path in sorted(store.glob(f"feed=*/date=*/{table}.parquet"))]
        database.read_parquet(files, hive_partitioning=True).create_view("raw")
        return database.execute(sql).fetchall()


def run_recipes():
    """Return the volume and VWAP that each recipe of the manual gives for ./store."""
    manual, results = (ROOT / "docs/store.md").read_text(), []
    for recipe in re.findall(r"```python title=\"\w+\"\n(.*?)```", manual, re.DOTALL):
        exec(recipe, names := {})
        results.append((names["volume"], names["vwap"] and float(names["vwap"])))
    assert len(results) == 4
    return results


def contents(store):
    return {str(p.relative_to(store)): p.read_bytes() for p in store.glob("feed=*/date=*/*")}


def failures(store, **options):
    return {each.check: each.rows for each in verify(store, **options) if each.status == "failed"}


def statuses(store, **options):
    """Return each check's status. Of several partitions' statuses, the worst is given."""
    ranks = ["passed", "not checked", "incomplete", "failed"]
    reports = sorted(verify(store, **options), key=lambda each: ranks.index(each.status))
    return {each.check: each.status for each in reports}


def vwap_days(*arguments):
    """Run `tickweave vwap` in this process, and return the days of its JSON."""
    with redirect_stdout(io.TextIOWrapper(output := io.BytesIO())) as text:
        assert _run(["vwap", *map(str, arguments), "--json"]) == 0
        text.flush()
        return json.loads(output.getvalue())["days"]
