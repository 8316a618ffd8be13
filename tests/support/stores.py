"""Making captures to load, and looking into a store with DuckDB."""

import duckdb

from tickweave import verify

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


def contents(store):
    return {str(p.relative_to(store)): p.read_bytes() for p in store.glob("feed=*/date=*/*")}


def failures(store, **options):
    return {each.check: each.rows for each in verify(store, **options) if each.status == "failed"}
