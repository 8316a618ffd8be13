"""Network paths that lose datagrams, for loopback, where nothing is ever lost."""

import random
import selectors
import socket
import threading
from contextlib import ExitStack, suppress


class LossyPaths(ExitStack):
    """Forwards on a thread of its own. `loss` may change at any time."""

    def __init__(self, loss: float, seed: int) -> None:
        super().__init__()
        self.loss, self.lost = loss, 0
        self._chance, self._is_over = random.Random(seed), threading.Event()
        self._selector = self.enter_context(selectors.DefaultSelector())
        thread = threading.Thread(target=self._forward, name="tickweave-paths", daemon=True)
        thread.start()
        self.callback(thread.join)
        self.callback(self._is_over.set)

    def add(self, ports: list[int]) -> int:
        """Return a port that leads to each of these. Each loses its own datagrams."""
        entrance = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        entrance.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        entrance.bind(("127.0.0.1", 0))
        self._selector.register(entrance, selectors.EVENT_READ, (entrance, ports))
        return int(entrance.getsockname()[1])

    def _forward(self) -> None:
        while not self._is_over.is_set():
            for key, _ in self._selector.select(0.05):
                entrance, ports = key.data
                datagram = entrance.recv(65_535)
                for port in ports:
                    if self._chance.random() < self.loss:
                        self.lost += 1
                        continue
                    with suppress(OSError):
                        entrance.sendto(datagram, ("127.0.0.1", port))
        for key in self._selector.get_map().values():
            key.data[0].close()
