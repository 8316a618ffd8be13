"""Which partition speaks for a symbol, where a processor has several and they share a name."""

import logging

logger = logging.getLogger("tickweave")

Change = tuple[str, bytes]


class Claims:
    """A symbol that a new loader has moved is stale in its old partition, which then gives way."""

    def __init__(self) -> None:
        self._latest: dict[str, dict[str, bytes]] = {}
        self._told: set[str] = set()

    def settle(self, partition: str, changes: list[Change]) -> list[Change]:
        for index, (symbol, value) in enumerate(changes):
            claims = self._latest.get(symbol) or self._latest.setdefault(symbol, {})
            claims[partition] = value
            if len(claims) > 1:
                changes[index] = symbol, self._choose(symbol, value, claims)
        return changes

    def _choose(self, symbol: str, newest: bytes, claims: dict[str, bytes]) -> bytes:
        """Inside a name a quote is escaped, so these patterns match only the fields."""
        fresh = [value for value in claims.values() if b',"stale":false,' in value]
        if len(fresh) < 2:
            return fresh[0] if fresh else newest
        if symbol not in self._told:
            self._told.add(symbol)
            text = "%r is incomplete, since it trades in partitions %s; give one channel a prefix"
            logger.warning(text, symbol, " and ".join(claims), extra={"symbol": symbol})
        return newest.replace(b',"complete":true}', b',"complete":false}')
