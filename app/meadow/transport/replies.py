"""What a response of Meadow says, in any of the forms that its servers use."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
import msgspec

from app.meadow import traits
from app.records.jsonio import Record, decode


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

    @property
    def lacks_route(self) -> bool:
        """The web server's own 404 differs from Meadow's for a row, and from a gateway's."""
        return self.status == 404 and isinstance(self.body, dict) and self.body.get("code") == "ResourceNotFound"

    @property
    def is_echo(self) -> bool:
        return isinstance(self.body, dict) and is_echoed_refusal(self.body)

    @property
    def hides_cause(self) -> bool:
        """Release 2 drops the database's message from a failed update or delete."""
        return isinstance(self.body, dict) and "ErrorCode" in self.body and not (self.ok or self.cause)

    def __str__(self) -> str:
        return f"HTTP {self.status}" + (f" ({said})" if (said := self.cause or self.code) else "")


def is_echoed_refusal(row: Record) -> bool:
    return isinstance(error := row.get("Error"), str) and traits.ECHOED_REFUSAL.match(error) is not None


def read_reply(response: httpx.Response, shown: Callable[[object], str]) -> Reply:
    try:
        body = decode(response.content)
    except (msgspec.DecodeError, UnicodeDecodeError):
        body = None
    status, date = response.status_code, response.headers.get("Date")
    if not isinstance(body, dict):
        return Reply(status, body, date)
    error = body.get("Error")
    cause = str(((error.get("message") or error.get("Message")) if isinstance(error, dict) else error) or "")
    if status < 300:
        is_row = any(name.startswith("GUID") for name in body)  # It may have a column named Error.
        if is_echoed_refusal(body):
            cause = traits.ECHOED_REFUSAL.sub("", cause, 1)
        elif is_row or not (error or "ErrorCode" in body):
            return Reply(status, body, date)
        stated = body.get("StatusCode")  # A server can be set to send its errors as 200.
        status = stated if isinstance(stated, int) and stated >= 400 else _status_by_words(cause)
    return Reply(status, body, date, shown(cause), shown(body.get("Code") or ""))


def _status_by_words(cause: str) -> int:
    # A database's message can quote a record's value, which must not pass for such words.
    own_words = cause.partition("'")[0]
    return next((status for words, status in traits.STATUS_BY_WORDS.items() if words in own_words), 500)


def seconds_to_wait(response: httpx.Response) -> float:
    asked = response.headers["Retry-After"]
    try:
        return int(asked) if asked.isdecimal() else parsedate_to_datetime(asked).timestamp() - time.time()
    except ValueError:
        return 0
