"""HTTP clients take their proxies and certificates from the environment. A variable that they cannot use is named."""

import os
import ssl
from collections.abc import Callable

import httpx

from app.errors import BadSetting


def certificates() -> ssl.SSLContext:
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise BadSetting(f"{_set_among('SSL_CERT_FILE', 'SSLKEYLOGFILE')}: cannot use that file ({cause}).") from None


def with_proxies(open_client: Callable[[], httpx.AsyncClient]) -> httpx.AsyncClient:
    try:
        return open_client()
    except (httpx.InvalidURL, ValueError):
        names = _set_among("NO_PROXY", "ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY")
        raise BadSetting(
            f"{names}: an address cannot be read. A proxy starts with http://, https:// or socks5://, "
            "and NO_PROXY takes an IPv6 address bare, as in ::1."
        ) from None


def proxy_variables() -> str:
    return _set_among("ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY")


def _set_among(*names: str) -> str:
    return " or ".join(sorted(name for name, value in os.environ.items() if value and name.upper() in names))
