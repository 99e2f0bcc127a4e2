"""TLS for brokers and streams. Certificates and host names are always verified."""

import functools
import os
import ssl

from streamgenre.errors import ConfigError


def client_context(
    ca_file: str = "", cert_file: str = "", key_file: str = "", *, for_http: bool = False
) -> ssl.SSLContext:
    for file in filter(None, (ca_file, cert_file, key_file)):
        if not os.access(file, os.R_OK):
            raise ConfigError(f"{file}: no such file, or no right to read it")
    if not (ca_file or cert_file):
        return _system_context(for_http)
    try:
        context = ssl.create_default_context(cafile=ca_file or None)
        if cert_file:
            context.load_cert_chain(cert_file, key_file or None, password="")
    except OSError:
        files = ", ".join(filter(None, (ca_file, cert_file, key_file)))
        raise ConfigError(
            f"{files}: not PEM certificates with a matching, unencrypted key"
        ) from None
    return context


@functools.cache
def _system_context(for_http: bool) -> ssl.SSLContext:
    """The system's certificates, loaded once because each copy takes a megabyte.

    HTTP has its own, since urllib3 makes a context announce HTTP, which some brokers refuse.
    """
    return ssl.create_default_context()
