"""python -m bench [GROUP...]: prints each result, and saves the table and the pyperf data."""

import argparse
import logging
from itertools import product
from pathlib import Path

from . import (
    arbitrating,
    batches,
    books,
    bursts,
    captures,
    decoding,
    depth,
    frames,
    handler,
    latency,
    loading,
    memory,
    native_calls,
    objects,
    plant,
    region_scrapes,
    scrapes,
    selections,
    single_calls,
    subscribers,
    to_arrow,
    vwap,
    websockets,
    workload,
)
from .book_inputs import CME_CAPTURE
from .builds import Builds, install_release
from .built import Built, build
from .harness import Results

GROUPS = (
    "memory",
    "calls",
    "batches",
    "native",
    "tracker",
    "captures",
    "arbitrating",
    "bursts",
    "frames",
    "leaks",
    "decoding",
    "arrow",
    "loading",
    "selections",
    "books",
    "depth",
    "handler",
    "latency",
    "objects",
    "subscribers",
    "plant",
    "websockets",
    "scrapes",
    "vwap",
)
CME_SCHEMA = "../shared/captures/cme/templates_FixBinary-v9.xml"
NUMBERINGS = (workload.PER_SYMBOL, workload.CHANNEL_WIDE, workload.SHUFFLED)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--sizes", type=int, nargs="+", default=[10**4, 200_000, 2 * 10**6, 10**7])
    parser.add_argument("--numberings", nargs="+", choices=NUMBERINGS, default=NUMBERINGS)
    parser.add_argument("--packets", type=int, default=10**7)
    parser.add_argument("--cme-schema", type=Path, default=Path(CME_SCHEMA))
    parser.add_argument("--cme-capture", type=Path, default=CME_CAPTURE)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("build/bench"))
    parser.add_argument("--release", type=Path, default=Path("build/release"), help="its folder")
    parser.add_argument("--no-release", dest="release", action="store_const", const=None)
    options = parser.parse_args()
    for group in set(options.groups) - set(GROUPS):
        parser.error(f"there is no group {group!r}")
    return options


def main() -> None:
    options = _options()
    logging.disable(logging.WARNING)  # each cache is exactly full, which rightly raises an alarm
    groups, sizes, results = (
        options.groups or GROUPS,
        sorted(options.sizes),
        Results(options.rounds),
    )
    if options.release:
        install_release(options.release)
    builds = Builds(options.release)
    build(options.out.resolve())
    built = Built(options.out.resolve())
    library, empty_call = built.contenders(), built.empty_call
    if "memory" in groups:
        memory.run(results, sizes[-1])
    for numbering, size in product(options.numberings, sizes):
        if "calls" in groups:
            single_calls.run(results, size, numbering, empty_call)
        if "batches" in groups:
            batches.run(results, size, numbering)
        if "native" in groups:
            native_calls.run(results, library, size, numbering)
    if "calls" in groups:
        single_calls.run_worst_cases(results, sizes[-1])
        single_calls.run_scaling(results, sizes)
    if "native" in groups:
        native_calls.run_scaling(results, library, sizes)
        for size in sizes:
            native_calls.run_worst_cases(results, library, size)
    if "tracker" in groups:
        native_calls.run_tracker(results, library)
    if "captures" in groups:
        captures.run(results, options.packets)
    if "arbitrating" in groups:
        arbitrating.run(results, builds, options.packets, options.cme_capture)
    if "bursts" in groups:
        bursts.run(results, built)
    if "frames" in groups:
        frames.run(results, builds, options.out.resolve(), options.cme_capture)
    if "leaks" in groups:
        memory.run_leaks(results, 10 * options.packets)
    if "decoding" in groups:
        decoding.run(results, options.packets, options.cme_schema)
    if "arrow" in groups:
        to_arrow.run(results, builds, options.packets // 5, options.cme_capture)
    if "loading" in groups:
        loading.run(results, builds, options.packets // 5, options.cme_capture)
    if "selections" in groups:
        selections.run(results, options.packets // 5)
    if "books" in groups:
        books.run(results, builds, options.out.resolve(), options.cme_capture, options.packets)
    if "depth" in groups:
        depth.run(results, options.packets // 5)
    if "handler" in groups:
        handler.run(results, built.sockets, options.cme_capture, options.cme_schema)
        handler.run_queue(results, options.packets // 10)
    if "latency" in groups:
        latency.run(results)
    if "objects" in groups and options.cme_capture.exists():
        packets = handler.read_packets(options.cme_capture)
        objects.run(results, builds, packets[: options.packets // 25])
    if "plant" in groups:
        plant.run_relay(results, built.sockets, options.packets // 4)
        plant.run_failover(results)
    if "scrapes" in groups:
        scrapes.run(results, options.packets)
        region_scrapes.run(results)
    if "subscribers" in groups:
        subscribers.run(results)
    if "vwap" in groups:
        vwap.run(results, options.packets)
    if "websockets" in groups:
        websockets.run(results, options.packets // 40)
    results.save(options.out)


main()
