"""Who the HTTP server lets in."""

import aiohttp
import pytest
from aiohttp import web

from support.publishing import in_a_loop, make_certificate
from tickweave import InputError
from tickweave._net.config import ServerConfig, read_server
from tickweave._net.server import Server, peer_session


async def echo(request):
    return web.Response(body=await request.read())


ROUTES = [web.route("*", "/snapshot/{partition}", echo), web.get("/ready", echo)]


def serve(listen="127.0.0.1:0", **settings):
    return Server(ServerConfig(listen=listen, **settings), ROUTES, open_paths=["/ready"])


async def status(server, path="/snapshot/p0", data=None, **headers):
    url = f"http://{server.address}{path}"
    async with aiohttp.request("GET", url, headers=headers, data=data) as response:
        return response.status


@in_a_loop
async def test_only_open_paths_need_no_token():
    async with serve(token="hunter2") as server:
        assert await status(server, Authorization="Bearer hunter2") == 200
        assert await status(server, "/ready") == 200
        assert await status(server) == await status(server, "/absent") == 401
        for wrong in ("Bearer hunter", "Bearer hunter22", "Basic hunter2", "Bearer é", ""):
            assert await status(server, Authorization=wrong) == 401
        assert server.counters()["refused_tokens"] == 7


@in_a_loop
async def test_other_sites_pages_are_refused():
    async with serve(origins=("https://desk.example",)) as server:
        assert await status(server, Origin=f"http://{server.address}") == 200
        assert await status(server, Origin="https://desk.example", Host="desk.example") == 200
        assert await status(server, Host="localhost:1") == await status(server, Host="[::1]") == 200
        for origin in ("https://other.example", "http://127.0.0.1:1", "null"):
            assert await status(server, Origin=origin) == 403
        assert await status(server, Origin="http://other.example", Host="other.example") == 403
        assert server.counters()["refused_origins"] == 4


@in_a_loop
async def test_a_request_has_a_greatest_size():
    async with serve(max_request_bytes=1024) as server:
        assert await status(server, data=bytes(1000)) == 200
        assert await status(server, data=bytes(1025)) == 413


@in_a_loop
async def test_a_peer_has_the_token_and_trusts_the_ca(tmp_path):
    config = ServerConfig(listen="127.0.0.1:0", token="hunter2", **make_certificate(tmp_path))
    async with Server(config, ROUTES) as server:
        url = f"https://{server.address}/snapshot/p0"
        async with peer_session(config) as session, session.get(url) as response:
            assert response.status == 200
        async with peer_session(ServerConfig(token="hunter2")) as session:
            with pytest.raises(aiohttp.ClientConnectorCertificateError):
                await session.get(url)


@in_a_loop
async def test_what_stops_it_from_listening_is_named(tmp_path):
    async with serve() as first:
        with pytest.raises(InputError, match=f"{first.address}: Address already in use"):
            await serve(first.address).__aenter__()
    (tmp_path / "empty.pem").touch()
    with pytest.raises(InputError, match=r"empty\.pem must be a matching pair"):
        await serve(certificate=str(tmp_path / "empty.pem")).__aenter__()
    with pytest.raises(InputError, match=r"empty\.pem must hold certificates"):
        peer_session(ServerConfig(ca=str(tmp_path / "empty.pem")))


@pytest.mark.parametrize(
    ("settings", "lacks"),
    [
        ({"listen": "[::1]:1"}, []),
        ({"listen": "0.0.0.0:1", "allow_anonymous": True}, ["no TLS"]),
        ({"listen": "192.0.2.1:1", "token": "a"}, ["no TLS"]),
        ({"listen": "192.0.2.1:1", "token": "a", "certificate": "a.pem"}, []),
    ],
)
def test_off_loopback_it_warns_of_what_it_lacks(caplog, settings, lacks):
    serve(**settings)
    assert [each for each in ("no token", "no TLS") if each in caplog.text] == lacks


@pytest.mark.parametrize("listen", ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"])
def test_off_loopback_it_needs_a_token_or_leave_to_have_none(listen, tmp_path):
    with pytest.raises(InputError, match="is not loopback, so it needs token or token_file"):
        read_server({"listen": listen}, tmp_path)
    (tmp_path / "token").write_text("hunter2")
    assert read_server({"listen": listen, "token_file": "token"}, tmp_path).token == "hunter2"
    assert read_server({"listen": listen, "allow_anonymous": True}, tmp_path).token is None
    with pytest.raises(InputError, match="a token or allow_anonymous, not both"):
        read_server({"listen": listen, "token": "a", "allow_anonymous": True}, tmp_path)
