"""The report, as a reader sees it."""

import html

import pytest

from support.commands import tickweave
from support.framings import MDP3
from support.pcaps import START_NS, A, B, ethernet, pcap, write_lines
from support.pictures import HOSTILE, MS, faulty_pair, packet, write_ticks
from tickweave import InputError, arbitrate


def words(folder, inputs):
    arbitrate(inputs, html=folder / "report.html")
    return html.unescape((folder / "report.html").read_text()).replace("\N{NO-BREAK SPACE}", " ")


def test_it_opens_with_the_answers_and_loads_nothing(browser, tmp_path):
    page = tmp_path / "report.html"
    status, printed, _ = tickweave("arbitrate", *faulty_pair(tmp_path), "--html", page)
    assert (status, printed.startswith("Read ")) == (0, True)
    browser.visit(page.as_uri())
    summary = browser.text("#summary")
    assert "233.252.0.1:31001 is the faster line, typically by 59" in summary
    assert "25 packets were lost at 02:40:05.050" in summary
    assert "233.252.0.1:31001 missed 500 (15.7%) between 02:40:0" in summary
    assert "the capture's own timestamps" in browser.text("header")
    assert "at 02:40:04.001, held 200 packets" in browser.text(".bursts")
    outage = browser.evaluate(
        "(box => [box.x, box.width].map(each => each / box.all))(Object.assign("
        "document.querySelector('.loss path').getBBox(),"
        "{all: document.querySelector('.loss svg').viewBox.baseVal.width}))"
    )
    assert outage == pytest.approx([1 / 6, 1 / 6], abs=0.02)
    assert browser.count("figure") == 4
    assert (browser.requests, browser.errors) == ([page.as_uri()], [])
    assert browser.fits_a_phone()


def test_hostile_names_stay_text(browser, tmp_path):
    rows = [
        (region, HOSTILE, number, number * MS + lag_ns)
        for region, lag_ns in ((HOSTILE, 0), ("{{7*7}}\N{RIGHT-TO-LEFT OVERRIDE}", 5000))
        for number in (*range(50), 60)
    ]
    arbitrate(write_ticks(tmp_path / "<b>.csv", rows), html=tmp_path / "report.html")
    browser.visit((tmp_path / "report.html").as_uri())
    assert f"{HOSTILE} is the faster region" in browser.text("#summary")
    assert "{{7*7}}\\u202e was never first" in browser.text("#summary")
    assert f"symbol {HOSTILE}" in browser.text(".gaps")
    assert "<b>.csv" in browser.text("footer")
    assert (browser.count("img, script"), browser.errors) == (0, [])
    assert browser.fits_a_phone()


@pytest.mark.parametrize(
    ("delay_ns", "verdict"),
    [
        (None, "There is one line, and nothing to compare."),
        (lambda _: 0, "It is a tie: this clock cannot tell the lines apart."),
        (lambda number: 900 if number % 2 else -900, "No line is clearly faster."),
        (lambda _: -100, "233.252.0.2:31002 is the faster line, typically by 100 ns."),
    ],
)
def test_it_names_a_winner_only_if_there_is_one(tmp_path, delay_ns, verdict):
    lines = {A: [(number * MS, packet(number)) for number in range(1, 100)]}
    if delay_ns:
        lines[B] = [(number * MS + delay_ns(number), packet(number)) for number in range(1, 100)]
    text = words(tmp_path, write_lines(tmp_path, lines))
    assert verdict in text
    assert "No data was lost." in text


def test_no_ticks_and_one_tick(tmp_path):
    assert "No data came." in words(tmp_path, write_ticks(tmp_path / "none.csv", []))
    one = write_ticks(tmp_path / "one.csv", [("tokyo", "X", 1, 0)])
    assert "There is one region" in words(tmp_path, one)


def test_it_claims_no_more_than_it_can_know(tmp_path):
    rows = [
        (region, "X", f"id-{n}", n * MS + len(region)) for region in ("a", "bb") for n in range(4)
    ]
    text = words(tmp_path, write_ticks(tmp_path / "ticks.csv", rows[:-1]))
    assert "There is too little data to say which region is faster." in text
    assert "Whether data was lost cannot be told." in text
    assert "all at the start or the end, as when one recording is shorter" in text


def test_it_owns_up_to_what_it_leaves_out(tmp_path):
    rows = [("tokyo", "X", number, number * MS) for number in range(300)]
    ticks = write_ticks(tmp_path / "ticks.csv", [*rows, ("tokyo", "X", 300, 10**17)])
    assert "stamped far from the rest:\n1 tick." in words(tmp_path, ticks)


def many_channels(path, count):
    frames = [
        (
            START_NS + number * 10 * MS + channel + line * 2000,
            ethernet(
                (f"233.252.0.{line + 1}", 20000 + channel),
                MDP3.pack(number, [b"d%15d" % channel], sent_ns=START_NS + number),
            ),
        )
        for number in range(1, 41)
        for line in (0, 1)
        for channel in range(count)
        if (channel, number) != (77, 20)
    ]
    path.write_bytes(pcap(frames))
    return path


def test_hundreds_of_channels_stay_small_with_the_worst_first(tmp_path):
    text = words(tmp_path, many_channels(tmp_path / "many.pcap", 200))
    assert "Line 1 is faster on 200 of 200 channels, typically by 2" in text
    assert "Data was lost on 1 of 200 channels, at 02:40:00.210" in text
    assert text.count('channel" open>') == 1
    assert 'channel" open>\n<summary><b>233.252.0.1:20077<' in text
    assert len(text) < 10**6


def test_it_overwrites_no_input_and_leaves_nothing_on_a_failure(tmp_path):
    ticks = write_ticks(tmp_path / "ticks.csv", [("tokyo", "X", 1, 0)])
    before, link, page = ticks.read_bytes(), tmp_path / "link.html", tmp_path / "report.html"
    link.symlink_to(ticks)
    for options, cause in [
        ({"html": link}, "would overwrite an input"),
        ({"html": page, "config": page}, "would overwrite the file of --config"),
        ({"html": tmp_path / "line-a.pcap.xz"}, "name it .html"),
        ({"html": tmp_path / "absent" / "report.html"}, "report.html: cannot write"),
        ({"html": page, "clock": "metamako"}, "does not apply"),
    ]:
        with pytest.raises(InputError, match=cause):
            arbitrate(ticks, **options)
    assert (ticks.read_bytes(), set(tmp_path.iterdir())) == (before, {ticks, link})
