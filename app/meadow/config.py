"""The `Meadow` block of the configuration."""

from collections.abc import Callable
from typing import Annotated, Self

import httpx
from pydantic import AfterValidator, Field, ImportString, SecretStr, StringConstraints, model_validator

from app.records.options import Configuration, FalseIsUnset, ServerURL

RequestHook = Callable[[httpx.Request], object]
DEFAULT_ORIGIN = "http://localhost:8086"

_LOGIN = frozenset({"user_id", "password", "token", "session_token", "headers", "prepare_request"})


def _header_value(value: SecretStr) -> SecretStr:
    text = value.get_secret_value()
    if not (text.isascii() and text.isprintable()) or text != text.strip():
        raise ValueError("a header holds printable ASCII only, with no outer blanks")
    return value


HeaderValue = Annotated[SecretStr, AfterValidator(_header_value)]


class MeadowSettings(Configuration):
    server_url: ServerURL | None = None
    """By default `http://localhost:8086/1.0/`."""
    user_id: Annotated[str | None, FalseIsUnset] = Field(default=None, alias="UserID")
    """A login, which is renewed when it expires."""
    password: Annotated[SecretStr | None, FalseIsUnset] = None
    """The login's password."""
    token: HeaderValue | None = None
    """Sent as a bearer token."""
    session_token: SecretStr | None = None
    """Sent as that query parameter, for older servers."""
    headers: dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]+$")], HeaderValue] = {}
    """Sent with every request."""
    prepare_request: ImportString[RequestHook] | None = None
    """A hook `(request)`, plain or async, that changes each outgoing `httpx.Request`."""
    concurrency: int = Field(default=8, ge=1, le=256)
    """Requests in flight, for each process and server."""
    requests_per_second: float | None = Field(default=None, gt=0)
    """A limit, likewise. `Retry-After` is always obeyed."""
    request_timeout: int = Field(default=60_000, gt=0)
    """How long a request may take."""
    max_request_timeout: int | None = Field(default=None, gt=0)
    """A longer timeout, for counting a table's rows."""
    download_batch_size: int | None = Field(default=None, ge=1)
    """The default of a clone's `PageSize`."""
    settle_time: int = Field(default=3_000, ge=0)
    """How long rows must be still after a write of unknown outcome, before it is sent again."""
    retry_delay: int = Field(default=400, ge=0)
    """The first wait before a retry. It doubles, up to 10 s."""

    @model_validator(mode="after")
    def _login_is_whole(self) -> Self:
        if bool(self.user_id) != (self.password is not None) and (self.user_id or self.password):
            raise ValueError("a login needs both UserID and Password (BRIDGE_MEADOW_USER, BRIDGE_MEADOW_PASSWORD)")
        return self

    def timeout_for(self, path: str) -> int:
        """A count reads a whole table, and so may take longer."""
        return max(self.request_timeout, self.max_request_timeout or 0) if "s/Count/" in path else self.request_timeout

    def overridden_by(self, own: Self, *, same_server: bool) -> Self:
        """A system's own block takes the limits from this one, and the login only for the same server."""
        stated = {name: getattr(own, name) for name in own.model_fields_set}
        if not same_server or stated.keys() & _LOGIN:
            stated |= {name: getattr(own, name) for name in _LOGIN}
        return self.model_copy(update=stated)

    @property
    def secrets(self) -> list[str]:
        given = (self.password, self.token, self.session_token, *self.headers.values())
        return [secret.get_secret_value() for secret in given if secret]
