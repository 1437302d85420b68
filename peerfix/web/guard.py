"""Who may talk to the map. It shows where people are, so other sites' pages and other machines may not."""

import hmac
import ipaddress
from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.typedefs import Middleware

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def guard(token: str | None) -> Middleware:
    """Without a token only loopback names are answered, which defeats DNS rebinding; with one, any name is."""

    def is_token(given: str) -> bool:
        return token is not None and hmac.compare_digest(given.encode(errors="replace"), token.encode())

    @web.middleware
    async def check(
        request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        name, _, port = request.host.rpartition(":")
        cookie = f"peerfix-token-{port if port.isdecimal() else ''}"  # a browser shares cookies among a host's ports
        if token is None and not is_loopback((name if port.isdecimal() else request.host).strip("[]")):
            raise web.HTTPForbidden(text="This map answers to localhost only.")
        origin = request.headers.get("Origin")
        if origin is not None and origin.partition("://")[2] != request.host:
            raise web.HTTPForbidden(text="This request comes from another site's page.")
        if token is not None and is_token(request.query.get("token", "")):
            welcome = web.Response(status=303, headers={"Location": "/"})  # which keeps the token out of the history
            welcome.set_cookie(cookie, token, httponly=True, samesite="Lax")
            return welcome
        if token is not None and not is_token(request.cookies.get(cookie, "")):
            raise web.HTTPUnauthorized(text="Open the whole link that peerfix printed, with its token.")
        return await handler(request)

    return check


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
