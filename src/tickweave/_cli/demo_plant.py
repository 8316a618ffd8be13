"""The demo's live part: a whole plant on loopback, whose primary is killed."""

import logging
import time
from pathlib import Path

from .._publish.subscriber import Subscriber
from .._publish.update import VwapUpdate
from .._simulation import DEMO_EXCHANGES
from .._simulation.plant import PROCESSORS, Plant
from .._simulation.processes import PATIENCE_SECONDS
from .._simulation.staged_exchange import StagedExchange
from .._vwap.results import VwapFigure

LOSS, MESSAGES, RATE = 0.05, 9000, 3000
SHOWN = "SIM1"  # of each exchange
SECONDS_A_LINE = 0.4


def _print_line(plant: Plant, latest: dict[str, VwapUpdate], connected: int) -> None:
    cells = (
        f"{each.symbol} {each.price:.4f} on {each.since_open.volume:>7,}"
        for each in (latest.get(exchange.prefix + SHOWN) for exchange in plant.exchanges)
        if each and each.price
    )
    print(f"   {'   '.join(cells)}   from {connected} of 2 processors", flush=True)


def _watch(plant: Plant, expected: dict[str, VwapFigure]) -> tuple[bool, bool]:
    """Return whether the subscriber ends on the expected figures, and never steps back."""
    latest, is_in_order = dict[str, VwapUpdate](), True
    half, is_killed = sum(each.volume for each in expected.values()) // 2, False
    next_line, until = 0.0, time.monotonic() + PATIENCE_SECONDS
    with Subscriber(plant.urls, "*") as subscriber:
        plant.open_exchanges(LOSS)
        while time.monotonic() < until:
            for update in subscriber.poll(timeout=0.1):
                is_in_order &= update.seq >= latest.get(update.symbol, update).seq
                latest[update.symbol] = update
            is_exact = {symbol: each.since_open for symbol, each in latest.items()} == expected
            if is_exact or (latest and time.monotonic() >= next_line):
                _print_line(plant, latest, len(subscriber.connected))
                next_line = time.monotonic() + SECONDS_A_LINE
            if not is_killed and sum(each.since_open.volume for each in latest.values()) >= half:
                print("   kill -9 the primary")
                plant.kill("primary")
                is_killed = True
            if is_exact:
                return True, is_in_order
    return False, is_in_order


def show_plant(folder: Path, seed: int) -> dict[str, bool]:
    """Return each check, and whether it holds."""
    print("\n4. Two exchanges, a loader, a primary and a standby, as processes on loopback.")
    print(f"   Every line and path loses {LOSS:.0%} of its packets. A subscriber watches VWAP.\n")
    logging.getLogger("tickweave").setLevel(logging.ERROR)  # it would warn of the primary's death
    exchanges = [
        StagedExchange(name, protocol, MESSAGES, RATE, seed=seed)
        for name, protocol in DEMO_EXCHANGES.items()
    ]
    expected = {
        symbol: figure
        for exchange in exchanges
        for symbol, figure in exchange.run_offline(folder).items()
    }
    with Plant(folder, exchanges, LOSS, seed) as plant:
        plant.bring_up("loader", *PROCESSORS)
        is_exact, is_in_order = _watch(plant, expected)
    print(f"\n   The paths to the processors lost {plant.paths.lost:,} packets.")
    return {
        f"all {len(expected)} symbols end on the sums of a lossless offline run": is_exact,
        "the subscriber never stepped back": is_in_order,
    }
