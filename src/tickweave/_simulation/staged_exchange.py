"""A generated exchange for a plant to load, and what a lossless run makes of its trades."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._files.reading import read_batches
from .._venues import simulation_of
from .._venues.simulated import Flow
from .._vwap.results import VwapFigure
from .._vwap.vwap import Vwap
from . import flows
from .exchange import Exchange, Faults, Pace
from .feed import Line, write_capture
from .processes import free_ports, on_loopback

_LINE = Line(bytes([233, 252, 0, 1]), 31001, delay_ns=0, jitter_ns=0, loss=0.0)


@dataclass(frozen=True, slots=True)
class StagedExchange:
    """Its two lines and its retransmission server are on loopback."""

    name: str
    protocol: str
    count: int
    rate: int
    symbols: int = 5
    seed: int = 1
    addresses: list[str] = field(default_factory=lambda: on_loopback(*free_ports(3)))

    @property
    def prefix(self) -> str:
        return f"{self.name.upper()}:"

    def channel(self) -> dict[str, Any]:
        """A loader's [[channel]] table."""
        table = {"name": self.name, "protocol": self.protocol, "prefix": self.prefix}
        places = {"lines": self.addresses[:2], "retransmit": self.addresses[2:]}
        return table | places | dict(simulation_of(self.protocol).settings)

    def command(self, loss: float) -> list[object]:
        first, second, server = self.addresses
        return [
            *("simulate", "--protocol", self.protocol, "--count", self.count, "--rate", self.rate),
            *("--symbols", self.symbols, "--seed", self.seed, "--loss", loss, "--linger", 600),
            *("--line", first, "--line", second, "--retransmit", server),
        ]

    def flow(self) -> Flow:
        return flows.generate(
            self.protocol,
            seed=self.seed,
            length=self.count,
            rate=self.rate,
            symbol_count=self.symbols,
            restarts=0,
        )

    def _write_lossless(self, path: Path) -> None:
        start_ns = simulation_of(self.protocol).first_event_ns() + 10**7
        exchange = Exchange(self.flow(), Faults(), Pace(), seed=0, start_ns=start_ns, line_count=1)
        packets = []
        while exchange.ended_ns is None:
            packets += [(d.due_ns, d.payload) for d in exchange.step(exchange.next_time_ns())]
        write_capture(path, _LINE, packets)

    def run_offline(self, folder: Path) -> dict[str, VwapFigure]:
        """Return each symbol's figure since the open, from a lossless capture."""
        self._write_lossless(path := folder / f"{self.name}.pcap")
        vwap, symbols = Vwap(), set()
        for batch in read_batches(path):
            for row in batch.rows.to_pylist() if batch.table == "trades" else ():
                symbols.add(symbol := self.prefix + row["symbol"])
                vwap.add(symbol, row["ts_event"], row["price"], row["size"])
        return {symbol: vwap.get(symbol).since_open for symbol in symbols}
