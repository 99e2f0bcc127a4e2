"""HTTP for one source. FFmpeg's own client gives no titles and verifies no HLS segment's TLS."""

import base64
import http.client
import ssl
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from streamgenre import __version__
from streamgenre.config.settings import SourceSettings
from streamgenre.errors import AudioError
from streamgenre.tls import client_context

TIMEOUT_SECONDS = 5.0

_UNRESERVED = "/%:@!$&'()*+,;=?~"


class _Response(http.client.HTTPResponse):
    """Accepts 'ICY 200 OK', the status line of old SHOUTcast servers."""

    def _read_status(self) -> tuple[str, int, str]:
        if self.fp.peek(4).startswith(b"ICY "):
            return "HTTP/1.0", int(self.fp.readline(1024).split()[1]), ""
        return super()._read_status()  # type: ignore[misc, no-any-return]


class _Handler(urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
    """Sends the login to the source's own server, and to none that it redirects to."""

    def __init__(self, settings: SourceSettings) -> None:
        urllib.request.AbstractHTTPHandler.__init__(self)
        self._ca_file = settings.ca_file
        parts = urlsplit(settings.input)
        # A redirect from HTTP to HTTPS on the same host keeps the login. The reverse does not.
        self._servers = {
            (parts.scheme, parts.hostname, parts.port),
            ("https", parts.hostname, None),
        }
        username = settings.username or unquote(parts.username or "")
        password = settings.password or unquote(parts.password or "")
        self._login = f"{username}:{password}" if username or password else ""

    def http_open(self, req: urllib.request.Request) -> http.client.HTTPResponse:
        return self._open(http.client.HTTPConnection, req)

    def https_open(self, req: urllib.request.Request) -> http.client.HTTPResponse:
        return self._open(http.client.HTTPSConnection, req, context=client_context(self._ca_file))

    def _open(
        self,
        kind: type[http.client.HTTPConnection],
        request: urllib.request.Request,
        **options: Any,
    ) -> http.client.HTTPResponse:
        parts = urlsplit(request.full_url)
        if self._login and (parts.scheme, parts.hostname, parts.port) in self._servers:
            token = base64.b64encode(self._login.encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")

        def connect(*arguments: Any, **keywords: Any) -> http.client.HTTPConnection:
            connection = kind(*arguments, **keywords)
            connection.response_class = _Response
            return connection

        return self.do_open(connect, request, **options)


class WebClient:
    def __init__(self, settings: SourceSettings) -> None:
        # Only these handlers, so that no playlist or redirect can lead to a file or to FTP.
        self._opener = urllib.request.OpenerDirector()
        for handler in (
            _Handler(settings),
            urllib.request.HTTPRedirectHandler(),
            urllib.request.HTTPErrorProcessor(),
            urllib.request.HTTPDefaultErrorHandler(),
            urllib.request.ProxyHandler(),
            urllib.request.UnknownHandler(),
        ):
            self._opener.add_handler(handler)

    def get(self, url: str, headers: dict[str, str]) -> http.client.HTTPResponse:
        parts = urlsplit(url)
        path, query = quote(parts.path, _UNRESERVED), quote(parts.query, _UNRESERVED)
        url = urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], path, query, ""))
        headers = headers | {"User-Agent": f"streamgenre/{__version__}"}
        try:
            response: http.client.HTTPResponse = self._opener.open(
                urllib.request.Request(url, headers=headers), timeout=TIMEOUT_SECONDS
            )
        except urllib.error.HTTPError as error:
            error.close()
            advice = "; check the username and password" if error.code in (401, 403) else ""
            raise AudioError(f"the server answered HTTP {error.code}{advice}") from None
        return response


def describe(error: BaseException) -> str:
    """The cause in a few words. An exception's own text may hold the URL, so it is never used."""
    if isinstance(error, urllib.error.URLError):
        return (
            describe(error.reason) if isinstance(error.reason, OSError) else "not an HTTP address"
        )
    if isinstance(error, AudioError):
        return str(error)
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}); see ca_file"
    if isinstance(error, TimeoutError):
        return "it sent nothing in time"
    if isinstance(error, http.client.HTTPException):
        return "the server broke off, or does not speak HTTP"
    return str(getattr(error, "strerror", None) or type(error).__name__)
