"""Streams that FFmpeg fetches itself: RTP, RTSP, RTMP, MMS, and plain UDP and TCP."""

import fcntl
import ipaddress
import socket
import struct
from collections.abc import Iterator
from urllib.parse import quote

import av

from streamgenre.audio.decode import LIVE_OPTIONS, Block, NotAudioError, decode
from streamgenre.config.settings import SourceSettings
from streamgenre.config.values import is_path
from streamgenre.errors import AudioError
from streamgenre.sources.http_client import NO_DATA, TIMEOUT_SECONDS

_NETWORK_PROTOCOLS = "udp,rtp,srtp,tcp,tls,rtsp,rtsps,rtmp,rtmps,mmsh,mmst,http"
_SIOCGIFADDR = 0x8915  # see netdevice(7)


def read_stream(settings: SourceSettings) -> Iterator[Block]:
    url = settings.input
    options = LIVE_OPTIONS | {"protocol_whitelist": _NETWORK_PROTOCOLS, "tls_verify": "1"}
    if is_path(url):
        url, options["protocol_whitelist"] = f"file:{url}", "file,udp,rtp"
    elif settings.username:
        login = f"{quote(settings.username, '')}:{quote(settings.password, '')}"
        url = url.replace("://", f"://{login}@", 1)
    if settings.ca_file:
        options["ca_file"] = settings.ca_file
    if settings.interface:
        options["localaddr"] = _address_of(settings.interface)
    timeouts = (TIMEOUT_SECONDS, TIMEOUT_SECONDS)
    try:
        with av.open(url, container_options=options, timeout=timeouts) as container:
            yield from decode(container)
    except av.ExitError:
        raise AudioError(NO_DATA) from None
    except av.InvalidDataError:
        raise NotAudioError from None


def _address_of(interface: str) -> str:
    """The IPv4 address of a network interface, which is given by its name or by that address."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        try:
            try:
                probe.bind((str(ipaddress.IPv4Address(interface)), 0))
                return interface
            except ValueError:
                request = struct.pack("40s", interface.encode()[:15])
                return socket.inet_ntoa(fcntl.ioctl(probe, _SIOCGIFADDR, request)[20:24])
        except OSError:
            names = ", ".join(name for _, name in socket.if_nameindex())
            raise AudioError(
                f"interface {interface!r} does not exist or has no IPv4 address; there are {names}"
            ) from None
