"""What every request passes through: who may ask, from which page, how much, and what a fault gives away."""

import asyncio
import logging
import re
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from secrets import compare_digest

from fastapi import HTTPException, Response
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from taxopath.runtime.faults import fault
from taxopath.server.refusals import refusal

log = logging.getLogger(__name__)

MAX_REQUEST_MB = 16
MAX_UPLOAD_MB = 256
_UPLOAD = ("POST", "/v1/reviews")
_LINGER_SECONDS = 5
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        limit = MAX_UPLOAD_MB if (scope["method"], scope["path"]) == _UPLOAD else MAX_REQUEST_MB
        exchange = _Exchange(receive, send, headers, limit)
        answer = self._refusal(scope["method"], headers) or exchange.refusal() or self.app
        try:
            await answer(scope, exchange.receive, exchange.send)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # a panic in Polars is no `Exception`
            log.error("Taxopath has a fault: %s. Please report it.", fault(error))
            if not exchange.started:
                reply = refusal(500, "Taxopath has a fault. The server's log names it; please report it.")
                await reply(scope, exchange.receive, exchange.send)

    def _refusal(self, method: str, headers: Headers) -> Response | None:
        # Another site can point its own name at this machine. It cannot change the name, nor learn the token.
        if not self.token and not is_loopback(re.sub(r":\d*$", "", headers.get("host", "")).strip("[]")):
            return refusal(403, "Without an access token, this server answers only to localhost and 127.0.0.1.")
        if _is_from_another_site(method, headers):
            return refusal(403, "Other sites' pages may not use this server. Open its own address.")
        if self.token and not compare_digest(_offered(headers), self.token.encode()):
            message = (
                "This server needs its access token. In a browser, give it as the password, with any user name. "
                "A program sends the header Authorization: Bearer TOKEN."
            )
            return refusal(401, message, {"www-authenticate": 'Basic realm="Taxopath"'})
        return None


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _is_from_another_site(method: str, headers: Headers) -> bool:
    """Browsers say so themselves on loopback and over HTTPS, and else name the origin of all that could do harm."""
    if site := headers.get("sec-fetch-site"):
        is_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
        return site not in ("same-origin", "none") and not is_link
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _offered(headers: Headers) -> bytes:
    """A browser keeps a password for one origin, where it would send a cookie to every port of the host."""
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(value).partition(b":")[2]
    return value.strip().encode() if scheme.lower() == "bearer" else b""


class _Exchange:
    """One request's body, held to its limit, and its reply, with the headers that every reply has."""

    def __init__(self, receive: Receive, send: Send, headers: Headers, limit_mb: int) -> None:
        self._receive, self._send, self._limit_mb = receive, send, limit_mb
        self._declared, self._received = int(headers.get("content-length", 0)), 0
        self._unread = self._declared > 0 or "transfer-encoding" in headers
        self.started = False

    def refusal(self) -> Response | None:
        return refusal(413, self._too_large) if self._declared > self._limit_mb * 10**6 else None

    async def receive(self) -> Message:
        message = await self._receive()
        self._received += len(message.get("body", b""))
        self._unread = message.get("more_body", False)
        if self._received > self._limit_mb * 10**6:
            raise HTTPException(413, self._too_large)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.started, headers = True, MutableHeaders(scope=message)
            for name, value in _HEADERS.items():
                headers.setdefault(name, value)
        elif self._unread and not message.get("more_body"):
            # Many clients send all before they read. Closing on them would show a broken pipe in place of the reason.
            await self._send({**message, "more_body": True})
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while (await self._receive()).get("more_body"):
                        pass
            message = {"type": "http.response.body"}
        await self._send(message)

    @property
    def _too_large(self) -> str:
        return f"The request is larger than the limit of {self._limit_mb} MB. Send it in parts."
