"""Keeps the pages of other sites away from a service that has no API keys."""

import re
from functools import lru_cache

from starlette.datastructures import Headers
from starlette.types import Scope

from app.api.access.credentials import Access, is_loopback


def site_refusal(scope: Scope, headers: Headers) -> str | None:
    access: Access = scope["app"].state.access
    host, origin = headers.get("host", ""), headers.get("origin")
    if access.keys:
        return None  # No page can send a key that it does not have.
    if access.is_local_only and not _is_local(host, str((scope.get("server") or ("",))[0])):
        return "Without BRIDGE_API_KEYS, the service answers on localhost only."
    if origin is not None and origin not in access.allowed_origins and origin.partition("://")[2] != host:
        return "A page of another site may not call this service. List its origin in AllowedOrigins."
    return None


@lru_cache(maxsize=64)
def _is_local(host: str, server_address: str) -> bool:
    """A site can point its own name at 127.0.0.1, but only a name with a dot in it."""
    names = (re.sub(r":\d+$", "", host).strip("[]"), server_address)
    return not any(re.search("[.:]", name) and not is_loopback(name) for name in names)
