"""Publishers, certificates and NATS servers on loopback, for the tests of subscribing."""

import asyncio
import functools
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import aiohttp

from tickweave._net.config import ServerConfig, read_server
from tickweave._publish.config import read_publish
from tickweave._publish.publisher import Publisher
from tickweave._simulation.processes import free_ports

from .needs import need, need_program

INTERVAL = 0.02
PATIENCE = 10


def read_tables(keys, folder=Path()):
    """Each key goes to [server] or to [publish], as it belongs."""
    server = {key: keys[key] for key in ServerConfig.__struct_fields__ if key in keys}
    own = {key: value for key, value in keys.items() if key not in server}
    return read_publish(own, read_server(server, folder))


def in_a_loop(test):
    """Runs an async test, and fails it if a task or a callback failed unseen."""

    async def guarded(*args, **kwargs):
        unseen = []
        asyncio.get_running_loop().set_exception_handler(lambda _, about: unseen.append(about))
        async with asyncio.timeout(6 * PATIENCE):
            await test(*args, **kwargs)
        assert unseen == []

    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(guarded(*args, **kwargs))

    return run


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not (found := condition()):
            await asyncio.sleep(0.005)
    return found


def value(symbol, seq, *, volume=None, session="0MJK3Z1Q00", complete=True, **others):
    """Unless told otherwise, every number is one more trade at 292,633."""
    volume = seq if volume is None else volume
    figure = {"notional": str(292_633 * 10**9 * volume), "volume": volume, "complete": complete}
    place = {"partition": "p0", "session": session, "seq": seq, "ts_event": 1567098588324658714}
    figures = {"display_factor": 0.01, "since_open": figure, "rolling": {"300": figure}}
    return json.dumps({"symbol": symbol, **place, "stale": False, **figures, **others}).encode()


class Market:
    """What a processor is to its Publisher. The symbols in `busy` trade before every read."""

    def __init__(self, *symbols, busy=()):
        self.values = {symbol: value(symbol, 1) for symbol in symbols}
        self.busy, self.seq = list(busy), 1

    def set(self, symbol, seq, **others):
        self.values[symbol] = value(symbol, seq, **others)

    def publisher(self, routes=(), open_paths=(), **table):
        read = {}

        def read_changes():
            self.seq += 1
            for symbol in self.busy:
                self.set(symbol, self.seq)
            changes = [each for each in self.values.items() if read.get(each[0]) != each[1]]
            read.update(changes)
            return changes

        table = {"listen": "127.0.0.1:0", "interval_seconds": INTERVAL} | table
        return Publisher(read_tables(table), read_changes, routes, open_paths)


async def rounds(publisher, count):
    end = publisher.counters()["intervals"] + count
    await until(lambda: publisher.counters()["intervals"] >= end)


class Wire:
    """A WebSocket client that knows nothing but the documented messages."""

    def __init__(self, publisher, **session):
        self._url, self._session = f"ws://{publisher.address}/vwap", session

    async def __aenter__(self):
        self.session = aiohttp.ClientSession(**self._session)
        try:
            self.socket = await self.session.ws_connect(self._url)
        except aiohttp.ClientError:
            await self.session.close()
            raise
        self.hello = await self.socket.receive_json()
        return self

    async def __aexit__(self, *_):
        await self.session.close()

    async def ask(self, op, *symbols, **others):
        await self.socket.send_json({"op": op, "symbols": symbols, **others})
        return await self.reply()

    async def reply(self):
        while (message := await self.socket.receive_json(timeout=PATIENCE))["type"] == "values":
            pass
        return message

    async def values(self):
        while not (values := (await self.socket.receive_json(timeout=PATIENCE))["values"]):
            pass
        return values

    async def places(self):
        return sorted((each["symbol"], each["seq"]) for each in await self.values())


class Seen:
    """Everything that a Subscriber has given."""

    def __init__(self, subscriber):
        self.subscriber, self.updates, self.latest = subscriber, [], {}

    def read(self):
        for update in self.subscriber.poll():
            self.updates.append(update)
            self.latest[update.symbol] = (update.seq, update.stale)
        return self.latest

    async def reaches(self, **expected):
        """Each is a fresh value's seq, or (seq, stale)."""
        wanted = {
            name: (each, False) if isinstance(each, int) else each
            for name, each in expected.items()
        }
        await until(lambda: wanted.items() <= self.read().items())


class Delay:
    """Passes connections on to a port, and holds what comes back for `seconds`."""

    def __init__(self, port):
        self.port, self.seconds, self.open = port, 0, 0

    async def serve(self, *client):
        self.open += 1
        server = await asyncio.open_connection("127.0.0.1", self.port)
        await asyncio.gather(
            self.copy(client[0], server[1], lambda: 0),
            self.copy(server[0], client[1], lambda: self.seconds),
        )
        self.open -= 1

    async def copy(self, reader, writer, delay):
        with suppress(OSError):
            while data := await reader.read(65_536):
                asyncio.get_running_loop().call_later(delay(), writer.write, data)
        writer.close()


def make_certificate(folder, hosts=("127.0.0.1",)):
    """A self-signed one for these addresses, as the keys of a [server] table."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = [need_program("openssl"), "req", "-x509", "-nodes", "-days", "2"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-subj", "/CN=test"]
    command += [
        "-addext",
        "subjectAltName=" + ",".join(f"IP:{host}" for host in hosts),
        "-keyout",
        key,
        "-out",
        certificate,
    ]
    subprocess.run(command, check=True, capture_output=True)
    return {"certificate": str(certificate), "key": str(key), "ca": str(certificate)}


def free_port():
    return free_ports(1)[0]


class NatsServer:
    """Runs while it is entered, and can be entered again on the same port."""

    def __init__(self, *options):
        program = shutil.which("nats-server", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
        need(program, "nats-server is not installed (Debian's nats-server)")
        self.port = free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self._command = [program, "--addr", "127.0.0.1", "--port", str(self.port), *options]

    def __enter__(self):
        self.process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.01)
        self.__exit__()
        raise TimeoutError("nats-server did not listen")

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
