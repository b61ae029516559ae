"""Who may call, as configured."""

import hmac
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from ipaddress import ip_address
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, SecretStr, StringConstraints

from app.api.access.signatures import SchemeName, Sender

Role = Literal["read", "ingest", "admin"]
ROLES: tuple[Role, ...] = ("read", "ingest", "admin")


def _sendable(key: SecretStr) -> SecretStr:
    text = key.get_secret_value()
    if not (text and text.isascii() and text.isprintable()) or " " in text:
        raise ValueError("a key is printable ASCII without blanks")
    return key


def check_webhook_secret(secret: SecretStr, scheme: SchemeName) -> None:
    text = secret.get_secret_value()
    if not text or text != text.strip():
        raise ValueError("a webhook secret cannot be empty, or have blanks around it")
    # The library skips what is not base64, and would verify with a secret that nobody meant.
    if scheme == "standard" and not re.fullmatch(r"(whsec_)?([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2,3}={0,2})?", text):
        raise ValueError('a webhook secret is "whsec_" and then base64, unless WebhookScheme names another sender')


class ApiKey(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    key: Annotated[SecretStr, AfterValidator(_sendable)]
    role: Role
    system: str | None = None
    name: Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]{1,64}$")] | None = None


@dataclass(frozen=True)
class Caller:
    role: Role
    system: str | None
    name: str | None = None

    def may_see(self, system: str) -> bool:
        return self.system in (None, system)


@dataclass(frozen=True)
class Access:
    keys: Sequence[ApiKey]
    allow_anonymous: bool
    allowed_origins: Sequence[str]
    senders: Mapping[str, Sender]  # The keys are names of systems.

    @property
    def is_local_only(self) -> bool:
        return not self.keys and not self.allow_anonymous

    def caller_with(self, presented: str) -> Caller | None:
        # Digests have one length, and every key is compared, so the time taken says nothing about any key.
        digest = sha256(presented.encode()).digest()
        matches = [
            key
            for key in self.keys
            if hmac.compare_digest(sha256(key.key.get_secret_value().encode()).digest(), digest)
        ]
        return Caller(matches[0].role, matches[0].system, matches[0].name) if matches else None


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower() == "localhost" or host.lower().endswith(".localhost")
