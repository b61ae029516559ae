"""The `Notify` list of the configuration."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, SecretStr, model_validator

from app.api.access.credentials import check_webhook_secret
from app.notify import sending
from app.records.options import Configuration

AlertKind = Literal["failed", "partial", "held", "stalled"]
EventName = Literal[AlertKind, "recovered", "succeeded"]

ALERT_KINDS: tuple[AlertKind, ...] = ("failed", "partial", "held", "stalled")


class Receiver(Configuration):
    url: SecretStr
    on: tuple[EventName, ...] = (*ALERT_KINDS, "recovered")
    secret: SecretStr | None = None

    @property
    def is_webhook(self) -> bool:
        return re.match("https?:", self.url.get_secret_value(), re.IGNORECASE) is not None

    def name_in(self, system: str) -> str:
        """Our database knows a receiver by this digest, which gives nothing of the address away."""
        return sha256(f"{system} {self.url.get_secret_value()}".encode()).hexdigest()[:32]

    def wants(self, event: EventName, ended: Sequence[AlertKind]) -> bool:
        """The end of an alert is no news to a receiver that chose to hear only of other alerts."""
        chosen = set(self.on).intersection(ALERT_KINDS)
        return event in self.on and not (ended and chosen and chosen.isdisjoint(ended))

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        (sending.check_webhook if self.is_webhook else sending.check_apprise)(self.url.get_secret_value())
        if self.secret and not self.is_webhook:
            raise ValueError("Secret signs what is sent to an http or https address, and this is another kind")
        if self.secret is not None:
            check_webhook_secret(self.secret, "standard")
        return self


def _each_once(receivers: list[Receiver]) -> list[Receiver]:
    if len({receiver.url for receiver in receivers}) < len(receivers):
        raise ValueError("an address is listed twice. Give it once, with all its events in On")
    return receivers


Receivers = Annotated[list[Receiver], AfterValidator(_each_once)]


@dataclass(frozen=True)
class NotifyRules:
    """`interval_seconds` is that of the system's automatic runs. `public_url` leads to the status page."""

    receivers: Sequence[Receiver]
    stalled_seconds: float
    interval_seconds: float | None
    public_url: str | None
