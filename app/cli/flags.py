"""Flags that several commands share."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationError
from typer import Option

from app.api.http.errors import describe_invalid
from app.cli.display import CommandError
from app.settings import Settings, load_settings
from app.store.runs.runs import RunRequest

Config = Annotated[Path | None, Option(help="The configuration file. Default: .meadow.config.json.")]
Server = Annotated[str | None, Option(help="Go through the Meadow Bridge running at this URL.")]
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
System = Annotated[str | None, Option(help="Default: the only one that has such records.")]
AllowDeletes = Annotated[bool, Option("--allow-deletes", help="Consent for what is held because of deletes.")]
Allow = Annotated[list[str] | None, Option(metavar="CODE", help="Consent for what is held with this code. Repeatable.")]
ApiKey = Annotated[str | None, Option(envvar="BRIDGE_API_KEY", help="For --server.")]
MappingFiles = Annotated[
    list[Path] | None, Option("--mapping", "-m", help="A mapping file, or a configured name. Repeatable.")
]
Entity = Annotated[str | None, Option("--entity", "-e", help="Overrides the mapping's Entity.")]
Charset = Annotated[str, Option(help="The text encoding of the files.")]
Delimiter = Annotated[str | None, Option(help="Of a CSV file. Default: the one that its header uses.")]
HeaderRow = Annotated[int | None, Option(min=1, help="Counted from 1. Default: found.")]
RowPath = Annotated[str | None, Option(help="Of an XML file: the element that is a row. Default: found.")]
Widths = Annotated[str | None, Option(help="Of fixed-width text: 6,20,8, or without a header, id:6,name:20,price:8.")]
DecimalSeparator = Annotated[str | None, Option(help='"." or ",".')]


@dataclass(frozen=True)
class Common:
    """Every command that looks at a bridge, or mends its records, has these flags."""

    server: Annotated[
        str | None,
        Option(
            envvar="BRIDGE_SERVER", help="The URL of a running Meadow Bridge. Default: open the configured database."
        ),
    ] = None
    api_key: ApiKey = None
    config: Config = None
    as_json: Json = False


@dataclass(frozen=True)
class FileFlags:
    """Each has the name of an option of `Source`."""

    charset: Charset = "utf-8"
    delimiter: Delimiter = None
    sheet: Annotated[str | None, Option(help="Of a workbook.")] = None
    header_row: HeaderRow = None
    row_path: RowPath = None
    widths: Widths = None


@dataclass(frozen=True)
class MappingFlags:
    guid_name: Annotated[str | None, Option(help="Overrides the mapping's GUIDName.")] = None
    guid_template: Annotated[str | None, Option(help="Overrides the mapping's GUIDTemplate.")] = None
    column: Annotated[
        list[str] | None, Option("--column", "-c", help="FIELD=TEMPLATE. Together they replace the mapping's Mappings.")
    ] = None


def both_spellings(name: str, short: str, text: str, **options: Any) -> Any:
    """meadow-integration spells its flags with underscores, so those spellings work beside ours."""
    return Option(f"--{name.replace('_', '-')}", f"--{name}", short, help=text, **options)


def run_request(**fields: Any) -> RunRequest:
    try:
        request = RunRequest(**fields)
    except ValidationError as invalid:
        raise CommandError(describe_invalid(invalid.errors())) from None
    if request.contradiction:
        raise CommandError(request.contradiction)
    return request


def settings_with(
    config: Path | None, system: str, given: Mapping[str, object], meadow: Mapping[str, object] | None = None
) -> Settings:
    """A flag wins over the file, also over an entity's own option. `meadow` goes into the Meadow block."""
    settings = load_settings(config)
    if system not in settings.system_names:
        return settings
    blocks = [(), *(("Entities", name) for name in settings.system_options(system).entities)]
    places = {("Systems", system, *block, name): value for block in blocks for name, value in given.items()}
    own_block = ("Systems", system) if settings.own_meadow(system) else ()
    places |= {(*own_block, "Meadow", name): value for name, value in (meadow or {}).items()}
    return load_settings(config, places)
