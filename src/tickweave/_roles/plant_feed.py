"""Hands an arbiter's stream to the VWAP plant, as a loader's partitions."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from decimal import Context, Decimal, Inexact

from .._core import FedLoading
from .._net.tasks import running
from .._trades.messages import Trade, TradeGap
from .host_checks import check_interfaces
from .loader_config import RelayConfig
from .relay_output import RelayOutput

logger = logging.getLogger("tickweave")

PRICE_DECIMALS = 9
TICK_SECONDS = 0.1

_EXACT = Context(prec=19, traps=[Inexact])


def _fixed_point(text: str, decimals: int) -> int:
    return int(_EXACT.to_integral_exact(_EXACT.scaleb(Decimal(text), decimals)))


class PlantFeed:
    """A symbol's name there is SOURCE:SYMBOL. It sends once each turn of the event loop."""

    def __init__(
        self, config: RelayConfig, size_decimals: int, is_connected: Callable[[], bool]
    ) -> None:
        self._config, self._size_decimals, self._is_connected = config, size_decimals, is_connected
        self._symbols: dict[tuple[str, str], int | None] = {}
        self._doubted: set[int] = set()
        self._misfits: set[int] = set()
        self._will_send = False
        self.tasks: list[asyncio.Task[None]] = []

    def check_host(self) -> None:
        check_interfaces("partition", (each.relay for each in self._config.partitions))

    def _turn(self, *, is_tick: bool = False, is_called: bool = False) -> None:
        self._will_send = False
        self._loading.turn(self._is_connected(), is_tick, is_called)

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self._turn(is_tick=True)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        with ExitStack() as sockets:
            self._loop, self.output = asyncio.get_running_loop(), RelayOutput(self._config, sockets)
            self._loading = self.output.make_loading(FedLoading, None)
            self._loading.join_late()
            for server in self.output.servers:
                self._loop.add_reader(server, lambda: self._turn(is_called=True))
                sockets.callback(self._loop.remove_reader, server)
            sockets.callback(self._loading.end)
            async with running(self._keep_time()) as self.tasks:
                yield

    def _number(self, source: str, symbol: str) -> int | None:
        """None if it is not relayed."""
        try:
            return self._loading.name_symbol(f"{source}:{symbol}".encode())
        except ValueError as error:
            logger.warning("%s", error, extra={"source": source, "symbol": symbol})
            return None

    def _take_trade(self, symbol: int, trade: Trade) -> None:
        try:
            amounts = (
                _fixed_point(trade.price, PRICE_DECIMALS),
                _fixed_point(trade.size, self._size_decimals),
            )
            self._loading.trade(symbol, trade.ts_event, trade.ts_recv, *amounts, trade.side)
        except (ArithmeticError, ValueError):
            self._loading.gap(symbol, trade.ts_event, trade.ts_event)
            if symbol not in self._misfits:
                self._misfits.add(symbol)
                text = (
                    "%s %r: VWAP is incomplete, since %s at %s does not fit size_decimals or 1e-9"
                )
                logger.warning(text, trade.source, trade.symbol, trade.size, trade.price)

    def _take_gap(self, symbol: int, gap: TradeGap) -> None:
        if gap.reason in ("lost", "restart"):
            self._loading.gap(symbol, gap.ts_event_start or 0, gap.ts_event_end or time.time_ns())
        is_doubted = gap.reason == "reconnect"  # until a later gap says what that cost
        if is_doubted != (symbol in self._doubted):
            self._doubted ^= {symbol}
            self._loading.doubt(symbol, is_doubted)

    def take(self, item: Trade | TradeGap) -> None:
        key = item.source, item.symbol
        if key not in self._symbols:
            self._symbols[key] = self._number(*key)
        if (symbol := self._symbols[key]) is None:
            return
        if isinstance(item, Trade):
            self._take_trade(symbol, item)
        else:
            self._take_gap(symbol, item)
        if not self._will_send:
            self._will_send = True
            self._loop.call_soon(self._turn)
