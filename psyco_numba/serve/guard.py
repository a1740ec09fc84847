"""Who may use the server.

With a token, whoever presents it. With none, programs on this machine that address it by a loopback name: a
hostile page that points its own name at 127.0.0.1 still sends that name as Host. Either way a browser's
request must come from the server's own page.
"""

import hmac
import re
from ipaddress import IPv4Address, IPv6Address, ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from psyco_numba.errors import InputError
from psyco_numba.serve.answers import refusal_response
from psyco_numba.serve.limits import Refusal

_PUBLIC = re.compile(r"/?|/health|/page/[\w.]+")
_HOST = re.compile(r"\[([0-9a-f:.]+)\](?::\d+)?|([\w.-]+)(?::\d+)?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    """Whether a name or an address can only mean this machine. No name is looked up."""
    address = _address(host)
    return host.lower() == "localhost" if address is None else address.is_loopback


class Guard:
    """ASGI middleware that turns away all others, before any of their body is read."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(scope)
        await (refusal_response(refusal) if refusal else self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        public = _PUBLIC.fullmatch(scope["path"].removeprefix(scope.get("root_path", "")))
        if self._token is None and not _is_local(scope, host):
            return Refusal(403, "without a token, this server answers only to localhost on its own machine")
        site, origin = headers.get("sec-fetch-site"), headers.get("origin")
        # A proxy may change Host, but not the browser's own word that the origins are the same.
        foreign = site != "same-origin" and origin is not None and origin.lower().partition("://")[2] != host
        if foreign or (site in ("cross-site", "same-site") and not public):
            return Refusal(403, "another site's page may not use this server")
        if self._token is not None and not public:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                given.strip().encode(), self._token.encode()
            ):
                return Refusal(401, "this server needs its token: send Authorization: Bearer TOKEN")
        return None


def _is_local(scope: Scope, host: str) -> bool:
    """Whether a request came from this machine, and named it. A Unix socket or a test has no address."""
    client, server = ((scope.get(end) or ("",))[0] for end in ("client", "server"))
    if _address(client) is not None and not is_loopback(client):
        return False
    match = _HOST.fullmatch(host)
    return match is not None and (is_loopback(name := match[1] or match[2]) or name == server)


def check_token(token: str | None) -> None:
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise InputError("the token must be printable ASCII with no spaces, to fit in a header")
