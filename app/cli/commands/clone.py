"""`meadow-bridge clone`."""

import asyncio
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError
from typer import Option

from app.cli import display, flags, targets
from app.cli.display import CommandError
from app.clone.scans import Mode
from app.records.options import DEFAULT_SYSTEM
from app.settings import Settings, load_settings
from app.store.runs.runs import RunRequest


async def clone(
    entity: Annotated[list[str] | None, Option("--entity", "-e", help="Copy only this table. Repeatable.")] = None,
    sync_mode: Annotated[
        Mode | None, flags.both_spellings("sync_mode", "-s", "Default: Initial, then Ongoing.", case_sensitive=False)
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Count what would change, and write nothing.")] = False,
    destination: Annotated[str | None, Option(help="Sets Destination.URL, such as sqlite:///clone.db.")] = None,
    schema_path: Annotated[Path | None, flags.both_spellings("schema_path", "-sp", "Sets SchemaPath.")] = None,
    system: Annotated[str, Option(help="The system whose Meadow is copied.")] = DEFAULT_SYSTEM,
    server: flags.Server = None,
    api_key: flags.ApiKey = None,
    config: flags.Config = None,
    api_server: Annotated[str | None, flags.both_spellings("api_server", "-a", "Meadow's URL.")] = None,
    api_username: Annotated[str | None, flags.both_spellings("api_username", "-u", "For Meadow.")] = None,
    api_password: Annotated[str | None, flags.both_spellings("api_password", "-p", "For Meadow.")] = None,
    db_provider: Annotated[str | None, flags.both_spellings("db_provider", "-d", "MySQL or MSSQL.")] = None,
    db_host: Annotated[str | None, flags.both_spellings("db_host", "-dh", "For the provider.")] = None,
    db_port: Annotated[int | None, flags.both_spellings("db_port", "-dp", "For the provider.")] = None,
    db_username: Annotated[str | None, flags.both_spellings("db_username", "-du", "For the provider.")] = None,
    db_password: Annotated[str | None, flags.both_spellings("db_password", "-dw", "For the provider.")] = None,
    db_name: Annotated[str | None, flags.both_spellings("db_name", "-dn", "For the provider.")] = None,
    post_run_delay: Annotated[
        float, flags.both_spellings("post_run_delay", "-w", "Minutes to wait before exiting.", min=0, max=525_600)
    ] = 0,
) -> None:
    """Copy Meadow's tables into a SQL database. Exits with 1 unless every row arrived."""
    try:
        request = RunRequest(kind="clone", entities=entity or None, dry_run=dry_run, force=sync_mode == "TrueUp")
    except ValidationError:
        raise CommandError("--entity takes one entity's name, such as Book. Repeat it for more.") from None
    given = {
        "Meadow.ServerURL": api_server,
        "Meadow.UserID": api_username,
        "Meadow.Password": api_password,
        "Destination.URL": destination,
        "Destination.Provider": db_provider,
        "SchemaPath": schema_path,
        "DefaultSyncMode": None if request.force else sync_mode,
    }
    block = {"server": db_host, "port": db_port, "user": db_username, "password": db_password, "database": db_name}
    if server:
        targets.refuse_with_server(given | {f"the provider's {name}": value for name, value in block.items()})
        settings = load_settings(config)
    else:
        settings = _local_settings(config, given, block)
        settings.clone.check_clone()
    async with targets.opened(settings, server, api_key, system) as target:
        run, groups = await target.run(request)
    display.show_run(run, groups)
    await asyncio.sleep(post_run_delay * 60)
    if run.state != "succeeded":
        raise typer.Exit(1)


def _local_settings(config: Path | None, given: dict[str, Any], block: dict[str, Any]) -> Settings:
    settings = load_settings(config, given)
    if given["Destination.Provider"] is None and all(value is None for value in block.values()):
        return settings
    if settings.destination and settings.destination.url:
        raise CommandError("The --db flags describe a provider, and Destination.URL is set. Use one or the other.")
    provider = settings.destination.provider if settings.destination else "MySQL"
    return load_settings(config, given | {f"Destination.{provider}.{name}": value for name, value in block.items()})
