"""`tickweave books` and `tickweave bars`: their tables, their files and the picture."""

import csv
import re

import pyarrow.parquet as pq
import pytest

from support import itch
from support.browser import open_browser
from support.small_days import ORDERS, TRADES, at, write_day
from tickweave import InputError, read_bars, read_books
from tickweave._cli import _run

DAY = sorted(ORDERS + TRADES, key=lambda message: message[5:11])


def run(*arguments):
    return _run(list(map(str, arguments)))


def test_tables_are_printed_with_their_flags(tmp_path, capsys):
    path = write_day(tmp_path, ORDERS, lost=[4])
    assert run("books", path, "--at", at(6), "--symbols", "AAA,BBB") == 0
    assert capsys.readouterr().out.splitlines() == [
        "  time, UTC            symbol  venue  orders  size  bid  ask  size  orders",
        "  2026-03-02 14:30:06     AAA   XNAS       1   100   11    -     -       -  stale",
        "                                           1   100   10    -     -       -",
        "                                           1   100    9    -     -       -",
        "  2026-03-02 14:30:06     BBB   XNAS       1   100   20    -     -       -  stale",
        "2 rows, 2 stale",
        "gaps: 1 lost (messages never came)",
    ]
    assert run("bars", write_day(tmp_path, TRADES, lost=[5]), "--interval=2s", "--symbols=AAA") == 0
    assert capsys.readouterr().out.splitlines() == [
        "  start, UTC           symbol  venue  open  high  low  close  volume   vwap  trades",
        "  2026-03-02 14:30:00     AAA   XNAS    10    11    9     11     900  10.22       3",
        "  2026-03-02 14:30:02     AAA   XNAS     -     -    -      -       0      -       0  incomplete",  # noqa: E501
        "  2026-03-02 14:30:04     AAA   XNAS    12    12   12     12     100  12.00       1  incomplete",  # noqa: E501
        "  2026-03-02 14:30:06     AAA   XNAS    13    13   13     13     100  13.00       1",
        "4 bars, 2 incomplete",
    ]


@pytest.mark.parametrize(("command", "read"), [("books", read_books), ("bars", read_bars)])
def test_a_file_holds_the_rows_and_only_a_gap_fails(tmp_path, command, read):
    path, out = write_day(tmp_path, DAY), tmp_path / "out.parquet"
    assert run(command, path, "--out", out, "--numbers", "decimal", "--fail-on-gap") == 0
    assert pq.read_table(out) == read(path, numbers="decimal").read_all()
    written = out.read_bytes()
    with pytest.raises(InputError, match="no symbol"):
        run(command, path, "--out", out, "--symbols", "ZZZ")
    assert out.read_bytes() == written
    with pytest.raises(InputError, match=r"must end in \.parquet or \.csv"):
        run(command, path, "--out", path)
    assert run(command, write_day(tmp_path, DAY, lost=[6]), "--out", out, "--fail-on-gap") == 1


def rename(name):
    return lambda message: message.replace(b"AAA     ", name.ljust(8).encode())


def test_a_symbol_stays_text_in_a_spreadsheet(tmp_path):
    path, out = tmp_path / "20260302.itch", tmp_path / "out.csv"
    path.write_bytes(
        itch.binary_file(map(rename("=1+1"), [itch.directory(1, "AAA     "), ORDERS[0]]))
    )
    assert run("books", path, "--out", out) == 0
    [row] = csv.DictReader(out.read_text().splitlines())
    assert (row["symbol"], row["bid_px_00"], row["ask_px_00"]) == ("'=1+1", "10", "")


def test_the_picture_shows_each_book_with_its_doubts_and_needs_nothing_else(tmp_path):
    path, page = write_day(tmp_path, DAY, lost=[8]), tmp_path / "page.html"
    path.write_bytes(rename("<b>&amp")(path.read_bytes()))
    assert run("books", path, "--html", page, "--fail-on-gap") == 1
    with open_browser(tmp_path / "profile") as browser:
        browser.resize(1100)
        browser.visit(page.as_uri())
        assert browser.text("option") == "<b>&amp on XNAS BBB on XNAS"
        assert browser.text("#figures").startswith("Trades 5 · Volume 1,100 · VWAP 10.64")
        assert re.search(r"stale for 87% .* missing from 8%", browser.text("#trust"))
        browser.call("Input.dispatchMouseEvent", type="mouseMoved", x=900, y=300)
        browser.wait_to_show("#tip", "Size Bid Ask Size 100 12 100 11 100 10 100 9 No trades")
        assert "The book is stale" in browser.text("#tip")
        browser.evaluate("symbol.selectedIndex = 1; symbol.onchange()")
        assert browser.text("#figures").startswith("Trades 1 · Volume 100 · VWAP 20.00")
        assert browser.fits_a_phone()
        assert (browser.requests, browser.errors) == ([page.as_uri()], [])


def test_the_picture_does_not_grow_with_the_input(tmp_path):
    sizes = []
    for count in 7000, 28_000:
        (path := tmp_path / "20260302.itch").write_bytes(itch.binary_file(itch.busy_day(count)))
        assert run("books", path, "--html", tmp_path / "page.html", "--depth", 2) == 0
        sizes.append((tmp_path / "page.html").stat().st_size)
    assert max(sizes) < 400_000
    assert sizes[1] < 1.5 * sizes[0]
