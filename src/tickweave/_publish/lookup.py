"""GET /values: the current values of a few symbols, for a person to look at."""

import asyncio

from aiohttp import web

from .board import Board

MOST_VALUES = 50
MOST_SEARCHES = 4
_SYMBOLS_IN_A_STEP = 2048


class Lookup:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._searches = asyncio.Semaphore(MOST_SEARCHES)

    async def _find(self, text: str) -> list[str]:
        """In steps, so that a search of a million symbols does not hold up publishing."""
        symbols, wanted = self._board.symbols, text.casefold()
        found = {each: None for each in (text, text.upper()) if each in self._board.values}
        for start in range(0, len(symbols), _SYMBOLS_IN_A_STEP):
            step = symbols[start : start + _SYMBOLS_IN_A_STEP]
            found |= {symbol: None for symbol in step if wanted in symbol.casefold()}
            if len(found) > MOST_VALUES:
                break
            await asyncio.sleep(0)
        return [symbol for symbol in found if symbol in self._board.values]

    async def serve(self, request: web.Request) -> web.Response:
        if self._searches.locked():
            raise web.HTTPServiceUnavailable(text="it is busy with other searches")
        async with self._searches:
            found = await self._find(request.query.get("symbol", ""))
        body = b'{"symbols":%d,"more":%s,"values":[%s]}' % (
            len(self._board.symbols),
            b"true" if len(found) > MOST_VALUES else b"false",
            b",".join(self._board.values[symbol] for symbol in sorted(found[:MOST_VALUES])),
        )
        return web.Response(body=body, content_type="application/json")
