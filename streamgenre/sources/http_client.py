"""Fetches a source over HTTP. FFmpeg's own client gives no titles and verifies no HLS segment."""

import base64
import contextlib
import http.client
import http.cookiejar
import io
import logging
import socket
import ssl
import time
import urllib.request
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from typing import Any, cast
from urllib.parse import unquote, urljoin, urlsplit

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from streamgenre import __version__
from streamgenre.audio.decode import CHUNK_BYTES
from streamgenre.config.settings import SourceSettings
from streamgenre.errors import AudioError
from streamgenre.util.tls import client_context

TIMEOUT_SECONDS = 5.0
NO_DATA = "it sent nothing in time"

_DEFAULT_PORTS = {"http": 80, "https": 443}
_MAX_REDIRECTS = 10
_MAX_DOWNLOAD_SECONDS = 20
_ADVICE = {
    401: "; check the username and password",
    403: "; it may want a login or `headers` such as Referer, or refuse this country",
}

logging.getLogger("urllib3").setLevel(logging.CRITICAL)  # it logs URLs, which may hold tokens


class Response:
    """A successful answer. `url` is its address after any redirects."""

    def __init__(self, url: str, response: urllib3.BaseHTTPResponse) -> None:
        self.url, self.status, self.headers = url, response.status, response.headers
        self._response = response

    def chunks(self) -> Iterator[bytes]:
        """The body, as it arrives."""
        while chunk := self._response.read1(CHUNK_BYTES, decode_content=True):
            yield chunk

    def close(self) -> None:
        self._response.close()
        self._response.release_conn()


class HttpClient:
    """Follows redirects and keeps cookies. Only `own_url`'s server gets the login and headers."""

    def __init__(self, settings: SourceSettings, own_url: str) -> None:
        self._ca_file = settings.ca_file
        self._pools: dict[str, urllib3.PoolManager] = {}
        self._cookies = http.cookiejar.CookieJar()
        # A redirect from HTTP to HTTPS on the same host keeps the login. The reverse does not.
        self._own_servers = {_server(own_url), ("https", urlsplit(own_url).hostname, 443)}
        login = _login(own_url, settings.username, settings.password)
        self._own_headers = _basic("Authorization", login) | dict(settings.headers)

    def get(self, url: str, headers: Mapping[str, str]) -> contextlib.closing[Response]:
        for _ in range(_MAX_REDIRECTS):
            answer = self._request(url, headers)
            response = Response(url, answer)
            if answer.status < HTTPStatus.MULTIPLE_CHOICES:
                return contextlib.closing(response)
            response.close()
            if not (location := answer.get_redirect_location()):
                advice = _ADVICE.get(answer.status, "")
                raise AudioError(f"the server answered HTTP {answer.status}{advice}")
            url = urljoin(url, location)
        raise AudioError("the server redirects in a circle")

    def close(self) -> None:
        for pool in self._pools.values():
            pool.clear()

    def _request(self, url: str, extra_headers: Mapping[str, str]) -> urllib3.BaseHTTPResponse:
        if not is_http(url):  # so no playlist or redirect leads to a local file
            raise AudioError("it leads to an address that is not HTTP or HTTPS")
        headers = urllib3.HTTPHeaderDict({"User-Agent": f"streamgenre/{__version__}"})
        headers.update({"Accept": "*/*", **extra_headers, **_basic("Authorization", _login(url))})
        parts = urlsplit(url)
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
        if _server(url) in self._own_servers:
            headers.update(self._own_headers)
        cookie_request = urllib.request.Request(url)
        self._cookies.add_cookie_header(cookie_request)
        if cookies := cookie_request.get_header("Cookie"):
            headers["Cookie"] = "; ".join([*headers.getlist("Cookie"), cookies])
        answer = self._pool_for(url).request(
            "GET", url, headers=headers, redirect=False, retries=False, preload_content=False
        )
        self._cookies.extract_cookies(cast(Any, answer), cookie_request)
        return answer

    def _pool_for(self, url: str) -> urllib3.PoolManager:
        parts = urlsplit(url)
        proxy = urllib.request.getproxies().get(parts.scheme, "")
        if proxy and urllib.request.proxy_bypass(parts.netloc):
            proxy = ""
        if (key := f"{parts.scheme} {proxy}") not in self._pools:
            options: dict[str, Any] = {"timeout": TIMEOUT_SECONDS}
            if parts.scheme == "https":
                options["ssl_context"] = client_context(self._ca_file, for_http=True)
            if proxy:
                proxy = proxy if "://" in proxy else f"http://{proxy}"
                login = _basic("Proxy-Authorization", _login(proxy))
                self._pools[key] = urllib3.ProxyManager(proxy, proxy_headers=login, **options)
            else:
                self._pools[key] = urllib3.PoolManager(**options)
            self._pools[key].pool_classes_by_scheme = {"http": _HttpPool, "https": _HttpsPool}
        return self._pools[key]


def is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def read_whole(chunks: Iterator[bytes], max_bytes: int) -> bytes:
    deadline = time.monotonic() + _MAX_DOWNLOAD_SECONDS
    content = bytearray()
    for chunk in chunks:
        content += chunk
        if len(content) > max_bytes:
            raise AudioError(f"a playlist or segment is larger than {max_bytes >> 20} MiB")
        if time.monotonic() > deadline:
            raise AudioError("a playlist or segment comes too slowly")
    return bytes(content)


def describe(error: BaseException) -> str:
    """An error's cause in a few words. Its own text may hold the URL, so that is never used."""
    if isinstance(error, AudioError):
        return str(error)
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}); see ca_file"
    if isinstance(error, ssl.SSLError):
        return "the TLS connection failed; the server may not speak HTTPS on this port"
    if isinstance(error, socket.gaierror):
        return "its host name cannot be resolved"
    if isinstance(error, TimeoutError):
        return NO_DATA
    if isinstance(error, http.client.HTTPException):
        return "the server broke off, or does not speak HTTP"
    if isinstance(error, urllib3.exceptions.LocationValueError):
        return "it leads to an address that is not valid"
    if isinstance(error, urllib3.exceptions.HTTPError):
        cause = error.__cause__ or error.__context__
        proxy = "the proxy failed: " if isinstance(error, urllib3.exceptions.ProxyError) else ""
        return proxy + (describe(cause) if cause else "the server broke off")
    return str(getattr(error, "strerror", None) or type(error).__name__)


def _server(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS.get(parts.scheme)


def _login(url: str, username: str = "", password: str = "") -> str:
    parts = urlsplit(url)
    username = username or unquote(parts.username or "")
    password = password or unquote(parts.password or "")
    return f"{username}:{password}" if username or password else ""


def _basic(header: str, login: str) -> dict[str, str]:
    return {header: f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}


class _IcyStatusLine(io.BufferedReader):
    """Turns 'ICY 200 OK', the status line of SHOUTcast 1, into one that HTTP clients accept."""

    _at_start = True

    def readline(self, size: int | None = -1) -> bytes:
        line, at_start, self._at_start = super().readline(size), self._at_start, False
        return b"HTTP/1.0" + line[3:] if at_start and line.startswith(b"ICY ") else line


class _IcyResponse(http.client.HTTPResponse):
    """Reads through `_IcyStatusLine`. `fp` is undocumented, so tests play a SHOUTcast stream."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.fp = _IcyStatusLine(self.fp.detach())


class _HttpPool(urllib3.HTTPConnectionPool):
    class ConnectionCls(HTTPConnection):
        response_class = _IcyResponse


class _HttpsPool(urllib3.HTTPSConnectionPool):
    class ConnectionCls(HTTPSConnection):
        response_class = _IcyResponse
