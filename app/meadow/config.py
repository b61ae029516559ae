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
    user_id: Annotated[str | None, FalseIsUnset] = Field(default=None, alias="UserID")
    password: Annotated[SecretStr | None, FalseIsUnset] = None
    token: HeaderValue | None = None
    session_token: SecretStr | None = None
    headers: dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]+$")], HeaderValue] = {}
    prepare_request: ImportString[RequestHook] | None = None
    concurrency: int = Field(default=8, ge=1, le=256)
    requests_per_second: float | None = Field(default=None, gt=0)
    request_timeout: int = Field(default=60_000, gt=0)
    max_request_timeout: int | None = Field(default=None, gt=0)
    download_batch_size: int | None = Field(default=None, ge=1)
    settle_time: int = Field(default=3_000, ge=0)
    retry_delay: int = Field(default=400, ge=0)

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
