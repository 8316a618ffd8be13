"""python -m referee.breaks [NAME...]: shows that the referee can fail.

It builds a copy of the product with one deliberate break at a time, and runs the referee on it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
SOURCES = ("CMakeLists.txt", "README.md", "pyproject.toml", "cmake", "include", "pyx", "src")


class Break(NamedTuple):
    path: str
    old: str
    new: str
    options: str  # for a run of the referee that passes without the break


FEEDS = "--schedules 300 --only */feed-in-order"
BOOKS = "--schedules 300 --only */handler-books"
FILES = "--schedules 200 --only */read_batches"

BREAKS = {
    "unreported_gap": Break(
        "src/core/channel/release.c", "if (engine->config.sink.gap)", "if (false)", FEEDS
    ),
    "unreported_conflict": Break(
        "src/core/channel/conflicts.c",
        "add(engine, session, number, first_ns, arrival->ts_recv);",
        "(void)first_ns;",
        FEEDS,
    ),
    "quiet_books_stay_current": Break(
        "src/core/depth/sampler.c",
        "if (is_stale && !shown->is_stale && shown->is_listed) {",
        "if (is_stale && !shown->is_stale && !shown->is_listed) {",
        "--schedules 100 --only */read_books",
    ),
    "silence_is_fresh": Break(
        "src/core/handler/reading.c",
        "!is_silent(handler, handler->engine->counters.fresh_ns, now_ns) &&",
        "",
        BOOKS,
    ),
    "every_book_is_stale": Break(
        "src/core/handler/reading.c", "!tw_engine_may_have_loss(handler->engine);", "false;", BOOKS
    ),
    "half_an_event_is_whole": Break(
        "src/core/handler/reading.c",
        "book && tw_book_is_mid_event(handler, book),",
        "false,",
        BOOKS,
    ),
    "vwap_ignores_gap_rows": Break(
        "src/core/vwap/adding.c",
        "tw_vwap_apply_gap(vwap, is_open ? symbol : TW_NO_SYMBOL, venue, row);",
        "",
        "--schedules 300 --only */handler-vwap",
    ),
    "cut_file_is_whole": Break(
        "src/core/decode/sessions.c",
        "close_session(decoder, channel, TW_GAP_CUT);",
        "(void)channel;",
        FILES,
    ),
    "checksums_are_ignored": Break(
        "src/core/audit/audit.c",
        "4 * counts->right > counts->wrong ?",
        "false ?",
        "--replay mdp3/read_batches,72038,8,flip:a:1:1:6055",
    ),
    "verify_passes_gaps": Break(
        "src/tickweave/_store/verify/findings.py",
        'note, "incomplete"',
        'note, "passed"',
        "--schedules 20 --only moldudp64/store",
    ),
    "trade_conflict_is_a_duplicate": Break(
        "src/tickweave/_merge/placing.py",
        "numbering.dispute(min(numbers), max(numbers), min(times), max(times))",
        "pass",
        "--replay coinbase/trade_stream,1,30,flip:a:10:8:2,wild_time:a:20:1:4",
    ),
    "processor_ignores_gaps": Break(
        "src/core/plant/processor.c",
        "tw_vwap_mark_gap(processor->vwap, symbol, start_ns, tw_later(start_ns, end_ns));",
        "",
        "--replay moldudp64/subscriber,5,16,dead_server:ab:5:8:2",
    ),
    "subscriber_freezes": Break(
        "src/tickweave/_publish/merge.py",
        "            update = self._choose(state, now)",
        "            update = None",
        "--replay mdp3/subscriber,10,16,kill_processor:ab:14:1:1",
    ),
}


def install(tree):
    """The build folder is kept, so that only what a break touches is compiled again."""
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--no-deps"]
    options = ["--no-build-isolation", "-Cbuild-dir=build", "-Ccmake.build-type=Debug"]
    subprocess.run([*command, *options, "--target", "site", "."], cwd=tree, check=True)


def run_referee(tree, options):
    """Return the first rule that was broken, or None if every schedule passed."""
    path = os.pathsep.join([str(tree / "site"), str(ROOT / "tests")])
    command = [sys.executable, "-m", "referee", "--show", "1", *options.split()]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": path}, stdout=subprocess.PIPE, text=True
    )
    verdicts = [line for line in done.stdout.splitlines() if line.startswith("rule ")]
    if done.returncode and not verdicts:
        sys.exit(f"the referee gave no verdict:\n{done.stdout}")
    return verdicts[0] if verdicts else None


def main():
    chosen, missed = {name: BREAKS[name] for name in sys.argv[1:] or BREAKS}, []
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder)
        for name in SOURCES:
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tree / name)
        install(tree)
        for options in {each.options for each in chosen.values()}:
            if verdict := run_referee(tree, options):
                sys.exit(f"{options} fails with no break: {verdict}")
        for name, (path, old, new, options) in chosen.items():
            original = (tree / path).read_text()
            (tree / path).write_text(original.replace(old, new))
            install(tree)
            verdict = run_referee(tree, options)
            print(f"{name}: {verdict[:160] if verdict else 'NOT CAUGHT'}", flush=True)
            missed += [name] * (verdict is None)
            (tree / path).write_text(original)
    print(f"{len(chosen) - len(missed)} passed, {len(missed)} failed")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
