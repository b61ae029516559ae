"""Where settings come from: defaults, then the configuration file, then the environment, then flags."""

import difflib
import logging
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Json, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.errors import BadSetting
from app.files.errors import UnreadableInput
from app.files.json_files import read_document
from app.files.sources import Source
from app.records.identity.keys import value_at
from app.settings.lookup_files import with_lookup_files
from app.settings.model import Settings

_DEFAULT_FILE = Path(".meadow.config.json")
# meadow-integration's files may hold these, and nothing here depends on them.
_WITHOUT_EFFECT = {
    "Product",
    "ProductVersion",
    "LogStreams",
    "SessionManager",
    "SimpleMarshal",
    "ForceMarshal",
    "ProgressLogInterval",
}

_GRANTS = ("APIKeys", "AllowedOrigins", "AllowAnonymous")
_QUOTED_TEXT = re.compile(r' at ".*(?=\. [A-Z][^.]*\.$)')
_JsonText = Annotated[Json[Any], NoDecode]
# Kubernetes sets BRIDGE_PORT to tcp://<address>:<port> in every pod beside a Service named "bridge".
_Port = Annotated[str | None, BeforeValidator(lambda port: None if str(port).startswith("tcp://") else port)]


class _Environment(BaseSettings):
    """The text in each annotation is the place in the configuration that the variable sets."""

    model_config = SettingsConfigDict(env_prefix="BRIDGE_", env_ignore_empty=True, hide_input_in_errors=True)

    config: Path | None = None
    database_url: Annotated[str | None, "DatabaseURL"] = None
    meadow_url: Annotated[str | None, "Meadow.ServerURL"] = None
    meadow_user: Annotated[str | None, "Meadow.UserID"] = None
    meadow_password: Annotated[str | None, "Meadow.Password"] = None
    meadow_token: Annotated[str | None, "Meadow.Token"] = None
    destination_url: Annotated[str | None, "Destination.URL"] = None
    host: Annotated[str | None, "Host"] = None
    port: Annotated[_Port, "Port"] = None
    log_level: Annotated[str | None, "LogLevel"] = None
    allow_anonymous: Annotated[str | None, "AllowAnonymous"] = None
    retention_days: Annotated[str | None, "RetentionDays"] = None
    api_keys: Annotated[_JsonText, "APIKeys"] = "null"
    allowed_origins: Annotated[_JsonText, "AllowedOrigins"] = "null"
    auto_run: Annotated[_JsonText, "AutoRun"] = "null"


_PLACES = {
    name: mark for name, field in _Environment.model_fields.items() for mark in field.metadata if isinstance(mark, str)
}


def load_settings(
    config: Path | None = None,
    flags: Mapping[str, object] | Mapping[tuple[str, ...], object] | None = None,
    on_overridden: Callable[[str, str], object] = lambda place, variable: None,
) -> Settings:
    """`flags` maps places in the configuration, such as "Meadow.ServerURL", to values. None is "not given".

    `on_overridden` is told of each setting of the file that a variable overrides.
    """
    environment = _read_environment()
    path = _file_in_force(config, environment)
    document = _read_file(path) if path else {}
    variables = {place: name for name, place in _PLACES.items() if getattr(environment, name) is not None}
    for setting in (place for place in variables if value_at(document, place) is not None):
        variable = f"BRIDGE_{variables[setting].upper()}"
        if setting in _GRANTS:
            raise BadSetting(
                f"{setting} is set both in {path} and in {variable}, so taking access away in the file would have no "
                "effect. Keep one of the two."
            )
        on_overridden(setting, variable)
    from_variables = [(place, getattr(environment, name)) for place, name in variables.items()]
    for place, value in [*from_variables, *(flags or {}).items()]:
        if value is not None:
            _put(document, place.split(".") if isinstance(place, str) else place, value)
    # Hooks are named as modules, and live beside the configuration or in the working folder.
    folders = {str((path or _DEFAULT_FILE).resolve().parent), str(Path.cwd())}
    sys.path += [folder for folder in folders if folder not in sys.path]
    try:
        return Settings.model_validate(document)
    except ValidationError as invalid:
        raise BadSetting("\n".join(_explained(error, variables) for error in invalid.errors())) from None


def _file_in_force(config: Path | None, environment: _Environment) -> Path | None:
    """`suggest > .meadow.config.json` finds that file there, and empty."""
    return (
        config
        or environment.config
        or (_DEFAULT_FILE if _DEFAULT_FILE.exists() and _DEFAULT_FILE.stat().st_size else None)
    )


def as_written(config: Path | None) -> dict[str, Any]:
    path = _file_in_force(config, _read_environment())
    return document if path and isinstance(document := read_json_file(path), dict) else {}


def read_json_file(path: Path) -> object:
    try:
        with path.open("rb") as stream:
            return read_document(Source(stream, "json"))
    except OSError as error:
        raise BadSetting(f"{path}: {error.strerror}.") from None
    except UnreadableInput as error:
        # The text at the fault, which the message quotes, may be a password.
        raise BadSetting(f"{path}: {_QUOTED_TEXT.sub('', str(error))}") from None


def read_mapping_file(path: Path) -> object:
    return with_lookup_files(read_json_file(path), path.parent)


def _read_environment() -> _Environment:
    known = [f"BRIDGE_{name.upper()}" for name in _Environment.model_fields]
    # Only near misses count, since orchestrators add BRIDGE_ variables of their own. BRIDGE_API_KEY is push's.
    for name in os.environ.keys() - {*known, "BRIDGE_API_KEY"}:
        if name.startswith("BRIDGE_") and (meant := difflib.get_close_matches(name, known, 1, 0.9)):
            raise BadSetting(f"{name}: there is no such setting. Did you mean {meant[0]}?")
    try:
        return _Environment()
    except ValidationError as invalid:
        raise BadSetting(
            "\n".join(f"BRIDGE_{str(error['loc'][0]).upper()}: {error['msg']}" for error in invalid.errors())
        ) from None


def _read_file(path: Path) -> dict[str, Any]:
    document = read_json_file(path)
    if not isinstance(document, dict):
        raise BadSetting(f"{path}: the configuration is a JSON object.")
    if isinstance(manager := document.get("SessionManager"), dict) and manager.get("Sessions"):
        _warn_of_sessions(path)
    document = {name: value for name, value in document.items() if name not in _WITHOUT_EFFECT and name != "_comment"}
    if isinstance(source := document.get("Source"), dict) and isinstance(document.get("Meadow", {}), dict):
        document["Meadow"] = source | document.get("Meadow", {})
        del document["Source"]
    if isinstance(mappings := document.get("Mappings"), dict):
        document["Mappings"] = {
            name: read_mapping_file(path.parent / it) if isinstance(it, str) else with_lookup_files(it, path.parent)
            for name, it in mappings.items()
        }
    systems = document.get("Systems")
    for block in (document, *(systems.values() if isinstance(systems, dict) else ())):
        if isinstance(block, dict) and isinstance(block.get("Events"), list):
            block["Events"] = [with_lookup_files(given, path.parent) for given in block["Events"]]
    if isinstance(schema_path := document.get("SchemaPath"), str):
        document["SchemaPath"] = str(path.parent / schema_path)
    return document


@cache  # A command may read its settings more than once.
def _warn_of_sessions(path: Path) -> None:
    logging.getLogger(__name__).warning(
        "warning: %s: SessionManager is not supported, so its logins are not used. Give the login in the Meadow block, "
        "as UserID and Password, Token or Headers, and remove SessionManager.",
        path,
    )


def _put(document: dict[str, Any], place: Sequence[str], value: object) -> None:
    *blocks, name = place
    for block in blocks:
        document[block] = document.get(block) or {}
        document = document[block]
        if not isinstance(document, dict):
            raise BadSetting(f"{block}: expected a JSON object.")
    document[name] = value


def _explained(error: Mapping[str, Any], variables: dict[str, str]) -> str:
    place = ".".join(map(str, error["loc"]))
    names = (name for start, name in variables.items() if f"{place}.".startswith(f"{start}."))
    variable = next((f" (BRIDGE_{name.upper()})" for name in names), "")
    is_unknown = error["type"] == "extra_forbidden"
    message = "there is no such setting" if is_unknown else error["msg"].removeprefix("Value error, ")
    return f"{place}{variable}: {message}" if place else str(message)
