"""What a response of Meadow says, in any of the forms that its servers use."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
import msgspec

from app.records.jsonio import decode


@dataclass(frozen=True, slots=True)
class Reply:
    """`body` is None unless it was JSON. `cause` and `code` are what an error reply says, made fit to show."""

    status: int
    body: Any
    date: str | None
    cause: str = ""
    code: str = ""

    @property
    def ok(self) -> bool:
        return self.status < 300

    def __str__(self) -> str:
        return f"HTTP {self.status}" + (f" ({said})" if (said := self.cause or self.code) else "")


def read_reply(response: httpx.Response, shown: Callable[[object], str]) -> Reply:
    try:
        body = decode(response.content)
    except (msgspec.DecodeError, UnicodeDecodeError):
        body = None
    status, date = response.status_code, response.headers.get("Date")
    if not isinstance(body, dict):
        return Reply(status, body, date)
    error = body.get("Error")
    if status < 300:
        if not error or any(name.startswith("GUID") for name in body):  # A row may have a column named Error.
            return Reply(status, body, date)
        stated = body.get("StatusCode")  # A server can be set to send its errors as 200.
        status = stated if isinstance(stated, int) and stated >= 400 else 500
    cause = (error.get("message") or error.get("Message")) if isinstance(error, dict) else error
    return Reply(status, body, date, shown(cause or ""), shown(body.get("Code") or ""))


def seconds_to_wait(response: httpx.Response) -> float:
    asked = response.headers["Retry-After"]
    try:
        return int(asked) if asked.isdecimal() else parsedate_to_datetime(asked).timestamp() - time.time()
    except ValueError:
        return 0
