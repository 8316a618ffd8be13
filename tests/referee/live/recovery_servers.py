"""Each exchange's retransmission server on a real socket. It can be slow, wrong or dead.

A wrong server gives only replies that a client can tell from right ones, since no second copy comes
to contradict it.
"""

import contextlib
import re
import socket

from ..market import SECOND
from ..venues import recovery
from .world import datagrams, new_address

ANSWERS = {
    "moldudp64": recovery.answer_moldudp64,
    "iex-tp": recovery.answer_iex_gap_fill,
    "mdp3": recovery.answer_cme_replay,
}


class RecoveryServer:
    def __init__(self, world, venue, fault, reply_timeout_seconds):
        self.address = new_address()
        self._venue = venue
        self._kind, self._choices = (fault.kind, fault.random()) if fault else (None, None)
        self._timeout_ns = int(reply_timeout_seconds * SECOND)
        self._link = (TcpLink if venue.protocol == "mdp3" else UdpLink)(world, self.address)
        self._waiting = []

    def serve(self, traffic, now):
        """Answer the requests that have come, for messages that were sent by `now`."""
        for client, request in self._link.requests():
            session = [each for each in traffic.sessions if each.messages[0].time <= now][-1]
            if self._venue.names_sessions and not recovery.is_for_session(
                self._venue, session, request
            ):
                continue
            replies = self._answer(session, now, request)
            if self._kind == "wrong_server" and b"35=A\x01" not in request:
                replies = self._make_wrong(replies, traffic, now, request)
            # A slow reply comes during a later attempt, or after the last one.
            timeouts = self._choices.choice((0.6, 1.5, 4)) if self._kind == "slow_server" else 0
            if self._kind != "dead_server":
                self._waiting.append((now + timeouts * self._timeout_ns, client, replies))
        due = [reply for reply in self._waiting if reply[0] <= now]
        self._waiting = [reply for reply in self._waiting if reply[0] > now]
        for _, client, replies in due:
            with contextlib.suppress(OSError):  # The client may have given up.
                for reply in replies:
                    self._link.send(client, reply)

    def _answer(self, session, now, request):
        sent = sum(message.time <= now for message in session.messages)
        return ANSWERS[self._venue.protocol](self._venue, session, sent, request)

    def _make_wrong(self, replies, traffic, now, request):
        match self._choices.choice(["cut", "noise"] + ["old session"] * self._venue.names_sessions):
            case "cut":
                return [reply[:-3] for reply in replies[:1]]
            case "noise":
                return [self._choices.randbytes(self._choices.randint(1, 200))]
        old = traffic.old_session
        return self._answer(old._replace(messages=old.messages * 100), now, request)


class UdpLink:
    def __init__(self, world, address):
        self._socket = world.udp_socket(address)

    def requests(self):
        return [(client, request) for request, client in datagrams(self._socket)]

    def send(self, client, reply):
        self._socket.sendto(reply, client)


class TcpLink:
    """A request to CME's replay is a FIX message, which ends with its checksum in tag 10."""

    def __init__(self, world, address):
        self._world, self._unread = world, {}
        self._listener = world.enter_context(socket.create_server(address))
        self._listener.setblocking(False)

    def requests(self):
        with contextlib.suppress(BlockingIOError):
            self._unread[self._world.enter_context(self._listener.accept()[0])] = b""
        for client in self._unread:
            with contextlib.suppress(OSError):
                self._unread[client] += client.recv(4096, socket.MSG_DONTWAIT)
            while request := re.match(rb".*?\x0110=\d{3}\x01", self._unread[client], re.DOTALL):
                self._unread[client] = self._unread[client][request.end() :]
                yield client, request[0]

    def send(self, client, reply):
        client.sendall(reply)
