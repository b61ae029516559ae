"""How each kind of sender signs a webhook, and names a message so that a resent one can be told."""

import hmac
import re
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import Literal, NamedTuple
from urllib.parse import unquote

import msgspec
from pydantic import SecretStr
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from app.errors import BridgeError

SchemeName = Literal["standard", "stripe", "shopify", "github", "hubspot", "token", "hmac"]
Algorithm = Literal["sha1", "sha256", "sha384", "sha512", "md5"]

_TOLERANCE_SECONDS = 300
_DECODED_BY_HUBSPOT = re.compile("%(3A|2F|3F|40|21|24|27|28|29|2A|2C|3B)", re.IGNORECASE)
_HUBSPOT_ATTEMPT = re.compile(rb'"attemptNumber"\s*:\s*\d+')


class BadSignature(BridgeError):
    """The message gives the cause, and nothing of a secret."""


class Message(NamedTuple):
    """`url` is the address that the sender called, and `body` is as it was sent."""

    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes


class Scheme(NamedTuple):
    """A request is signed if it has one of `signature_headers`. `message_id` is the same when it is sent again."""

    signature_headers: tuple[str, ...]
    verify: Callable[[Message, str], None]
    message_id: Callable[[Message], str | None]


@dataclass(frozen=True)
class Sender:
    """Any of `secrets` will do. `public_url` is this service's address as the sender sees it."""

    scheme_name: SchemeName
    secrets: Sequence[SecretStr]
    public_url: str | None = None
    header: str | None = None  # It is in lower case.
    algorithm: Algorithm = "sha256"

    @property
    def tokens(self) -> list[str]:
        """These secrets travel with each request."""
        return [secret.get_secret_value() for secret in self.secrets] if self.scheme_name == "token" else []

    def is_secret(self, header: str, value: str) -> bool:
        return header == self.header or any(token in value for token in self.tokens)

    def has_signed(self, headers: Mapping[str, str], query: Mapping[str, str]) -> bool:
        """A wrong token does not count, since a bearer token may as well be an API key."""
        if self.scheme_name == "token":
            given = [_password(headers.get("authorization", "")), headers.get(self.header or ""), query.get("token")]
            digests = [sha256(token.encode()).digest() for token in self.tokens]
            pairs = ((sha256(text.encode(errors="replace")).digest(), it) for text in given if text for it in digests)
            return any([hmac.compare_digest(*pair) for pair in pairs])  # noqa: C419
        return any(name in headers for name in self._scheme.signature_headers)

    @property
    def _scheme(self) -> Scheme:
        """A plain HMAC names no message, and two with one body may both be meant."""
        if self.scheme_name == "hmac" and self.header:
            return Scheme((self.header,), partial(_verify_hmac, self.header, self.algorithm), lambda _: None)
        return _SCHEMES[self.scheme_name]

    def verified_id(self, message: Message) -> str | None:
        """Return the message's ID, if it has one. Raise `BadSignature` unless some secret fits."""
        if self.scheme_name == "token":  # `has_signed` has checked it.
            return None
        scheme, refusals = self._scheme, []
        for secret in self.secrets:
            try:
                scheme.verify(message, secret.get_secret_value())
            except BadSignature as refusal:
                refusals.append(refusal)
        if len(refusals) == len(self.secrets):
            raise refusals[0]
        return scheme.message_id(message)


def _mac(secret: str, *parts: bytes) -> bytes:
    return hmac.digest(secret.encode(), b"".join(parts), sha256)


def _match(expected: bytes, given: Sequence[str], hint: str = "") -> None:
    if not any([hmac.compare_digest(expected, signature.strip().encode()) for signature in given]):  # noqa: C419
        raise BadSignature(f"It does not match the body and WebhookSecret{hint}")


def _password(authorization: str) -> str:
    kind, _, credentials = authorization.partition(" ")
    try:
        return b64decode(credentials).decode().partition(":")[2] if kind.lower() == "basic" else credentials.strip()
    except ValueError:
        return ""


def _verify_hmac(header: str, algorithm: Algorithm, message: Message, secret: str) -> None:
    """The signature may follow a prefix, such as `sha256=` or `v1,`."""
    mac, given = hmac.digest(secret.encode(), message.body, algorithm), message.headers[header].strip()
    as_hex, as_base64 = mac.hex(), b64encode(mac).decode().rstrip("=")
    if not hmac.compare_digest(as_hex.encode(), given[-len(as_hex) :].lower().encode()):
        ending = given.rstrip("=")[-len(as_base64) :].replace("-", "+").replace("_", "/")
        _match(as_base64.encode(), [ending], ", or WebhookAlgorithm")


def _check_time(stamp: str, per_second: int) -> None:
    if not re.fullmatch("[0-9]{1,18}", stamp):
        raise BadSignature("Its timestamp is missing or malformed")
    if abs(int(stamp) / per_second - time.time()) > _TOLERANCE_SECONDS:
        raise BadSignature("Its timestamp is more than five minutes from this machine's clock")


def _standard_headers(message: Message) -> dict[str, str]:
    prefix = "webhook" if "webhook-signature" in message.headers else "svix"
    return {f"webhook-{part}": message.headers.get(f"{prefix}-{part}", "") for part in ("id", "timestamp", "signature")}


def _verify_standard(message: Message, secret: str) -> None:
    try:
        Webhook(secret).verify(message.body, _standard_headers(message), json_parse=False)
    except WebhookVerificationError as refusal:
        raise BadSignature(str(refusal)) from None
    except ValueError:
        raise BadSignature("It is malformed") from None


def _verify_stripe(message: Message, secret: str) -> None:
    pairs = [part.strip().partition("=") for part in message.headers["stripe-signature"].split(",")]
    stamp = next((value for name, _, value in pairs if name == "t"), "")
    _check_time(stamp, 1)
    expected = _mac(secret, f"{stamp}.".encode(), message.body).hex().encode()
    _match(expected, [value for name, _, value in pairs if name == "v1"])


def _verify_shopify(message: Message, secret: str) -> None:
    _match(b64encode(_mac(secret, message.body)), [message.headers["x-shopify-hmac-sha256"]])


def _verify_github(message: Message, secret: str) -> None:
    _match(f"sha256={_mac(secret, message.body).hex()}".encode(), [message.headers["x-hub-signature-256"]])


def _verify_hubspot(message: Message, secret: str) -> None:
    stamp = message.headers.get("x-hubspot-request-timestamp", "")
    _check_time(stamp, 1000)
    url = _DECODED_BY_HUBSPOT.sub(lambda found: unquote(found[0]), message.url)
    expected = b64encode(_mac(secret, f"{message.method}{url}".encode(), message.body, stamp.encode()))
    _match(expected, [message.headers["x-hubspot-signature-v3"]], ", or the address. Behind a proxy, set PublicURL")


class _StripeEvent(msgspec.Struct):
    id: str


def _stripe_id(message: Message) -> str | None:
    try:
        return msgspec.json.decode(message.body, type=_StripeEvent).id
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def _unsigned_id(id_headers: Sequence[str], topic_header: str) -> Callable[[Message], str | None]:
    """Anyone can put any ID on a message that they have seen, so the ID counts only together with the content."""

    def message_id(message: Message) -> str | None:
        given = next(filter(None, map(message.headers.get, id_headers)), None)
        return given and f"{given} {message.headers.get(topic_header, '')} {sha256(message.body).hexdigest()}"

    return message_id


_SCHEMES: dict[SchemeName, Scheme] = {
    "standard": Scheme(
        ("webhook-signature", "svix-signature"),
        _verify_standard,
        lambda message: _standard_headers(message)["webhook-id"],
    ),
    "stripe": Scheme(("stripe-signature",), _verify_stripe, _stripe_id),
    "shopify": Scheme(
        ("x-shopify-hmac-sha256",),
        _verify_shopify,
        _unsigned_id(("x-shopify-webhook-id", "x-shopify-event-id"), "x-shopify-topic"),
    ),
    "github": Scheme(("x-hub-signature-256",), _verify_github, _unsigned_id(("x-github-delivery",), "x-github-event")),
    # HubSpot does not promise that an eventId is unique, so its content, less the count of attempts, names a message.
    "hubspot": Scheme(
        ("x-hubspot-signature-v3",),
        _verify_hubspot,
        lambda message: sha256(_HUBSPOT_ATTEMPT.sub(b"", message.body)).hexdigest(),
    ),
}
