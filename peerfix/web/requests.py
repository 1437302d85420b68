"""Reading the page's requests, and answering them."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec
from aiohttp import web

from peerfix.shared.errors import InputError, PeerfixError
from peerfix.shared.keys import hide_keys

_Body = TypeVar("_Body")


async def read_json(request: web.Request, kind: type[_Body], largest: int = 4096) -> _Body:
    try:
        return msgspec.json.decode(await request.clone(client_max_size=largest).read(), type=kind)
    except web.HTTPRequestEntityTooLarge:
        raise InputError("that is too large to send") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"the request cannot be read: {error}") from None


def json_response(body: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), content_type="application/json")


@web.middleware
async def explain_refusals(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    """The page shows the text to its user."""
    try:
        return await handler(request)
    except PeerfixError as error:
        raise web.HTTPBadRequest(text=f"{hide_keys(str(error))}.") from None
