"""`meadow-bridge suggest`."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import aclosing
from itertools import chain, count
from pathlib import Path
from typing import Annotated, Any

import msgspec
from typer import Argument, Option

from app.cli import flags
from app.cli.display import CommandError, data_output, errors, say
from app.cli.inputs import reading_with, split_argument
from app.meadow.servers import MeadowServers
from app.records.jsonio import Record, encode, to_text
from app.records.options import DEFAULT_SYSTEM
from app.settings import Settings
from app.settings.loading import as_written
from app.sources.containers import Location, Reading, is_container
from app.suggest.suggestion import Choice, Suggester, whole_mappings
from app.suggest.tables import SourceTable
from app.telemetry.logs import configure_logging
from app.telemetry.meter import Meter

_SECRET = re.compile(
    r'"(\w*(password|token|secret|keys)|headers|notify)":(?!"\$\{\w+\}")|://[^"/]*:(?!\$\{)[^"]*@|password=',
    re.IGNORECASE,
)


def suggest(
    sources: Annotated[
        list[str],
        Argument(help="Files, folders, archives or database URLs. FILE=ENTITY and TABLE=ENTITY name an entity."),
    ],
    keys: Annotated[
        list[str] | None, Option("--key", metavar="TABLE=COLUMN", help="A table's key, or a part of it. Repeatable.")
    ] = None,
    system: Annotated[str, Option(help="The system whose options apply.")] = DEFAULT_SYSTEM,
    config: flags.Config = None,
    api_server: Annotated[str | None, flags.both_spellings("api_server", "-a", "Meadow's URL.")] = None,
    charset: flags.Charset = "utf-8",
    delimiter: flags.Delimiter = None,
    header_row: flags.HeaderRow = None,
    row_path: flags.RowPath = None,
    widths: flags.Widths = None,
) -> None:
    """Print a configuration with a mapping for each table. What is unsure is left out, and told on standard error."""
    settings = flags.settings_with(config, system, {}, {"ServerURL": api_server})
    configure_logging("ERROR")
    given: dict[str, Any] = {"delimiter": delimiter, "header_row": header_row, "row_path": row_path, "widths": widths}
    reading = reading_with(settings, flags.FileFlags(charset, **given))
    locations, entities = list[Location](), dict[str, str]()
    for location, named in map(split_argument, sources):
        is_table = isinstance(location, Path) and named and not (location.exists() or location.suffix)
        locations += () if is_table else [location]
        if named and isinstance(location, Path):
            if not is_table and is_container(location):
                raise CommandError(f"{location} has several tables. Name an entity for one as TABLE=ENTITY.")
            entities[reading.name_of(location.name) if not is_table else str(location)] = str(named[0])
    parts = [key.partition("=")[::2] for key in keys or ()]
    choices = {
        name: Choice(entities.get(name), key=[column for table, column in parts if table == name])
        for name in (*entities, *dict(parts))
    }
    tables = asyncio.run(_suggested(settings, system, locations, reading, choices))
    if unknown := choices.keys() - {table.name for table in tables}:
        names = ", ".join(table.name for table in tables)
        raise CommandError(f"There is no table {min(unknown)}, only {names}. Name an entity as TABLE=ENTITY.")
    for table in tables:
        table.read_with = {name: it for name, it in (given | {"charset": charset}).items() if it not in (None, "utf-8")}
        for line in [table.error] if table.error else (f"{table.label}: {note}" for note in table.notes):
            say(line, errors)
        if table.schema and not table.key:
            say(f'{table.label}: Name its key, as in --key "{table.name}={next(iter(table.columns))}".', errors)
    if not (mappings := whole_mappings(tables)) or any(it.error and it.name in choices for it in tables):
        raise CommandError("No configuration was printed, for the reasons above.")
    document = _with_other_settings(settings, system, config, mappings)
    data_output()(msgspec.json.format(encode(document), indent=2) + b"\n")


async def _suggested(
    settings: Settings, system: str, locations: list[Location], reading: Reading, choices: Mapping[str, Choice]
) -> list[SourceTable]:
    options = settings.system_options(system)
    async with aclosing(MeadowServers(settings.own_meadow(system) or settings.meadow, Meter())) as servers:
        return await Suggester(options.for_entity, servers, options.entities).suggest(locations, reading, choices)


def _with_other_settings(settings: Settings, system: str, config: Path | None, mappings: Record) -> Record:
    """The present file's settings go along as they are written, but for those that spell out a secret."""
    written = as_written(config)
    document = {
        name: it for name, it in written.items() if name == "Mappings" or not _SECRET.search(to_text({name: it}))
    }
    if left_out := written.keys() - document.keys():
        say(f"Copy {', '.join(sorted(left_out))} from your configuration. They hold secrets, and are left out.", errors)
    if system != DEFAULT_SYSTEM:
        document["Systems"] = {system: {}} | document.get("Systems", {})
    if url := (settings.own_meadow(system) or settings.meadow).server_url:
        document["Meadow"] = document.get("Meadow", {}) | {"ServerURL": settings.meadow.server_url or url}
    sources = {mapping["From"] for mapping in mappings.values()}
    kept = {
        name: it
        for name, it in document.get("Mappings", {}).items()
        if settings.mappings[name].get("From") not in sources
    }
    for name, mapping in mappings.items():
        names = chain([name], (f"{name}-{number}" for number in count(2)))
        kept[next(it for it in names if it not in kept)] = mapping
    return document | {"Mappings": kept}
