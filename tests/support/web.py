"""An HTTP server whose behaviour a test writes, and a TLS certificate for loopback."""

import contextlib
import http.server
import ssl
import subprocess
import threading
import time

from tests.support.needs import program


class WebServer(http.server.ThreadingHTTPServer):
    """`respond(request)` answers each request. `requests` lists them."""

    request_queue_size = 512

    def __init__(self, respond, certificate=None):
        self.respond, self.requests, self.closed = respond, [], threading.Event()
        super().__init__(("127.0.0.1", 0), _Request)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _Request(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, dict(self.headers)))
        with contextlib.suppress(OSError):
            self.server.respond(self)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass

    def begin(self, status="HTTP/1.0 200 OK", **headers):
        lines = [status, *(f"{name.replace('_', '-')}: {text}" for name, text in headers.items())]
        self.wfile.write("\r\n".join([*lines, "", ""]).encode("latin-1"))

    def send(self, content, **headers):
        self.begin(**headers)
        self.wfile.write(content)

    def pace(self, content, bytes_per_second, *, burst_seconds=4):
        """Send in real time, after a first burst, as Icecast does."""
        due, step = time.monotonic() - burst_seconds, bytes_per_second // 10
        for start in range(0, len(content), step):
            due += step / bytes_per_second
            if self.server.closed.wait(max(0, due - time.monotonic())):
                return
            self.wfile.write(content[start : start + step])

    def hang(self):
        self.server.closed.wait(120)


def with_titles(audio, interval, titles):
    """ICY framing, with the next of `titles` (bytes, or None for no change) in each block."""
    titles, parts = iter(titles), []
    for start in range(0, len(audio) - interval + 1, interval):
        title = next(titles, None)
        block = b"" if title is None else b"StreamTitle='" + title + b"';StreamUrl='';"
        length = -(-len(block) // 16)
        parts += [audio[start : start + interval], bytes([length]), block.ljust(16 * length, b"\0")]
    return b"".join(parts)


def make_certificate(folder):
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key
