"""`meadow-bridge push`."""

import asyncio
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from app.cli import display, flags, targets
from app.cli.display import CommandError
from app.cli.inputs import Inputs, compile_mappings
from app.cli.local import Local
from app.cli.remote import Remote
from app.records.incoming import IncomingRecord
from app.records.options import DEFAULT_SYSTEM, ENTITY_PATTERN
from app.settings import load_settings
from app.store.runs import RunRequest


def push(
    files: Annotated[list[Path], Argument(help="Tables, JSON or NDJSON records, or comprehensions.")],
    mapping: flags.MappingFiles = None,
    entity: flags.Entity = None,
    system: Annotated[str, Option(help="The system whose keys these are.")] = DEFAULT_SYSTEM,
    server: flags.Server = None,
    api_key: flags.ApiKey = None,
    config: flags.Config = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Report what would happen, and change nothing.")] = False,
    force: Annotated[bool, Option("--force", help="Send unchanged records too.")] = False,
    partial: Annotated[bool, Option("--partial", help="Push the good rows even if some cannot be read.")] = False,
    allow_deletes: Annotated[bool, Option("--allow-deletes", help="Exceed MaxDeleteFraction.")] = False,
    original_guids: Annotated[
        bool, Option("--original-guids", help="Make GUIDs as meadow-integration's push does.")
    ] = False,
    allow_guid_truncation: Annotated[
        bool, Option("--allow-guid-truncation", help="Adopt rows whose GUIDs it cut.")
    ] = False,
    prefix: Annotated[str | None, Option(help="Sets AdapterSetGUIDMarshalPrefix.")] = None,
    entity_prefix: Annotated[str | None, Option(help="Sets EntityGUIDMarshalPrefix.")] = None,
    date_format: Annotated[str | None, Option(help="Sets DateFormat, such as %d/%m/%Y.")] = None,
    decimal_separator: flags.DecimalSeparator = None,
    guid_name: flags.GuidName = None,
    guid_template: flags.GuidTemplate = None,
    column: flags.Columns = None,
    charset: flags.Charset = "utf-8",
    delimiter: flags.Delimiter = None,
    sheet: flags.Sheet = None,
    header_row: flags.HeaderRow = None,
) -> None:
    """Take files to Meadow. Exits with 1 unless every record arrived."""
    given = {
        "OriginalGUIDs": original_guids or None,
        "AllowGUIDTruncation": allow_guid_truncation or None,
        "AdapterSetGUIDMarshalPrefix": prefix,
        "EntityGUIDMarshalPrefix": entity_prefix,
        "DateFormat": date_format,
        "DecimalSeparator": decimal_separator,
    }
    if server:
        targets.refuse_with_server(given)
    settings = load_settings(config)
    if system in settings.system_names:
        # A flag wins over the file, also where the file sets the option for one entity.
        blocks = [(), *(("Entities", name) for name in settings.system_options(system).entities)]
        places = {("Systems", system, *block, name): value for block in blocks for name, value in given.items()}
        settings = load_settings(config, dict(places.items()))
    options = settings.system_options(system).for_entity(entity or "")
    mappings = compile_mappings(settings, mapping or [], entity, guid_name, guid_template, column or [])
    inputs = Inputs(settings, mappings, entity, options.decimal_separator, charset, delimiter, sheet, header_row)
    request = RunRequest(dry_run=dry_run, force=force, allow_deletes=allow_deletes)
    target = targets.opened(settings, server, api_key, system)
    if not asyncio.run(_push(target, inputs, inputs.incoming(files, options.key_fields), request, partial)):
        raise typer.Exit(1)


async def _push(
    opening: AbstractAsyncContextManager[Local | Remote],
    inputs: Inputs,
    incoming: Iterable[IncomingRecord],
    request: RunRequest,
    partial: bool,
) -> bool:
    entities: set[str] = set()

    def noting_entities() -> Iterator[IncomingRecord]:
        for one in incoming:
            entities.add(one.entity)
            yield one

    async with opening as target:
        answer = await (
            target.preview(incoming, request, partial=partial)
            if request.dry_run
            else target.post(noting_entities(), partial=partial)
        )
        display.show_warnings(inputs.warnings)
        display.show_rejections(answer.rejected)
        if answer.run:
            display.show_run(answer.run, answer.problems or [])
            return answer.run.state == "succeeded" and not answer.rejected
        if not answer.accepted:
            raise CommandError("The files hold no records to push.")
        valid = sorted(name for name in entities if re.fullmatch(ENTITY_PATTERN, name))
        run, groups = await target.run(request.model_copy(update={"entities": valid}))
        display.show_run(run, groups)
        # Another run may have taken these records first, so the buffer has the last word.
        if left := await target.buffered(entities):
            display.say(f"{left:,} records are still buffered; the next run or push tries them again.")
        return run.state == "succeeded" and not answer.rejected and not left
