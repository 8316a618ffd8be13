"""Puts a test exchange on sockets. It sends only to the addresses given, and to its clients."""

import selectors
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from ipaddress import ip_address

from .._errors import InputError, os_errors_at
from .._net.udp import bind_server, set_multicast_route
from .._venues.simulated import LINE, RETRANSMISSION, Conversation
from .exchange import Exchange

MOST_CLIENTS = 64
MOST_UNREAD_BYTES = 4096
MOST_SENT_BYTES = 262_144
STEPS_PER_TURN = 32

_NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)  # a client that hangs up must not end the process


Address = tuple[str, int]


def _family(address: Address) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address[0] else socket.AF_INET


class _Client:
    def __init__(self, connection: socket.socket, conversation: Conversation) -> None:
        self.connection, self.conversation = connection, conversation
        self.unread, self.unsent, self.is_done = b"", bytearray(), False

    def exchange_bytes(self, now_ns: int) -> None:
        with suppress(BlockingIOError):
            self.unread += (data := self.connection.recv(MOST_UNREAD_BYTES))
            self.is_done |= not data or len(self.unread) > MOST_UNREAD_BYTES
        while self.unread and not self.is_done:
            used, reply, self.is_done = self.conversation(self.unread, now_ns)
            self.unread = self.unread[used:]
            self.unsent += reply
            if not used:
                break
        with suppress(BlockingIOError):
            sent = self.connection.send(self.unsent[:MOST_SENT_BYTES], _NO_SIGNAL)
            del self.unsent[:sent]


class Server(ExitStack):
    """`places` has, for each origin, where a line or loop is sent or where a server listens.

    With `answers` false, the retransmission server takes requests and never replies.
    """

    def __init__(
        self, places: dict[int, list[Address]], *, interface: str | None, answers: bool
    ) -> None:
        super().__init__()
        self._places, self._interface, self._answers = places, interface, answers
        self._selector = self.enter_context(selectors.SelectSelector())
        self._senders: dict[Address, socket.socket] = {}
        self._clients: set[_Client] = set()
        self.callback(self._hang_up)
        self._clock_offset_ns = time.time_ns() - time.monotonic_ns()

    def _hang_up(self) -> None:
        for client in self._clients:
            client.connection.close()

    def now_ns(self) -> int:
        return time.monotonic_ns() + self._clock_offset_ns

    def _open_sender(self, address: Address) -> None:
        """A group's packets go no further than the local network."""
        sender = self._senders[address] = self.enter_context(
            socket.socket(_family(address), socket.SOCK_DGRAM)
        )
        if not ip_address(address[0]).is_multicast:
            return
        if self._interface is None:
            raise InputError(f"{address[0]} is a multicast group; give --interface")
        set_multicast_route(sender, self._interface)

    def _open_server(self, exchange: Exchange, origin: int, address: Address) -> None:
        if is_stream := origin == exchange.venue.stream_origin:
            server = self.enter_context(socket.create_server(address, family=_family(address)))
        else:
            server = self.enter_context(socket.socket(_family(address), socket.SOCK_DGRAM))
            bind_server(server, address)
        server.setblocking(False)
        serve = self._accept if is_stream else self._answer
        if self._answers or origin != RETRANSMISSION:
            self._selector.register(server, selectors.EVENT_READ, lambda: serve(exchange, server))

    def open(self, exchange: Exchange) -> None:
        for origin, addresses in self._places.items():
            for address in addresses:
                with os_errors_at(f"cannot use {address[0]} port {address[1]}"):
                    if origin in (RETRANSMISSION, exchange.venue.stream_origin):
                        self._open_server(exchange, origin, address)
                    else:
                        self._open_sender(address)
                        if origin != LINE:
                            exchange.loops.add(origin)

    def _answer(self, exchange: Exchange, server: socket.socket) -> None:
        with suppress(OSError):
            request, packet_info, _, client = server.recvmsg(2048, socket.CMSG_SPACE(32))
            for reply in exchange.venue.answer(request, self.now_ns()):
                server.sendmsg([reply], packet_info, 0, client)

    def _accept(self, exchange: Exchange, server: socket.socket) -> None:
        with suppress(OSError):
            connection = server.accept()[0]
            if len(self._clients) == MOST_CLIENTS:
                return connection.close()
            connection.setblocking(False)
            self._clients.add(client := _Client(connection, exchange.venue.converse()))
            self._selector.register(connection, selectors.EVENT_READ, lambda: self._talk(client))
        return None

    def _talk(self, client: _Client) -> None:
        try:
            client.exchange_bytes(self.now_ns())
        except OSError:
            client.is_done, client.unsent = True, bytearray()
        if client.is_done and not client.unsent:
            self._selector.unregister(client.connection)
            self._clients.remove(client)
            client.connection.close()
        else:
            events = selectors.EVENT_READ | selectors.EVENT_WRITE * bool(client.unsent)
            self._selector.modify(client.connection, events, lambda: self._talk(client))

    def _send_what_is_due(self, exchange: Exchange) -> None:
        for _ in range(STEPS_PER_TURN):
            if exchange.next_time_ns() > (now_ns := self.now_ns()):
                return
            for datagram in exchange.step(now_ns):
                for address in self._places[datagram.origin][datagram.line : datagram.line + 1]:
                    try:
                        self._senders[address].sendto(datagram.payload, address)
                    except OSError as error:
                        raise InputError(f"cannot send to {address[0]}: {error.strerror}") from None

    def run(self, exchange: Exchange, is_over: Callable[[], bool]) -> None:
        while not is_over():
            self._send_what_is_due(exchange)
            wait = min(max(exchange.next_time_ns() - self.now_ns(), 0) / 1e9, 0.05)
            for key, _ in self._selector.select(wait):
                key.data()
