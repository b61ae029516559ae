"""One attempt to send one notification: as a signed webhook, or through Apprise."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import httpx
from pydantic import SecretStr
from standardwebhooks.webhooks import Webhook

from app.errors import BridgeError
from app.meadow.transport.environment import certificates, with_proxies

if TYPE_CHECKING:  # Apprise comes with the "notify" extra only.
    from apprise import Apprise

PATIENCE_SECONDS = 10

_LOGGERS_OF_ADDRESSES = ("httpx", "apprise", "urllib3.connection", "urllib3.connectionpool", "urllib3.util.retry")
_is_handling_address = ContextVar("is_handling_address", default=False)


class NotSent(BridgeError):
    """Try again later. The message holds nothing of the address. With `is_refused`, later notifications may go."""

    def __init__(self, cause: str, *, is_refused: bool = False) -> None:
        super().__init__(cause)
        self.is_refused = is_refused


def check_webhook(address: str) -> None:
    try:
        url = httpx.URL(address)
    except httpx.InvalidURL:
        url = httpx.URL()
    if not url.host or not 0 < (url.port or 80) < 2**16 or any(map(str.isspace, address)):
        raise ValueError("URL: expected an address such as https://example.com/hooks/bridge")


def check_apprise(address: str) -> None:
    with _unlogged():
        if not _apprise(address):
            raise ValueError("URL: expected an http or https address, or one that Apprise knows, such as slack://…")


async def send_webhook(address: str, secret: SecretStr | None, message_id: str, body: str) -> None:
    at = datetime.now(UTC)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": f"{int(at.timestamp())}",
    }
    if secret:
        headers["webhook-signature"] = Webhook(secret.get_secret_value()).sign(message_id, at, body)
    trusted = await asyncio.to_thread(certificates)
    try:
        with _unlogged():
            async with (
                asyncio.timeout(PATIENCE_SECONDS),
                with_proxies(lambda: httpx.AsyncClient(verify=trusted, timeout=None)) as client,
                client.stream("POST", address, content=body, headers=headers) as response,
            ):
                if not response.is_success:
                    raise NotSent(f"HTTP {response.status_code}", is_refused=response.status_code in (400, 413, 422))
    except (httpx.HTTPError, TimeoutError) as error:
        raise NotSent(type(error).__name__) from None


async def send_by_apprise(address: str, title: str, text: str, *, is_alert: bool) -> None:
    def send() -> bool:
        with _unlogged():
            kind = "failure" if is_alert else "success"
            return bool(_apprise(address).notify(text, title, notify_type=kind, body_format="text"))

    if not await asyncio.to_thread(send):
        raise NotSent("Apprise could not send it")


def _apprise(address: str) -> "Apprise":
    try:
        from apprise import Apprise
    except ImportError:
        raise ValueError(
            'URL: any but an http or https address needs the "notify" extra: pip install ".[notify]"'
        ) from None
    return Apprise(address)


@contextmanager
def _unlogged() -> Iterator[None]:
    """These libraries log the address, which is often the secret itself. Their other uses stay logged."""
    for name in _LOGGERS_OF_ADDRESSES:
        logging.getLogger(name).addFilter(_is_free_of_address)
    token = _is_handling_address.set(True)
    try:
        yield
    finally:
        _is_handling_address.reset(token)


def _is_free_of_address(_record: logging.LogRecord) -> bool:
    return not _is_handling_address.get()
