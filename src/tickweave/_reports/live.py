"""Serves the live page. Its files hold no data, so they need no token."""

from pathlib import Path

from aiohttp import web

_SCRIPTS = ("live", "roles", "lines", "trends", "view", "wording")
_FILES = {
    "/": ("live.html", "text/html"),
    **{f"/page/{name}.css": (f"{name}.css", "text/css") for name in ("base", "live")},
    **{f"/page/{name}.js": (f"{name}.js", "text/javascript") for name in _SCRIPTS},
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}

PAGE_PATHS = frozenset(_FILES)


def _route(path: str, name: str, content_type: str) -> web.RouteDef:
    body = (Path(__file__).parent / name).read_bytes()

    async def send(_: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8", headers=_HEADERS)

    return web.get(path, send)


def page_routes() -> list[web.RouteDef]:
    return [_route(path, *file) for path, file in _FILES.items()]
