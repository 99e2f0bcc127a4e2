"""Access control: who may ask, how much they may send, and each answer's security headers."""

import hashlib
import hmac
import ipaddress
import re
from urllib.parse import quote, urlsplit

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamgenre.errors import TooLargeError

_PUBLIC = re.compile(r"/(ping|openapi\.json|page/[\w.]+)?")
# The group names what one key opens: a track, a correction, or one day of one source.
_AUDIO = re.compile(r"/(?:tracks/)?(\w+|corrections/\w+|sources/.+/days/[\d-]+)/(?:audio|playback)")
_FORM_OVERHEAD = _MAX_JSON_BYTES = 4096


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def signed(token: str, path: str) -> str:
    """The URL of some audio, with a key that opens it. A browser's player cannot send the token."""
    return quote(path) + (f"?key={_audio_key(token, path)}" if token else "")


class AccessControl:
    """Middleware that checks each request. With `behind_platform`, SageMaker checks callers."""

    def __init__(
        self, app: ASGIApp, *, token: str, behind_platform: bool, max_bytes: int, bucket_origin: str
    ) -> None:
        self._app, self._token, self._max_bytes = app, token, max_bytes
        self._behind_platform = behind_platform
        own = f"'self' {bucket_origin}".strip()
        self._headers = {
            "Content-Security-Policy": f"default-src 'self'; connect-src {own}; media-src {own}; "
            "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
            "Cross-Origin-Resource-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "same-origin",
            "Cache-Control": "private, no-cache",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        received = 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > _MAX_JSON_BYTES and scope["path"] == "/corrections":
                raise HTTPException(413, "a correction is a short JSON object, without audio")
            if received > self._max_bytes + _FORM_OVERHEAD:
                raise TooLargeError.of_bytes(self._max_bytes)
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        return await (self._refusal(scope) or self._app)(scope, counting, with_headers)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        if self._token and not self._has_token(scope, headers):
            message = "send the API token as 'Authorization: Bearer TOKEN'"
            return JSONResponse({"error": message}, 401, {"WWW-Authenticate": "Bearer"})
        if not (self._token or self._behind_platform or _is_own_site(scope, headers)):
            message = "without an API token, only this machine and this server's own page may ask"
            return JSONResponse({"error": message}, 403)
        length = headers.get("content-length", "")
        if length.isdecimal() and int(length) > self._max_bytes + _FORM_OVERHEAD:
            return JSONResponse({"error": str(TooLargeError.of_bytes(self._max_bytes))}, 413)
        return None

    def _has_token(self, scope: Scope, headers: Headers) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(given.strip(), self._token):
            return True
        if scope["method"] not in ("GET", "HEAD"):
            return False
        if key := _audio_key(self._token, scope["path"]):
            return _same(QueryParams(scope["query_string"]).get("key", ""), key)
        return bool(_PUBLIC.fullmatch(scope["path"]))


def _audio_key(token: str, path: str) -> str:
    """The key that opens the audio at `path`, or an empty string if that is not audio."""
    audio = _AUDIO.fullmatch(path)
    return hmac.new(token.encode(), audio[1].encode(), hashlib.sha256).hexdigest() if audio else ""


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def _is_own_site(scope: Scope, headers: Headers) -> bool:
    """Whether the request comes from this machine's programs or from our own page.

    Another site can send requests here, and can point its own name at 127.0.0.1.
    """
    host = headers.get("host", "localhost")
    try:
        if not is_loopback(urlsplit(f"//{host}").hostname or ""):
            return False
    except ValueError:
        return False
    if scope["method"] == "GET" and scope["path"] == "/":  # a link to the page does no harm
        return True
    own_origin = headers.get("origin", f"http://{host}") == f"http://{host}"
    return own_origin and headers.get("sec-fetch-site", "none") in ("none", "same-origin")
