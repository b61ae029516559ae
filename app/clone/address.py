"""The `Destination` block, and the URL that it comes to."""

from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, SecretStr, model_validator
from sqlalchemy import URL

from app.errors import RunFailure
from app.records.options import Configuration
from app.store.engine.database import database_url
from app.store.engine.urls import spelled_url, with_driver

_PROVIDER_DEFAULTS = {"MySQL": ("root", 3306), "MSSQL": ("sa", 1433)}
_LOOPBACK = (None, "localhost", "127.0.0.1", "::1")


class _Block(Configuration):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _false_is_unset(cls, block: Any) -> Any:
        if not isinstance(block, dict):
            return block
        return {name: value for name, value in block.items() if value is not False and value is not None}


class ProviderSettings(_Block):
    server: str = Field(default="127.0.0.1", min_length=1, alias="server")
    port: int | None = Field(default=None, ge=1, le=65535, alias="port")
    user: str | None = Field(default=None, alias="user")
    password: SecretStr = Field(default=SecretStr(""), alias="password")
    database: str = Field(default="meadow", min_length=1, alias="database")
    # These two are accepted and ignored, since a clone uses one connection.
    connection_limit: Any = Field(default=None, alias="connectionLimit")
    connection_pool_limit: Any = None


class DestinationSettings(_Block):
    url: SecretStr | None = None
    provider: Literal["MySQL", "MSSQL"] = "MySQL"
    mysql: ProviderSettings | None = Field(default=None, alias="MySQL")
    mssql: ProviderSettings | None = Field(default=None, alias="MSSQL")

    @model_validator(mode="before")
    @classmethod
    def _without_unused_block(cls, block: Any) -> Any:
        if not isinstance(block, dict):
            return block
        unused = "MySQL" if block.get("Provider") == "MSSQL" else "MSSQL"
        return {name: value for name, value in block.items() if name != unused}


def usable_url(destination: DestinationSettings, own_database: str) -> URL:
    setting = "Destination.URL" if destination.url else f"Destination.{destination.provider}"
    given = spelled_url(destination.url.get_secret_value(), setting) if destination.url else _of_provider(destination)
    url = with_driver(given, setting)
    if url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
        raise RunFailure(f"{setting}: name a file, as in sqlite:///clone.db.")
    if url.get_backend_name() in ("mysql", "mariadb") and not url.database:
        raise RunFailure(f"{setting}: name a database, as in mysql://user@host/clone.")
    if _place(url) == _place(database_url(own_database)):
        raise RunFailure(f"{setting} is the bridge's own database (DatabaseURL). Give the clone one of its own.")
    return url


def _of_provider(destination: DestinationSettings) -> URL:
    provider = destination.provider
    block = destination.mysql if provider == "MySQL" else destination.mssql
    if block is None:
        raise RunFailure(f"No clone destination is configured. Set Destination.URL or Destination.{provider}.")
    user, port = _PROVIDER_DEFAULTS[provider]
    password = block.password.get_secret_value() or None
    return URL.create(provider.lower(), block.user or user, password, block.server, block.port or port, block.database)


def _place(url: URL) -> tuple[object, ...]:
    if url.get_backend_name() == "sqlite":
        return (Path(str(url.database)).resolve(),)
    return url.get_backend_name(), None if url.host in _LOOPBACK else url.host, url.port or 5432, url.database
